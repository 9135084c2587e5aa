// Package gate is the only way from a front to a source. Gate.Call is the whole
// path of a call; the other files hold its steps, and the lists and routes
// that lead to it.
//
// The gate fails closed: a step that cannot do its check refuses the call. A
// source's Call takes an Admitted, which only this package can fill in.
package gate

import (
	"context"
	"errors"

	"sluice/internal/approval"
	"sluice/internal/ledger"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// maxDecisions bounds how often one call is decided again because the store changed under it.
const maxDecisions = 200

// Call takes one call through the gate. A refusal is a *Refusal. A tool's own
// failure is a result with isError.
func (g *Gate) Call(ctx context.Context, c *Call) (result rawjson.Value, err error) {
	a := g.newAdmitted(c)
	if g.Observe != nil {
		end := a.observe()
		defer func() { end(result, err) }()
	}
	for decisions := 1; ; decisions++ {
		// Is this the tool that was reviewed?
		if err := a.findPinned(ctx); err != nil {
			return nil, a.refuse(err)
		}
		// Are the arguments what it takes, and free of secrets?
		if err := a.checkArguments(ctx); err != nil {
			return nil, a.refuse(err)
		}
		// Does policy allow it?
		if err := a.decide(); err != nil {
			return nil, a.refuse(err)
		}
		// Did a person approve these exact arguments?
		if a.verdict.Effect != policy.Allow {
			if err := a.findApproval(); err != nil {
				return nil, a.refuse(err)
			}
		}
		if a.verdict.Effect != policy.Allow && a.grant == nil {
			if form, err := a.hold(ctx); form != nil || err != nil {
				return form, err
			}
			continue // it is approved, but anything may have changed during the wait
		}
		// Is it on disk? That transaction also rechecks pins and revocations, and spends the approval.
		err := a.record()
		if err == nil {
			break
		}
		if stale := errors.Is(err, ledger.ErrStale) || errors.Is(err, approval.ErrSpent); !stale || decisions >= maxDecisions {
			return nil, a.refuse(err)
		}
	}

	// From here on, a crash leaves an entry with no outcome, never a call with no entry.
	result, err = a.run(ctx)
	result, err = a.redact(result, err)
	a.recordOutcome(ctx, result, err)
	return result, err
}
