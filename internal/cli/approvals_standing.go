package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/visible"
)

func approvalsStanding(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "standing",
		Short:   "List the tools that run without asking",
		Example: "  sluice approvals standing",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			desk, err := a.desk()
			if err != nil {
				return err
			}
			rows, err := desk.Standing()
			if err != nil {
				return err
			}
			return list(a, l, rows, []string{"ID", "TOOL", "CALLER", "BY", "STATUS", "GOES TO"}, func(s approval.Standing) []string {
				return []string{s.ID, s.Source + "/" + s.Tool, cmp.Or(s.Caller, "(all)"), s.By, cmp.Or(s.Idle, untilText(s.Until)), s.Target}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func approvalsRevoke(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "revoke {ID | SOURCE[/TOOL] | --all}",
		Short:   "End standing approvals",
		Example: "  sluice approvals revoke files/write_file\n  sluice approvals revoke --all",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if all == (len(args) == 1) {
				return usagef("name an id, a source or a tool, or else give --all")
			}
			desk, err := a.desk()
			if err != nil {
				return err
			}
			ended, err := desk.Revoke(person(), "", func(s approval.Standing) bool {
				if all {
					return true
				}
				source, tool, _ := strings.Cut(args[0], "/")
				return s.ID == args[0] || s.Source == source && config.Match(cmp.Or(tool, "*"), s.Tool)
			})
			if err == nil && len(ended) == 0 && !all {
				return fmt.Errorf("no standing approval matches %q; see `sluice approvals standing`", args[0])
			}
			if err != nil {
				return err
			}
			for _, s := range ended {
				fmt.Fprintln(a.out, visible.Line(fmt.Sprintf("Revoked %s/%s for %s.", s.Source, s.Tool, cmp.Or(s.Caller, "every caller"))))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "end every one")
	cmd.Flags().Bool("yes", false, "has no effect: revoking is never confirmed")
	return cmd
}
