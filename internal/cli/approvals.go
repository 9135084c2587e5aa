package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/pin"
	"sluice/internal/visible"
)

func init() { register(approvalsCommand) }

func approvalsCommand(a *app) *cobra.Command {
	cmd := group("approvals", "Answer the calls that wait for a person",
		approvalsList(a), approvalsShow(a), approvalsApprove(a), approvalsDeny(a),
		approvalsStanding(a), approvalsRevoke(a), approvalsVerify(a))
	cmd.Long = "On a terminal, `sluice approvals` is a live inbox that shows each call as it arrives. Elsewhere it lists them."
	cmd.Example = "  sluice approvals\n  sluice approvals approve k3v7q2mzx4ab"
	var key string
	keyFlag(cmd, &key)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !a.interactive() {
			return a.listRequests(listing{}, false)
		}
		return a.inbox(cmd.Context(), key)
	}
	return cmd
}

func approvalsList(a *app) *cobra.Command {
	var l listing
	var all bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the calls that wait, newest first",
		Example: "  sluice approvals list\n  sluice approvals list --all --json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.listRequests(l, all) },
	}
	l.flags(cmd, 0)
	cmd.Flags().BoolVar(&all, "all", false, "include those that are answered or expired")
	return cmd
}

func (a *app) listRequests(l listing, all bool) error {
	desk, err := a.desk()
	if err != nil {
		return err
	}
	inbox, err := desk.Inbox()
	if err != nil {
		return err
	}
	requests := inbox.Requests
	if all {
		if requests, err = desk.Requests(approval.Filter{Closed: true}); err != nil {
			return err
		}
	}
	slices.Reverse(requests)
	for i, r := range requests {
		if r.Open() && (l.limit == 0 || i < l.limit) {
			if requests[i], err = desk.Get(r.ID); err != nil {
				return err
			}
		}
	}
	defer func() { fmt.Fprint(a.err, driftNote(inbox.Drift)) }()
	return list(a, l, requests, []string{"ID", "STATUS", "SINCE", "CALLER", "TOOL", "ARGUMENTS"}, func(r *approval.Request) []string {
		return []string{r.ID, string(r.State), localTime(r.Created), r.Caller, r.Name(), visible.Clip(string(r.Args[:min(len(r.Args), 1000)]), 200)}
	})
}

// driftNote has a line for each definition that is held back.
func driftNote(drift []pin.Summary) string {
	var b strings.Builder
	for _, s := range drift {
		fmt.Fprintf(&b, "%s is %s, and held back until you review it with `sluice pins diff`.\n", visible.Line(pin.Label(s.Source, s.Kind, s.Name)), s.State)
	}
	return b.String()
}

// request opens the desk, and finds the request that a person named.
func (a *app) request(id string) (*approval.Desk, *approval.Request, error) {
	desk, err := a.desk()
	if err != nil {
		return nil, nil, err
	}
	r, err := desk.Get(strings.ToLower(strings.TrimSpace(id)))
	if errors.Is(err, approval.ErrNotFound) {
		err = fmt.Errorf("there is no request %q in %s; see `sluice approvals list`", id, a.home.StateDir)
	}
	return desk, r, err
}

