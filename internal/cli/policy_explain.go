package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/visible"
)

func policyExplainCommand(a *app) *cobra.Command {
	var t trial
	var c policy.Case
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "explain SOURCE/TOOL [JSON]",
		Short:   "Show which rule would decide a call, and why",
		Example: `  sluice policy explain pay/refund '{"amount": 250}' --as ci`,
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if c.Tool = args[0]; len(args) == 2 {
				c.Args = policy.Literal(args[1])
			}
			if err := t.prepare(cmd.Context(), a); err != nil {
				return err
			}
			action, err := c.Action(t.tools)
			if err != nil {
				return usageError{err}
			}
			if note := t.tools.Unpinned(action); note != "" {
				fmt.Fprintln(a.err, "sluice:", visible.Line(note))
			}
			e := t.policy.Explain(action)
			if a.state != nil {
				if e.Verdict, err = policy.OpenGuard(a.state.Store).Flow(action, e.Verdict); err != nil {
					return err
				}
			}
			if asJSON {
				return printJSON(a, e)
			}
			return a.explain(e)
		},
	}
	t.flags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	flags.StringVar(&c.Caller.Name, "as", "local", "the caller's `name`")
	flags.StringVar(&c.Caller.Owner, "owner", "", "the person that the caller acts for")
	flags.StringVar(&c.Caller.Tenant, "tenant", "", "the caller's tenant")
	flags.StringVar(&c.Caller.Runtime, "runtime", "", "the caller's runtime")
	flags.StringVar(&c.Caller.Front, "front", "stdio", "how the call comes in: stdio, http, nostr or cli")
	flags.StringSliceVar(&c.Caller.Groups, "groups", nil, "the caller's groups")
	flags.StringVar(&c.Method, "method", "tools/call", "the MCP method")
	flags.StringVar(&c.Time, "at", "", "the `time` of the call, such as 2027-01-31T09:30:00Z (default now)")
	return cmd
}

func (a *app) explain(e policy.Explanation) error {
	fmt.Fprintln(a.out, visible.Line(verdictText(e.Verdict)))
	steps := slices.DeleteFunc(e.Rules, func(s policy.Step) bool { return s.Result == policy.OtherTools })
	if len(steps) == 0 {
		return nil
	}
	fmt.Fprintln(a.out)
	return list(a, listing{}, steps, []string{"RULE", "EFFECT", "LINE", "RESULT", "CONDITION"}, func(s policy.Step) []string {
		return []string{s.Rule, s.Effect.String(), s.At[strings.LastIndex(s.At, ":")+1:], string(s.Result), strings.Join(strings.Fields(s.Detail), " ")}
	})
}

func verdictText(v policy.Verdict) string {
	text := fmt.Sprintf("%s (%s): %s", v.Effect, v.Rule, v.Reason)
	if v.Effect != policy.Ask {
		return text
	}
	if len(v.Approvers) > 0 {
		text += fmt.Sprintf("; it needs %d of %s", max(v.Quorum, 1), strings.Join(v.Approvers, ", "))
	} else if v.Quorum > 1 {
		text += fmt.Sprintf("; it needs %d approvers", v.Quorum)
	}
	if v.NotOwn {
		text += "; the caller's owner cannot approve"
	}
	if !v.Firm {
		text += "; a standing approval would let it through"
	}
	return text
}

func policyTestCommand(a *app) *cobra.Command {
	var t trial
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "test CASES.yaml...",
		Short: "Check that the rules decide the calls in a file as expected",
		Long: "Check that the rules decide the calls in a file as expected. The file looks like this:\n\n" +
			"  cases:\n    - {tool: pay/refund, args: {amount: 50}, expect: allow, rule: small-refunds}\n" +
			"    - {tool: tracker/delete_issue, caller: {name: ci}, expect: deny}",
		Example: "  sluice policy test cases.yaml --policy draft.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			if err := t.prepare(cmd.Context(), a); err != nil {
				return err
			}
			var results []policy.Result
			for _, file := range files {
				data, err := config.ReadFile(file)
				if err != nil {
					return err
				}
				more, err := t.policy.Test(t.tools, file, data)
				if err != nil {
					return err
				}
				results = append(results, more...)
			}
			if asJSON {
				if err := printJSON(a, results); err != nil {
					return err
				}
			} else {
				a.reportCases(results)
			}
			if slices.ContainsFunc(results, func(r policy.Result) bool { return !r.Passed }) {
				return errReported
			}
			return nil
		},
	}
	t.flags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the results as one JSON array")
	return cmd
}

func (a *app) reportCases(results []policy.Result) {
	passed := 0
	for _, r := range results {
		if r.Note != "" {
			fmt.Fprintln(a.err, visible.Line(r.At+": "+r.Note))
		}
		if r.Passed {
			passed++
		} else {
			fmt.Fprintln(a.out, visible.Line(fmt.Sprintf("%s: FAIL %s: want %s, got %s", r.At, r.Name, r.Want, verdictText(r.Got))))
		}
	}
	fmt.Fprintf(a.out, "%d passed, %d failed.\n", passed, len(results)-passed)
}
