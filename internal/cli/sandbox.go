package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sandbox"
	"sluice/internal/store"
)

func init() {
	register(func(a *app) *cobra.Command {
		return group("sandbox", "See how this machine confines servers", sandboxStatusCommand(a), sandboxAcceptCommand(a))
	})
}

func sandboxStatusCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Try each part of the sandbox, and say which this machine enforces",
		Example: "  sluice sandbox status",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := a.load(); err != nil {
				return err
			}
			checks, err := sandbox.Inspect(a.home)
			if err != nil {
				return err
			}
			return list(a, l, checks, []string{"PART", "ENFORCED", "DETAIL"}, func(c sandbox.Check) []string {
				switch {
				case c.Enforced:
					return []string{c.Name, "yes", c.Detail}
				case c.Accepted:
					return []string{c.Name, "no (accepted)", c.Detail}
				}
				return []string{c.Name, "no", c.Detail}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func sandboxAcceptCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "accept",
		Short:   "Run servers on a machine that cannot keep them away from Sluice's files",
		Example: "  sluice sandbox accept",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			checks, err := sandbox.Inspect(a.home)
			if err != nil {
				return err
			}
			gap := checks[0]
			if gap.Enforced || gap.Accepted {
				fmt.Fprintln(a.out, "There is nothing to accept: servers can start on this machine.")
				return nil
			}
			fmt.Fprintf(a.err, "The default sandbox is not enforced here: %s.\nA server may be able to read Sluice's keys and change its rules.\n", gap.Detail)
			if err := a.confirm(yes, "Run servers anyway?"); err != nil {
				return err
			}
			authorized, err := a.authorize(cmd.Context(), "sandbox accept", rawjson.From(gap))
			if err != nil {
				return err
			}
			if _, err := state.Ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
				proof, err := authorized(tx)
				data := rawjson.From(struct {
					Gap   string        `json:"gap"`
					Proof rawjson.Value `json:"proof,omitzero"`
				}{gap.Detail, proof})
				return []ledger.Entry{{Kind: ledger.KindConfig, Caller: person(), Tool: "sandbox", Status: "accepted", Data: data}}, err
			}); err != nil {
				return err
			}
			if err := sandbox.Accept(a.home, gap.Detail); err != nil {
				return err
			}
			fmt.Fprintln(a.out, "Accepted for this machine. A server whose `sandbox:` section cannot be enforced still does not start.")
			return nil
		},
	}
	yesFlag(cmd, &yes)
	return cmd
}
