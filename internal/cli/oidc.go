package cli

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/console"
	"sluice/internal/front"
	"sluice/internal/ledger"
	"sluice/internal/oidc"
	"sluice/internal/visible"
)

func init() {
	register(oidcCommand)
	serveExtras = append(serveExtras, serveOIDC)
	consoleExtras = append(consoleExtras, func(a *app, c *console.Console) { c.SignIn = a.signInPath })
}

// signInPath returns where a browser signs in through the identity provider, or "" if there is none.
func (a *app) signInPath() string {
	if o := a.settings().OIDC; o == nil || o.Console == nil {
		return ""
	}
	return oidc.LoginPath
}

func serveOIDC(ctx context.Context, a *app, h *front.HTTP, paths *http.ServeMux) error {
	callers := oidc.New(h.Gate.Config, a.state)
	go callers.Follow(ctx)
	h.Authenticators = append(h.Authenticators, callers)
	paths.HandleFunc("GET "+front.MetadataPath, callers.ServeMetadata)
	paths.HandleFunc("GET "+front.MetadataPath+"/", callers.ServeMetadata)
	signIn := &oidc.SignIn{Callers: callers, Sessions: console.OpenSessions(a.state), Box: a.state.Keys.Box("sign-in"), Expand: a.expand}
	paths.Handle("GET "+oidc.LoginPath, signIn)
	paths.Handle("GET "+oidc.CallbackPath, signIn)
	return nil
}

func oidcCommand(a *app) *cobra.Command {
	return group("oidc", "Manage the callers that come from the identity provider", &cobra.Command{
		Use:   "revoke CALLER",
		Short: "Refuse the tokens that a caller has now, and sign them out of the console",
		Long: "This holds for the next call on every replica. Tokens that the provider issues later are taken,\n" +
			"so disable the account there first. CALLER is as `sluice ledger list` shows it.",
		Example: "  sluice oidc revoke user:u1024",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			name := args[0]
			if !strings.HasPrefix(name, oidc.UserPrefix) && !strings.HasPrefix(name, oidc.ClientPrefix) {
				return usagef("write user:NAME or client:ID, as `sluice ledger list` shows the caller")
			}
			state, err := a.open()
			if err != nil {
				return err
			}
			if err := oidc.Revoke(state, name, person()); err != nil {
				return err
			}
			fmt.Fprintf(a.out, "Revoked the tokens and console sessions that %s has now.\n", visible.Line(name))
			// A slip in the name would otherwise look like success.
			if seen, err := a.hasEntry(name, ""); seen || err != nil {
				return err
			}
			return fmt.Errorf("but the ledger has never seen %s; check the name in `sluice ledger list`", name)
		},
	})
}

// hasEntry reports whether the open ledger has an entry of a kind, or of any for "", by this caller.
func (a *app) hasEntry(caller string, kind ledger.Kind) (bool, error) {
	rows, err := a.state.Ledger.List(ledger.Query{Caller: caller, Kind: kind, Limit: 1})
	return len(rows) > 0, err
}

// checkNotAtProvider refuses, for a token with no owner, the name of someone who has come from the identity provider.
func (a *app) checkNotAtProvider(name string) error {
	seen, err := a.hasEntry(oidc.UserPrefix+name, ledger.KindCall)
	if err == nil && !seen && a.config.OIDC != nil { // without a provider, such an entry is this machine's user's
		seen, err = a.hasEntry(oidc.UserPrefix+name, console.Kind)
	}
	if seen {
		return fmt.Errorf("%q is a person at the identity provider, and a token of that name would get their logins and keys; choose another name, or say whom it acts for with --owner", name)
	}
	return err
}
