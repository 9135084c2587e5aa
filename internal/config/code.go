package config

import (
	"errors"
	"strings"
)

// Code configures the code source.
type Code struct {
	// Compact lists only run_script, find_tools and call_tool, through which every other tool is reached.
	Compact bool `yaml:"compact"`
	// Memory is what one run's VM may use.
	Memory Size `yaml:"memory"`
	// Runs is how many pure runs may be under way at once, and also how many scripts.
	Runs  int        `yaml:"runs"`
	Relay *HostRelay `yaml:"relay"`
}

// CodeOrDefault returns the code section, or its defaults if there is none.
func (c *Config) CodeOrDefault() *Code {
	if c.Code != nil {
		return c.Code
	}
	code := new(Code)
	code.defaults()
	return code
}

func (c *Code) defaults() { c.Memory, c.Runs = 128<<20, 16 }

func (c *Code) check() error {
	switch {
	case c.Memory < 4<<20 || c.Memory > 2<<30:
		return errors.New("code.memory must be between 4MiB and 2GiB")
	case c.Runs < 1:
		return errors.New("code.runs must be at least 1")
	}
	return nil
}

// HostRelay configures the listener that outside execution hosts dial.
type HostRelay struct {
	// Token is a reference, such as ${secret:VAULT/KEY}.
	Token  string `yaml:"token"`
	Port   int    `yaml:"port"`
	Origin string `yaml:"origin"`
	Hosts  int    `yaml:"hosts"`
}

// NewHostRelay returns a relay with the default settings.
func NewHostRelay() *HostRelay {
	r := new(HostRelay)
	r.defaults()
	return r
}

func (r *HostRelay) defaults() { r.Token, r.Port, r.Hosts = "${HARA_MCP_LOOPBACK_TOKEN}", 8765, 64 }

// Check reports what is wrong with the settings.
func (r *HostRelay) Check() error { return r.check() }

func (r *HostRelay) check() error {
	switch {
	case !strings.HasPrefix(r.Token, "${"):
		return errors.New("keep the relay's token out of this file: write ${secret:VAULT/KEY} or ${VARIABLE}")
	case r.Port < 1 || r.Port > 65535:
		return errors.New("the relay's port must be a number from 1 to 65535")
	case strings.ContainsAny(r.Origin, "*\r\n"):
		return errors.New("the relay's origin must be one exact origin, such as chrome-extension://ID, without * or a line break")
	case r.Hosts < 1:
		return errors.New("code.relay.hosts must be at least 1")
	}
	return nil
}
