package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"sluice/internal/approval"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// formKey names our question among a modern host's inputRequests.
const formKey = "sluice-approval"

func (a *Admitted) ask() *approval.Ask {
	return &approval.Ask{Action: &a.action, Verdict: a.verdict, Detail: a.review.Detail, Params: a.call.Params, Shown: a.shown(), ID: a.call.Operation}
}

func (a *Admitted) findApproval() (err error) {
	if a.state != nil && a.state.Approval != "" {
		a.grant = a.state.grant()
		return nil
	}
	if a.state != nil && a.state.Form != "" && !a.answered {
		a.answered, a.need = true, ToConfirm
		if err := a.gate.desk.Answer(a.state.Form, rawjson.Get(a.call.Params, "inputResponses", formKey)); err != nil {
			return err
		}
	}
	a.grant, err = a.gate.desk.Cover(a.ask())
	if id := a.call.resumes; err == nil && id != "" && (a.grant == nil || a.grant.ID != id) {
		return deny(RulePerson, "the approval %s has been used, or no longer covers the call", id)
	}
	return err
}

// hold stores the call for a person and waits a while. It returns nil, nil if
// they approve in that time. A modern host may get a form to answer instead.
func (a *Admitted) hold(ctx context.Context) (form rawjson.Value, err error) {
	g := a.gate
	if a.holds++; a.holds > maxDecisions {
		return nil, a.refuse(approval.ErrSpent)
	}
	request, err := g.desk.Hold(a.setup.config.Approvals, a.ask())
	if err != nil {
		return nil, a.refuse(err)
	}
	if request.State == approval.Pending {
		r := a.entry(ledger.ApprovalRequired, a.verdict.Rule)
		r.Approval, r.Whole = request.ID, true
		if err := g.ledger.Append(r); err != nil {
			return nil, deny(RuleFailedCheck, "%w", err)
		}
		if a.call.NoWait || a.answered {
			return nil, g.stillHeld(request)
		}
		slog.Info("a call waits for approval", "tool", a.offer.String(), "approve", g.command("approvals", "approve", request.ID))
		if form = request.Form(); a.call.Host == nil || a.peer.Caller.Name == Anonymous || a.state != nil || a.peer.Client.Lacks("elicitation/create", form) != nil {
			form = nil
		}
		if form != nil && a.peer.Client.Modern {
			return mcp.InputRequired(mcp.InputRequest(formKey, "elicitation/create", form), a.seal(state{Form: request.ID})), nil
		}
		if request, err = a.wait(ctx, request.ID, form); err != nil {
			return nil, a.refuse(err)
		}
	}
	switch request.State {
	case approval.Pending:
		return nil, g.stillHeld(request)
	case approval.Approved:
		a.need = ToConfirm
		return nil, context.Cause(ctx)
	}
	return nil, a.refuse(closedRequest(request))
}

func (a *Admitted) wait(ctx context.Context, id string, form rawjson.Value) (*approval.Request, error) {
	if a.deadline.IsZero() {
		a.deadline = time.Now().Add(a.setup.config.Approvals.Wait.D())
	}
	waiting, stop := context.WithDeadline(ctx, a.deadline)
	defer stop()
	if form != nil && waiting.Err() == nil {
		go func() {
			// A host that cannot show the form leaves the other ways to answer open.
			if answer, err := a.call.Host.Request(waiting, "elicitation/create", form); err == nil {
				if err := a.gate.desk.Answer(id, answer); err != nil {
					slog.Warn("the host's answer was not taken", "error", err)
				} else if rawjson.Text(rawjson.Get(answer, "action")) == "cancel" {
					stop()
				}
			}
		}()
	}
	reported := make(chan struct{})
	defer func() { stop(); <-reported }()
	go func() {
		defer close(reported)
		for tick := time.Tick(5 * time.Second); ; {
			// Progress must rise, so ours stays below where the tool's own will start.
			a.Progress(a.progress.Load()+0.001, 0, "Waiting for a person to run "+a.gate.command("approvals", "approve", id))
			select {
			case <-tick:
			case <-a.peer.Done:
				stop()
				return
			case <-waiting.Done():
				return
			}
		}
	}()
	return a.gate.desk.Wait(waiting, id)
}

func (g *Gate) stillHeld(r *approval.Request) *Refusal {
	message := fmt.Sprintf("Sluice is holding this call for a person's approval, because %s. It has not run. Ask the person to run %s. "+
		"After that, repeat the identical call, or call op_resume with the operation_id %s; it then runs once.",
		r.Reason, g.command("approvals", "approve", r.ID), r.ID)
	if site := g.Config().HTTP.URL; site != "" {
		message += " They can also approve it in the console at " + site + "."
	}
	if r.Rule == policy.RuleFlow {
		message += fmt.Sprintf(" To open this destination for an hour, the person can run %s.", g.command("flow", "open", r.Source, "--caller", r.Caller))
	}
	return &Refusal{Status: ledger.ApprovalRequired, OperationID: r.ID, Rule: r.Rule, Message: message}
}

// closedRequest explains a request that lets nothing run any more.
func closedRequest(r *approval.Request) *Refusal {
	why := errors.New("the request for approval expired")
	switch {
	case r.State == approval.Spent:
		why = errors.New("its approval has been used by an identical call, which ran in its place")
	case r.State == approval.Denied && r.Denial != "":
		why = fmt.Errorf("a person said no, and gave this reason: %s", r.Denial)
	case r.State == approval.Denied:
		why = errors.New("a person said no. Do not try it again unless they ask for it")
	}
	refusal := deny(RulePerson, "%w", why)
	refusal.OperationID = r.ID
	return refusal
}
