package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/visible"
)

func init() { register(allowCommand) }

func allowCommand(a *app) *cobra.Command {
	var (
		caller, key string
		d           config.Duration
		yes         bool
	)
	cmd := &cobra.Command{
		Use:   "allow SOURCE[/TOOL]",
		Short: "Let tools, as now pinned, run without asking",
		Long: "Let tools, as now pinned, run without asking. This ends for a tool when its definition changes, " +
			"and when the source's command or URL does. Deny rules and data-flow holds still apply.",
		Example: "  sluice allow files/write_file\n  sluice allow 'tracker/create_*' --for 8h --caller ci",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			end, err := until(cmd, "for", d)
			if err != nil {
				return err
			}
			source, _, _ := strings.Cut(args[0], "/")
			if source == "" || cmd.Flags().Changed("caller") && caller == "" {
				return usagef("the source and --caller cannot be empty")
			}
			if err := a.relist(cmd.Context(), source); err != nil {
				return err
			}
			desk, err := a.desk()
			if err != nil {
				return err
			}
			scope, held, err := desk.AsPinned(args[0])
			fmt.Fprint(a.err, driftNote(held))
			if err != nil {
				return err
			}
			scope.Caller, scope.Until = caller, end
			fmt.Fprint(a.out, scopeText(scope))
			if err := a.confirm(yes || !a.interactive(), "Let them run without asking?"); err != nil {
				return err
			}
			if err := desk.Allow(scope, a.signer(cmd.Context(), desk, key)); err != nil {
				return err
			}
			fmt.Fprintln(a.out, "Allowed. `sluice approvals revoke` undoes it.")
			return nil
		},
	}
	cmd.Flags().Var(&d, "for", "only for this long")
	cmd.Flags().StringVar(&caller, "caller", "", "only for this caller, instead of all")
	yesFlag(cmd, &yes)
	keyFlag(cmd, &key)
	return cmd
}

// relist brings the pins and the target of a configured or built-in source up to
// date. A wrapped server is in no file, so it stays as its host last listed it.
func (a *app) relist(ctx context.Context, source string) error {
	if err := a.load(); err != nil {
		return err
	}
	if _, configured := section(a.config, source); !configured && a.config.Servers[source] == nil {
		return nil
	}
	g, err := a.gate(ctx, source)
	if err != nil {
		return err
	}
	for _, report := range g.Survey(ctx, &gate.Peer{Caller: &policy.Caller{Name: "local", Front: "cli"}, Sources: []string{source}}) {
		if report.Err != nil {
			slog.Warn("going by the pins as they were", "error", report.Err)
		}
	}
	return nil
}

func scopeText(s approval.Scope) string {
	var names []string
	for _, t := range s.Tools {
		names = append(names, visible.Line(s.Source+"/"+t.Tool))
	}
	return fmt.Sprintf("Tools:     %s\nGo to:     %s\nFor:       %s, %s\n", strings.Join(slices.Compact(names), ", "),
		visible.Line(s.Target), visible.Line(cmp.Or(s.Caller, "every caller")), untilText(s.Until))
}

// renewStanding follows the acceptance of changes. It ends the standing approvals
// of the old definitions, and renews them if renew is set or the person says so.
func (a *app) renewStanding(ctx context.Context, changes []pin.Change, renew bool) error {
	desk, err := a.desk()
	if err != nil {
		return err
	}
	scopes, err := desk.Repinned(person(), changes)
	if err != nil {
		return err
	}
	for _, scope := range scopes {
		fmt.Fprint(a.out, "This standing approval ended with the old definition:\n", scopeText(scope))
		if a.confirm(renew, "Renew it for the new one?") != nil {
			fmt.Fprintln(a.out, "Not renewed, so these calls ask again. `sluice allow` lets them through.")
			continue
		}
		if err := desk.Allow(scope, a.signer(ctx, desk, "")); err != nil {
			return err
		}
		fmt.Fprintln(a.out, "Renewed.")
	}
	return nil
}
