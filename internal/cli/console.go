package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sluice/internal/console"
	"sluice/internal/front"
	"sluice/internal/web"
)

func init() {
	register(consoleCommand)
	serveExtras = append(serveExtras, func(_ context.Context, a *app, _ *front.HTTP, paths *http.ServeMux) error {
		c, err := a.console()
		if err != nil {
			return err
		}
		for _, extra := range consoleExtras {
			extra(a, c)
		}
		paths.Handle("/", c)
		return nil
	})
}

// consoleExtras link the console of `sluice serve` to the pages that others mount there.
var consoleExtras []func(a *app, c *console.Console)

// console returns the console of the open gate.
func (a *app) console() (*console.Console, error) {
	vault, err := a.vault()
	if err != nil {
		return nil, err
	}
	c := console.New(a.state, a.sources.gate, vault)
	a.onClose(c.Close)
	return c, nil
}

func consoleCommand(a *app) *cobra.Command {
	var address, role string
	var port uint16
	var who console.Person
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Answer calls and watch your agents in a browser",
		Long: "Serve the console on this machine, and print a link that signs you in once.\n" +
			"With --url, or http.url in sluice.yaml, only print a link, for the console of a `sluice serve` that is running.",
		Example: "  sluice console\n  sluice console --url http://localhost:7345\n  sluice console --url https://sluice.example --as on-call --role approver",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if who.Role, err = console.ParseRole(role); err != nil {
				return usagef("--role: %v", err)
			}
			if !cmd.Flags().Changed("as") {
				who.Name = person()
			} else if !cmd.Flags().Changed("role") {
				return usagef("with --as, say what that person may do: --role viewer, approver or admin")
			}
			if err := a.load(); err != nil {
				return err
			}
			if address = cmp.Or(address, a.config.HTTP.URL); address == "" || cmd.Flags().Changed("port") {
				return a.serveConsole(cmd.Context(), port, who)
			}
			base, err := web.ParseURL(address)
			if err != nil {
				return usagef("--url: %v", err)
			}
			return a.printLink(base, who)
		},
	}
	cmd.Flags().StringVar(&address, "url", "", "print a link to the console at this `address`, and exit")
	cmd.Flags().Uint16Var(&port, "port", 0, "the `port` to listen on (default: any that is free)")
	cmd.Flags().StringVar(&who.Name, "as", "", "the `person` that the link signs in (default: you)")
	cmd.Flags().StringVar(&role, "role", string(console.Admin), "viewer, approver or admin")
	cmd.MarkFlagsMutuallyExclusive("url", "port")
	return cmd
}

// printLink opens no browser: other users of this machine could read the link in its command line.
func (a *app) printLink(base *url.URL, who console.Person) error {
	state, err := a.open()
	if err != nil {
		return err
	}
	// Browsers offer passkeys only to a name. But links to /connect are at http.url, and need a session there.
	if base.Hostname() == "127.0.0.1" && base.Scheme == "http" && "http://"+base.Host != a.config.HTTP.URL {
		base.Host = strings.Replace(base.Host, "127.0.0.1", "localhost", 1)
	}
	link, err := console.OpenSessions(state).Link(base.Scheme+"://"+base.Host, who, person())
	if err == nil {
		_, err = fmt.Fprintln(a.out, link)
	}
	return err
}

func (a *app) serveConsole(ctx context.Context, port uint16, who console.Person) error {
	if _, err := a.gate(ctx); err != nil {
		return err
	}
	c, err := a.console()
	if err != nil {
		return err
	}
	ln, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or leave it out", err)
	}
	defer ln.Close()
	pages := web.Guard{SameOrigin: true}.Wrap(c)
	// Browsers try localhost over IPv6 first, so whoever else held that port would get the link.
	twin, err := net.Listen("tcp", strings.Replace(ln.Addr().String(), "127.0.0.1", "[::1]", 1))
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w; choose another --port", err)
	} else if err == nil {
		defer twin.Close()
		go web.Serve(ctx, twin, pages) //nolint:errcheck // browsers fall back on the other listener
	}
	fmt.Fprintf(a.err, "Open this link within %.0f minutes. It works once. Ctrl-C stops the console.\n", console.LinkLife.Minutes())
	if err := a.printLink(&url.URL{Scheme: "http", Host: ln.Addr().String()}, who); err != nil {
		return err
	}
	return web.Serve(ctx, ln, pages)
}
