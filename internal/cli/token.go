package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/front"
	"sluice/internal/oauth"
	"sluice/internal/token"
)

func init() {
	register(func(a *app) *cobra.Command {
		return group("token", "Manage the bearer tokens of HTTP callers", tokenCreate(a), tokenList(a), tokenRevoke(a))
	})
}

func (a *app) tokens() (*token.Tokens, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	return token.Open(state.Store, state.Ledger), nil
}

func tokenCreate(a *app) *cobra.Command {
	var who callerFlags
	var only []string
	lifetime := config.Duration(90 * 24 * time.Hour)
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Print a new token for the caller NAME",
		Long:    "The token is printed once, alone on stdout. Only its hash is stored.",
		Example: "  sluice token create editor\n  sluice token create ci --sources files,tracker --expires 7d",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := front.CheckCallerName(args[0]); err != nil {
				return usageError{err}
			}
			if cmd.Flags().Changed("sources") && len(only) == 0 {
				return usagef("--sources is empty; name at least one, or leave it out for all")
			}
			tokens, err := a.tokens()
			if err == nil && who.Owner == "" {
				err = a.checkNotAtProvider(args[0])
			}
			if err != nil {
				return err
			}
			for _, name := range only {
				if known := sourceNames(a.config); !slices.Contains(known, name) { // it may be added later
					a.say("sluice: there is no source %q yet; %s", name, config.Suggest(name, known))
				}
			}
			t := token.Token{Name: args[0], Sources: only, Owner: who.Owner, Runtime: who.Runtime, Tenant: who.Tenant}
			if lifetime > 0 {
				t.Expires = time.Now().Add(lifetime.D())
			}
			secret, err := tokens.Create(t, person())
			if err == nil {
				_, err = fmt.Fprintln(a.out, secret)
			}
			return err
		},
	}
	who.addDetails(cmd)
	cmd.Flags().StringSliceVar(&only, "sources", nil, "the only sources that it reaches (default: all)")
	cmd.Flags().Var(&lifetime, "expires", "how long it lasts; 0 for ever")
	return cmd
}

func tokenList(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List tokens, without their secrets",
		Example: "  sluice token list",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			tokens, err := a.tokens()
			if err != nil {
				return err
			}
			all, err := tokens.List()
			if err != nil {
				return err
			}
			return list(a, l, all, []string{"ID", "NAME", "OWNER", "STATE", "EXPIRES", "SOURCES"}, func(t *token.Token) []string {
				expires, reach := "never", "all"
				if !t.Expires.IsZero() {
					expires = localTime(t.Expires)
				}
				if t.Sources != nil {
					reach = strings.Join(t.Sources, ",")
				}
				return []string{t.ID, t.Name, t.Owner, t.State(), expires, reach}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func tokenRevoke(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME|ID",
		Short:   "Revoke one token, or all of a caller's",
		Example: "  sluice token revoke editor",
		Args:    cobra.ExactArgs(1),
	}
	release := cmd.Flags().Bool("release", false, "also delete the caller's own logins and keys, so that a person at the identity provider can have its name")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		tokens, err := a.tokens()
		if err != nil {
			return err
		} else if *release {
			return a.releaseName(cmd.Context(), tokens, args[0])
		}
		n, err := tokens.Revoke(args[0], person())
		if err == nil {
			fmt.Fprintf(a.out, "Tokens revoked: %d\n", n)
		}
		return err
	}
	return cmd
}

// releaseName frees the name last, so that a failure leaves nobody with another's credentials.
func (a *app) releaseName(ctx context.Context, tokens *token.Tokens, name string) error {
	if held, err := tokens.IsPerson(name); err != nil {
		return err
	} else if !held {
		return fmt.Errorf("no token without an owner holds the name %q; see `sluice token list`", name)
	}
	if _, err := tokens.Revoke(name, person()); err != nil && !errors.Is(err, token.ErrNone) {
		return err
	} else if _, err := a.vault(); err != nil {
		return err
	}
	err := a.logins.Forget(ctx, person(), name, func(source string) *oauth.Source {
		return a.credentials(source, cmp.Or(a.config.Servers[source], config.NewServer()))
	})
	if err != nil {
		return a.logins.Redact(fmt.Errorf("%w; run this again to free the name", err))
	}
	if err = tokens.Release(name, person()); err == nil {
		fmt.Fprintln(a.out, "Its tokens are revoked, its logins and keys are gone, and the name is free.")
	}
	return err
}
