package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/ledger"
)

func init() { register(ledgerCommand) }

func ledgerCommand(a *app) *cobra.Command {
	return group("ledger", "Read and prove the record", ledgerListCommand(a), ledgerVerifyCommand(a))
}

func ledgerVerifyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "verify",
		Short:   "Check every entry against the signed checkpoint",
		Example: "  sluice ledger verify",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			report, err := state.Ledger.Verify(cmd.Context(), ledger.VerifyOptions{})
			if err != nil {
				return err
			}
			fmt.Fprintf(a.out, "ok: %d entries verified\n", report.Entries)
			return nil
		},
	}
}
