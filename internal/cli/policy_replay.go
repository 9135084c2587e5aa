package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/policy"
)

func policyReplayCommand(a *app) *cobra.Command {
	var t trial
	var l listing
	var since config.Duration
	q := ledger.Query{Kind: ledger.KindCall, Oldest: true, Raw: true}
	cmd := &cobra.Command{
		Use:     "replay [FILE]",
		Short:   "Show which past calls a policy would have decided otherwise, newest first",
		Example: "  sluice policy replay draft.yaml --since 7d",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := t.prepare(cmd.Context(), a, args...); err != nil {
				return err
			}
			state, err := a.open()
			if err != nil {
				return err
			}
			if since > 0 {
				q.Since = time.Now().Add(-since.D())
			}
			var shown []policy.Change
			var total, changed, undecidable int
			for c, err := range t.policy.Replay(t.tools, state.Ledger.Rows(q)) {
				if err = cmp.Or(err, cmd.Context().Err()); err != nil {
					return err
				}
				if total++; c.Same() {
					continue
				} else if c.Now == policy.Undecidable {
					undecidable++
				} else {
					changed++
				}
				if shown = append(shown, c); l.limit > 0 && len(shown) > l.limit {
					shown = shown[1:]
				}
			}
			slices.Reverse(shown)
			if shown != nil || l.json {
				if err := list(a, l, shown, []string{"SEQ", "TIME", "CALLER", "TOOL", "WAS", "NOW", "WHY"}, changeCells); err != nil {
					return err
				}
			}
			summary := a.out
			if l.json {
				summary = a.err
			}
			fmt.Fprintf(summary, "%s: %d changed, %d the same, %d undecidable.\n", counted(total, "call"), changed, total-changed-undecidable, undecidable)
			return nil
		},
	}
	t.flags(cmd)
	l.flags(cmd, 50)
	cmd.Flags().Var(&since, "since", "only calls this recent, such as 7d")
	cmd.Flags().StringVar(&q.Caller, "caller", "", "only this caller")
	cmd.Flags().StringVar(&q.Source, "source", "", "only this source")
	return cmd
}

func changeCells(c policy.Change) []string {
	return []string{strconv.FormatInt(c.Seq, 10), c.Time.Format(time.DateTime), c.Caller, c.Tool, c.Was.String(), c.Now, c.Reason}
}
