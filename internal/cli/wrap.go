package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/source/upstream"
	"sluice/internal/web"
)

func init() { register(wrapCommand) }

func wrapCommand(a *app) *cobra.Command {
	var who callerFlags
	var name string
	var headers []string
	cmd := &cobra.Command{
		Use:   "wrap [--name N] (-- COMMAND [ARG]... | URL)",
		Short: "Guard one server over stdio, with no configuration",
		Long: "Put this in a host's configuration in place of the server's own command. The tools keep their names.\n" +
			"Policy comes from sluice.yaml: by default reads run, and all else waits for a person.",
		Example: "  sluice wrap -- npx -y @modelcontextprotocol/server-filesystem ~/src\n" +
			"  sluice wrap --name tracker --header 'Authorization: Bearer ${secret:work/tracker}' https://tracker.example/mcp",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := wrappedServer(args, headers...)
			if err != nil {
				return err
			}
			if name == "" {
				name = upstream.NameOf(server)
			}
			if err := config.CheckName(name); err != nil {
				return usagef("%w, with --name", err)
			}
			a.adjust = func(cfg *config.Config) { cfg.Servers = config.Servers{name: server.Under(cfg.Servers[name])} }
			return a.serveStdio(cmd.Context(), &who, name)
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return usagef("%w; if it is the server's own, put -- before the server's command", err)
	})
	who.add(cmd)
	cmd.Flags().StringVar(&name, "name", "", "the source's name, which its pins and rules go by (default: from the package or origin)")
	cmd.Flags().StringArrayVar(&headers, "header", nil, "a `header` to send to the URL, as 'Name: value'; it may hold ${VARIABLE} and ${secret:VAULT/KEY}")
	return cmd
}

// wrappedServer returns the server that a command line or a URL stands for.
func wrappedServer(args []string, headers ...string) (*config.Server, error) {
	server := config.NewServer()
	server.Wrapped = true
	if !strings.Contains(args[0], "://") {
		if server.Command, server.Args = args[0], args[1:]; len(headers) > 0 {
			return nil, usagef("--header is for a URL")
		}
		return server, nil
	}
	if len(args) > 1 {
		return nil, usagef("a URL takes no arguments")
	}
	if _, err := web.ParseURL(args[0]); err != nil {
		return nil, err
	}
	server.URL, server.Headers = args[0], map[string]string{}
	for _, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, usagef("write --header as 'Name: value'")
		}
		server.Headers[name] = value
	}
	return server, nil
}
