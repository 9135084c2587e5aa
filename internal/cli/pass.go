package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"sluice/actionpass"
	"sluice/internal/config"
	"sluice/internal/pass"
)

func init() { register(passCommand) }

func passCommand(a *app) *cobra.Command {
	return group("pass", "Let servers check that a call came through the gate",
		passKeysCommand(a), passVerifyCommand(a), passRevokeCommand(a), passRotateCommand(a))
}

func (a *app) passTrust() (*actionpass.Trust, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	return pass.NewIssuer(state.Store, state.Keys).Trust()
}

func passKeysCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "keys",
		Short:   "Print the public keys and the revoked passes, for a server",
		Example: "  sluice pass keys > sluice-keys.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			trust, err := a.passTrust()
			if err != nil {
				return err
			}
			return printJSON(a, trust)
		},
	}
}

func passVerifyCommand(a *app) *cobra.Command {
	var v actionpass.Verifier
	var keys, source, spent string
	cmd := &cobra.Command{
		Use:   "verify [REQUEST.json]",
		Short: "Check the pass of a JSON-RPC request, spend it, and print its claims",
		Example: "  sluice pass verify request.json --source pay\n" +
			"  sluice pass verify --keys sluice-keys.json --audience https://pay.example/mcp < request.json",
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if err := a.load(); err != nil {
				return err
			}
			if v.Audience == "" {
				if v.Audience, err = passAudience(a.config.Servers, source); err != nil {
					return err
				}
			}
			if v.Trust = a.passTrust; keys != "" {
				v.Trust = actionpass.TrustFile(keys)
			}
			v.Spend = actionpass.SpendIn(cmp.Or(spent, filepath.Join(a.home.StateDir, "spent-passes")))
			if len(args) == 0 && a.interactive() {
				return usagef("name the file that holds the request, or pipe it in")
			}
			request, err := a.readText(append(args, "-")[0], int64(a.config.Limits.Message))
			if err != nil {
				return err
			}
			call, err := actionpass.ParseCall(request)
			if err != nil {
				return err
			}
			claims, err := v.Verify(call)
			if err != nil {
				return err
			}
			return printJSON(a, claims)
		},
	}
	cmd.Flags().StringVar(&keys, "keys", "", "trust the keys in this `file`, instead of this home's")
	cmd.Flags().StringVar(&v.Audience, "audience", "", "the `URI` of the server that got the request")
	cmd.Flags().StringVar(&source, "source", "", "or its `name` in sluice.yaml (default the only one with pass:)")
	cmd.Flags().StringVar(&spent, "spent", "", "remember spent passes in this `folder`, instead of the home")
	cmd.MarkFlagsMutuallyExclusive("audience", "source")
	return cmd
}

func passAudience(servers config.Servers, source string) (string, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(servers)), func(name string) bool { return servers[name].Pass == nil })
	switch {
	case source == "" && len(names) == 1:
		source = names[0]
	case source == "":
		return "", usagef("say which server got the request, with --source or --audience")
	case !slices.Contains(names, source):
		return "", fmt.Errorf("no server with `pass:` is called %q; %s", source, config.Suggest(source, names))
	}
	return pass.Audience(source, servers[source]), nil
}

const passKeysHint = "Give each server the new output of `sluice pass keys`."

func passRevokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "Revoke a pass that has not been used yet",
		Example: "  sluice pass revoke ap_4XNPQ2ZKD7WJ3TB5MRYH6CVFGA",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			if err := pass.Revoke(state.Ledger, person(), args[0]); err != nil {
				return err
			}
			fmt.Fprintln(a.out, "Revoked.", passKeysHint)
			return nil
		},
	}
}

func passRotateCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "rotate",
		Short:   "Sign with the next key, which servers already have",
		Example: "  sluice pass rotate && sluice pass keys > sluice-keys.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			id, err := pass.NewIssuer(state.Store, state.Keys).Rotate(state.Ledger, person())
			if err != nil {
				return err
			}
			fmt.Fprintf(a.out, "Passes are now signed by %s. %s\n", id, passKeysHint)
			return nil
		},
	}
}
