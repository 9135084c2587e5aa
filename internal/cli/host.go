package cli

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/source/code"
	"sluice/internal/source/code/host"
	"sluice/internal/source/code/js"
	"sluice/internal/source/code/relay"
	"sluice/internal/source/code/wasi"
)

func init() { register(hostCommand) }

func hostCommand(a *app) *cobra.Command {
	var (
		client      relay.Client
		interpreter wasi.Options
		tools       string
	)
	cmd := &cobra.Command{
		Use:   "host [--wasi FILE --digest SHA256 [-- ARG…]]",
		Short: "Run code for a Sluice on this machine, as an outside execution host",
		Long: `Dial the relay of the code source, and run what it hands out: JavaScript, or the
language of a WASI interpreter. The interpreter gets the source in place of the
argument ` + wasi.Placeholder + `, or else on standard input.

The token and the port come from code.relay in sluice.yaml, or from
HARA_MCP_LOOPBACK_TOKEN and HARA_MCP_LOOPBACK_PORT.`,
		Example: "  sluice host\n  sluice host --wasi python.wasm --digest sha256:5f0c… -- -c '" + wasi.Placeholder + "'",
		RunE: func(cmd *cobra.Command, args []string) error {
			interpreter.Args, interpreter.Profile = args, host.Profiles[tools]
			switch {
			case interpreter.Path == "" && (len(args) > 0 || interpreter.Digest != "" || cmd.Flags().Changed("tools")):
				return usagef("--digest, --tools and arguments are for an interpreter; name it with --wasi")
			case interpreter.Profile == "":
				return usagef("--tools must be wasi, js or hara")
			case client.Slots < 1 || client.Slots > 64:
				return usagef("--slots must be from 1 to 64")
			}
			if err := a.load(); err != nil {
				return err
			}
			limits := a.config.CodeOrDefault()
			settings, err := a.hostRelay(limits, true)
			if err != nil {
				return err
			}
			if settings == nil {
				return errors.New("there is no relay to dial; set " + code.TokenVariable + " to its token, or add code.relay to sluice.yaml")
			}
			if interpreter.Path == "" {
				engine := js.New(a.home, limits.Memory, client.Slots)
				a.onClose(engine.Close)
				client.Engine = engine
			} else {
				interpreter.Memory = int64(limits.Memory)
				engine, err := wasi.Open(cmd.Context(), interpreter)
				if err != nil {
					return err
				}
				a.onClose(engine.Close)
				client.Engine = engine
			}
			if client.ID == "" {
				client.ID = "host-" + strings.ToLower(rand.Text()[:6])
			}
			client.Port, client.Token, client.Log = settings.Port, settings.Token, slog.Default()
			return client.Serve(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&client.ID, "id", "", "the host's name; among several, the first in order is chosen (default a new one)")
	flags.IntVar(&client.Slots, "slots", 4, "how many runs to take at once")
	flags.StringVar(&interpreter.Path, "wasi", "", "an interpreter, built as a WASI preview 1 command")
	flags.StringVar(&interpreter.Digest, "digest", "", "the SHA-256 that the interpreter must have")
	flags.StringVar(&tools, "tools", "wasi", "whose eval tool the interpreter serves: wasi, or js or hara if that is its language")
	return cmd
}
