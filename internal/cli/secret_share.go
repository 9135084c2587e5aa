package cli

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/pin"
	"sluice/internal/secret"
)

func secretShareCommand(a *app) *cobra.Command {
	var share secret.Share
	var lasts config.Duration
	cmd := &cobra.Command{
		Use:   "share VAULT[/KEY] IDENTITY",
		Short: "Let a caller see one key, or a vault with its future keys",
		Long: "Let a caller see one key, or a vault with its future keys, through the vault source.\n" +
			"IDENTITY is the caller's name: local on stdio, or that of its token or of --as.",
		Example: "  sluice secret share work/tracker local --expires 7d",
		Args:    cobra.ExactArgs(2),
	}
	cmd.Flags().BoolVar(&share.Writable, "write", false, "let it change values too")
	cmd.Flags().Var(&lasts, "expires", "end the share after this long")
	cmd.RunE = a.withVault(func(ctx context.Context, v *secret.Vault, args []string) (err error) {
		share.Vault, share.Key = secret.Split(args[0])
		if share.Holder = args[1]; strings.HasSuffix(args[0], "/") { // as from an unset variable
			return usagef("the key's name is missing; leave out the / to share the whole vault")
		}
		if share.Expires, err = until(cmd, "expires", lasts); err != nil {
			return err
		}
		by, err := authorizedOwner(ctx, a, "secret share", share)
		if err != nil {
			return err
		}
		made, err := v.Share(by, share)
		if err == nil {
			a.say("Shared %s with %s to %s. Expires: %s.", made.Ref(), made.Holder, made.Level(), localTime(made.Expires))
		}
		return err
	})
	return cmd
}

func secretRevokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke VAULT[/KEY] IDENTITY",
		Short:   "End a share, and whatever was shared on from it",
		Example: "  sluice secret revoke work local",
		Args:    cobra.ExactArgs(2),
		RunE: a.withVault(func(_ context.Context, v *secret.Vault, args []string) error {
			ended, err := v.Revoke(secret.AsOwner(person()), args[0], args[1])
			if err != nil {
				return err
			}
			for _, share := range ended {
				a.say("Revoked the share of %s with %s.", share.Ref(), share.Holder)
			}
			return nil
		}),
	}
}

// vaultListing is a command that prints a table of something in the vault.
func vaultListing[T any](a *app, use, short string, rows func(*secret.Vault) ([]T, error), header []string, cells func(T) []string) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use: use, Short: short, Example: "  sluice secret " + use, Args: cobra.NoArgs,
		RunE: a.withVault(func(_ context.Context, v *secret.Vault, _ []string) error {
			all, err := rows(v)
			if err != nil {
				return err
			}
			return list(a, l, all, header, cells)
		}),
	}
	l.flags(cmd, 0)
	return cmd
}

func secretSharesCommand(a *app) *cobra.Command {
	return vaultListing(a, "shares", "List who can see what", (*secret.Vault).Shares,
		[]string{"SHARED", "WITH", "ACCESS", "EXPIRES", "BY"}, func(s *secret.Share) []string {
			return []string{s.Ref(), s.Holder, s.Level(), localTime(s.Expires), s.Giver}
		})
}

func secretIdentitiesCommand(a *app) *cobra.Command {
	return vaultListing(a, "identities", "List people and agents, with their pinned keys", (*secret.Vault).Pins,
		[]string{"IDENTITY", "FIRST SEEN", "SIGNING KEY", "ENCRYPTION KEY"}, func(p secret.Pin) []string {
			return []string{p.Name, localTime(p.Seen), base64.StdEncoding.EncodeToString(p.Signing), p.Encryption}
		})
}

func secretBindingsCommand(a *app) *cobra.Command {
	return vaultListing(a, "bindings", "List where references in arguments are filled in", (*secret.Vault).Bindings,
		[]string{"SECRET", "TOOL", "ARGUMENT"}, func(b secret.Binding) []string {
			return []string{b.Ref, b.Source + "/" + b.Tool, b.Argument}
		})
}

// bindingCommand reads a binding from its arguments.
func bindingCommand(a *app, verb, short string, run func(context.Context, *secret.Vault, secret.Binding) error) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " VAULT/KEY SOURCE/TOOL ARGUMENT",
		Short:   short,
		Example: "  sluice secret " + verb + " work/tracker http/request headers.Authorization",
		Args:    cobra.ExactArgs(3),
		RunE: a.withVault(func(ctx context.Context, v *secret.Vault, args []string) error {
			b := secret.Binding{Ref: args[0], Argument: args[2]}
			if b.Source, b.Tool, _ = strings.Cut(args[1], "/"); b.Source == "" || b.Tool == "" || b.Argument == "" || strings.Contains(args[1]+args[2], "*") {
				return usagef("name one tool as SOURCE/TOOL, and one of its arguments; there are no wildcards")
			}
			return run(ctx, v, b)
		}),
	}
}

func secretBindCommand(a *app) *cobra.Command {
	return bindingCommand(a, "bind", "Fill in a secret where an agent refers to it in one tool's argument",
		func(ctx context.Context, v *secret.Vault, b secret.Binding) error {
			by, err := authorizedOwner(ctx, a, "secret bind", b)
			if err != nil {
				return err
			}
			if err := v.Bind(by, b); err != nil {
				return err
			}
			a.say("${secret:%s} is now filled in, in the argument %s of %s/%s.", b.Ref, b.Argument, b.Source, b.Tool)
			if _, err := pin.Open(a.state.Store, a.state.Ledger).List(b.Source + "/" + b.Tool); err != nil {
				a.say("Check the tool's name: %v", err)
			}
			return nil
		})
}

func secretUnbindCommand(a *app) *cobra.Command {
	return bindingCommand(a, "unbind", "Remove a binding", func(_ context.Context, v *secret.Vault, b secret.Binding) error {
		return v.Unbind(secret.AsOwner(person()), b)
	})
}
