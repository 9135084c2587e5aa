package code

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"sluice/internal/config"
	"sluice/internal/source/code/relay"
)

// The variables that hara-mcp reads.
const (
	TokenVariable   = "HARA_MCP_LOOPBACK_TOKEN"
	portVariable    = "HARA_MCP_LOOPBACK_PORT"
	originVariable  = "HARA_MCP_LOOPBACK_ORIGIN"
	fixtureVariable = "HARA_MCP_ENABLE_TEST_FIXTURE"
)

// RelaySettings returns the relay's settings with the token filled in, or nil
// if it is off. With variables, hara-mcp's own come before the file's.
func RelaySettings(file *config.HostRelay, variables bool, secret func(ref string) (string, error)) (*config.HostRelay, error) {
	settings := config.NewHostRelay()
	if file != nil {
		*settings = *file
	}
	on := file != nil
	if variables {
		if os.Getenv(fixtureVariable) == "1" {
			return nil, errors.New(fixtureVariable + " is refused: that fixture is a lookup table, and its answers would pass for evaluation; unset it, and use js_eval or connect a host to the relay")
		}
		token, port, origin := os.Getenv(TokenVariable), os.Getenv(portVariable), os.Getenv(originVariable)
		if token != "" {
			on, settings.Token = true, "${"+TokenVariable+"}"
		}
		if port != "" {
			n, err := strconv.ParseUint(port, 10, 16)
			if err != nil || n == 0 {
				return nil, fmt.Errorf("%s is %q, and must be a number from 1 to 65535", portVariable, port)
			}
			settings.Port = int(n)
		}
		if origin != "" {
			settings.Origin = origin
		}
		if err := settings.Check(); err != nil {
			return nil, fmt.Errorf("%s: %w", originVariable, err)
		}
		if !on && port+origin != "" {
			return nil, fmt.Errorf("%s and %s need %s", portVariable, originVariable, TokenVariable)
		}
	}
	if !on {
		return nil, nil
	}
	reference := settings.Token
	var err error
	if settings.Token, err = config.Expand(reference, secret); err == nil {
		err = relay.CheckToken(settings.Token)
	}
	if err != nil {
		return nil, fmt.Errorf("the relay's token, %s: %w", reference, err)
	}
	return settings, nil
}
