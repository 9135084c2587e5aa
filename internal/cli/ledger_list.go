package cli

import (
	"cmp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/ledger"
)

type ledgerRow struct{ *ledger.Row }

func (r ledgerRow) MarshalJSON() ([]byte, error) { return r.JSON(), nil }

func ledgerListCommand(a *app) *cobra.Command {
	var l listing
	var q ledger.Query
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show who called what, newest first",
		Example: "  sluice ledger list --decision denied",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			q.Limit = l.limit
			var rows []ledgerRow
			for r, err := range state.Ledger.Rows(q) {
				if err != nil {
					return err
				}
				rows = append(rows, ledgerRow{r})
			}
			return list(a, l, rows, []string{"SEQ", "TIME", "KIND", "CALLER", "TARGET", "STATUS", "OUTCOME", "DETAIL"}, func(r ledgerRow) []string {
				return []string{strconv.FormatInt(r.Seq, 10), r.At().Format(time.DateTime), string(r.Kind), r.Caller, r.Target(), r.Status, cmp.Or(r.Result(), "-"), r.Detail()}
			})
		},
	}
	l.flags(cmd, 50)
	cmd.Flags().StringVar(&q.Caller, "caller", "", "only this caller")
	cmd.Flags().StringVar(&q.Status, "decision", "", "only this decision")
	return cmd
}