func approvalsShow(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show a held call, whole",
		Example: "  sluice approvals show k3v7q2mzx4ab",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			_, r, err := a.request(args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(a, r)
			}
			fmt.Fprintf(a.out, "%s\n%s\n", r.Text(), requestStatus(r))
			if r.State == approval.Pending {
				fmt.Fprintf(a.out, "  sluice approvals approve %s\n  sluice approvals deny %[1]s --reason \"…\"\n", r.ID)
			} else if !r.Open() {
				fmt.Fprintln(a.out, "Its arguments are in `sluice ledger list`.")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func requestStatus(r *approval.Request) string {
	switch {
	case r.State == approval.Approved:
		return fmt.Sprintf("Request %s is approved. The call can run once, until %s.", r.ID, localTime(r.Expires))
	case r.State == approval.Pending && len(r.Signers) > 0:
		return fmt.Sprintf("Request %s has %d of %d signatures, and is pending until %s.", r.ID, len(r.Signers), r.Quorum, localTime(r.Expires))
	case r.State == approval.Pending:
		return fmt.Sprintf("Request %s is pending until %s.", r.ID, localTime(r.Expires))
	}
	return fmt.Sprintf("Request %s is %s.", r.ID, r.State)
}

// until returns the end that a flag such as --for gives, which is zero without the flag.
func until(cmd *cobra.Command, flag string, d config.Duration) (time.Time, error) {
	if !cmd.Flags().Changed(flag) {
		return time.Time{}, nil
	}
	if d == 0 {
		return time.Time{}, usagef("--%s needs a length of time above zero, such as 1h", flag)
	}
	return time.Now().Add(d.D()).UTC(), nil
}

func approvalsApprove(a *app) *cobra.Command {
	var (
		dec = approval.Decision{Approve: true}
		key string
		d   config.Duration
		yes bool
	)
	cmd := &cobra.Command{
		Use:     "approve ID",
		Short:   "Let a held call run once, or its tool for longer",
		Example: "  sluice approvals approve k3v7q2mzx4ab\n  sluice approvals approve k3v7q2mzx4ab --for 1h",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if dec.Until, err = until(cmd, "for", d); err != nil {
				return err
			}
			dec.Standing = dec.Standing || d > 0
			desk, r, err := a.request(args[0])
			if err != nil {
				return err
			}
			if err := r.Accepts(dec); err != nil {
				return err
			}
			fmt.Fprintln(a.out, r.Text())
			question := "Approve it, once?"
			if dec.Standing {
				question = "Approve it, and this tool with any arguments " + untilText(dec.Until) + "?"
			}
			if err := a.confirm(yes || !a.interactive(), question); err != nil {
				return err
			}
			return a.answer(cmd.Context(), desk, r, dec, key)
		},
	}
	cmd.Flags().Var(&d, "for", "also let this caller use this tool, with any arguments, for this long")
	cmd.Flags().BoolVar(&dec.Standing, "always", false, "the same, until it is revoked or the tool changes")
	cmd.MarkFlagsMutuallyExclusive("for", "always")
	cmd.Flags().StringVar(&dec.Reason, "reason", "", "a note for the ledger")
	yesFlag(cmd, &yes)
	keyFlag(cmd, &key)
	return cmd
}

func approvalsDeny(a *app) *cobra.Command {
	var dec approval.Decision
	var key string
	cmd := &cobra.Command{
		Use:     "deny ID",
		Short:   "Refuse a held call, or withdraw an approval that is not yet spent",
		Example: `  sluice approvals deny k3v7q2mzx4ab --reason "write to drafts/ instead"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			desk, r, err := a.request(args[0])
			if err != nil {
				return err
			}
			return a.answer(cmd.Context(), desk, r, dec, key)
		},
	}
	cmd.Flags().StringVar(&dec.Reason, "reason", "", "what the model is told; it also goes in the ledger")
	cmd.Flags().Bool("yes", false, "has no effect: a no is never confirmed")
	cmd.Flags().StringVar(&key, "key", "", "sign the no with this key `file`; it counts unsigned too")
	return cmd
}

// answer gives the person's decision, signed if it has to be or they name a key.
func (a *app) answer(ctx context.Context, desk *approval.Desk, r *approval.Request, dec approval.Decision, key string) error {
	w := word()
	if dec.Approve && r.Signed || key != "" {
		eligible, err := desk.Eligible(r)
		if err != nil {
			return err
		}
		if len(eligible) == 0 && dec.Approve {
			return fmt.Errorf("no enrolled approver is left who may sign request %s; see `sluice approver add`", r.ID)
		}
		if w, err = a.sign(ctx, key, eligible, r.Statement(dec)); err != nil {
			return err
		}
	}
	r, err := desk.Decide(r.ID, dec, w)
	if err != nil {
		return err
	}
	fmt.Fprintln(a.out, requestStatus(r))
	if dec.Standing {
		fmt.Fprintln(a.out, visible.Line(fmt.Sprintf("%s can use %s without asking, %s. To undo: sluice approvals revoke %s", r.Caller, r.Name(), untilText(dec.Until), r.ID)))
	}
	return nil
}

func untilText(t time.Time) string {
	if t.IsZero() {
		return "until revoked"
	}
	return "until " + localTime(t)
}
