package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/front"
	"sluice/internal/process"
	"sluice/internal/token"
	"sluice/internal/web"
)

func init() { register(serveCommand) }

// httpMode is how to serve over HTTP.
type httpMode struct {
	listen string
	// authenticators are tried after Sluice's own tokens.
	authenticators []front.Authenticator
	// hosts are allowed beside those in http.hosts.
	hosts []string
	// public serves strangers, as front.HTTP.Public describes.
	public bool
}

// serveExtras add to `sluice serve` once its gate is open. Their own files register them.
var serveExtras []func(ctx context.Context, a *app, h *front.HTTP, paths *http.ServeMux) error

func serveCommand(a *app) *cobra.Command {
	var mode httpMode
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve hosts over HTTP",
		Long: "Serve all sources at /mcp and each at /mcp/SOURCE. Every request needs a bearer token from\n" +
			"`sluice token create` or the provider in oidc, except to the sources in http.anonymous.",
		Example: "  sluice token create editor\n  sluice serve --listen 127.0.0.1:7345",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.serveHTTP(cmd.Context(), &mode) },
	}
	cmd.Flags().StringVar(&mode.listen, "listen", "127.0.0.1:7345", "the `address` to listen on")
	return cmd
}

// listenOn listens on the address of a --listen flag.
func listenOn(address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, usagef("cannot listen on %q: write HOST:PORT, such as 127.0.0.1:7345", address)
	}
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return ln, nil
}

// serveHTTP serves one named source, or all of them.
func (a *app) serveHTTP(ctx context.Context, mode *httpMode, source ...string) error {
	if err := a.load(); err != nil {
		return err
	}
	if a.config.Telemetry.Logs == "json" {
		slog.SetDefault(slog.New(slog.NewJSONHandler(a.err, nil)))
	}
	g, err := a.gate(ctx, source...)
	if err != nil {
		return err
	}
	tokens := &front.Tokens{Tokens: token.Open(a.state.Store, a.state.Ledger)}
	h := &front.HTTP{Gate: g, Authenticators: append([]front.Authenticator{tokens}, mode.authenticators...), Hosts: mode.hosts, Public: mode.public}
	if len(source) > 0 {
		h.Only = source[0]
	} else {
		paths := http.NewServeMux()
		h.Other = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(g.Config().HTTP.URL, "https:") { // whatever a proxy says, so that cookies are Secure
				r.Header.Set("X-Forwarded-Proto", "https")
			}
			paths.ServeHTTP(w, r)
		})
		for _, extra := range serveExtras {
			if err := extra(ctx, a, h, paths); err != nil {
				return err
			}
		}
	}
	if err := a.observe(h); err != nil {
		return err
	}
	ln, err := listenOn(mode.listen)
	if err != nil {
		return err
	}
	scheme := "https"
	if g.Config().HTTP.TLS == nil {
		scheme = "http"
		if !web.OnLoopback(ln) && !strings.HasPrefix(g.Config().HTTP.URL, "https:") {
			slog.Warn("tokens will cross the network unencrypted; set http.tls, or put a TLS proxy in front")
		}
	}
	if web.OnLoopback(ln) && h.Other != nil {
		a.listening.Store(new(scheme + "://" + ln.Addr().String()))
	}
	slog.Info(fmt.Sprintf("serving MCP at %s://%s/mcp", scheme, ln.Addr()))
	defer process.Settle()()
	return h.Serve(ctx, ln)
}
