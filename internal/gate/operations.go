package gate

import (
	"context"
	"errors"
	"time"

	"sluice/internal/approval"
	"sluice/internal/mcp"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
)

const (
	opStatus = "op_status"
	opResume = "op_resume"

	operationSchema = `{"type":"object","properties":{"operation_id":{"type":"string","description":"The id that came with approval_required."}},"required":["operation_id"]}`
)

// operationTools are the gate's own tools. Neither can approve anything.
var operationTools = []struct{ name, definition string }{
	{opStatus, `{"name":"` + opStatus + `","description":"Tells how one of your calls that answered approval_required stands. It does not wait.",` +
		`"inputSchema":` + operationSchema + `,"annotations":{"readOnlyHint":true,"openWorldHint":false}}`},
	{opResume, `{"name":"` + opResume + `","description":"Runs one of your held calls, exactly as it was approved and only once, and returns its result.",` +
		`"inputSchema":` + operationSchema + `}`},
}

// operate serves op_status and op_resume. For any other tool it returns nil, nil.
func (g *Gate) operate(ctx context.Context, c *Call) (rawjson.Value, error) {
	p, tool := c.Peer.complete(), string(rawjson.Unquote(rawjson.Get(c.Params, "name")))
	if tool != opStatus && tool != opResume {
		return nil, nil
	}
	if p.Valid != nil {
		if err := p.Valid(); err != nil {
			return nil, deny(RuleCredential, "%w", err)
		}
	}
	id := rawjson.Text(rawjson.Get(c.Params, "arguments", "operation_id"))
	r, err := g.desk.Find(p.Caller.Name, id)
	switch {
	case errors.Is(err, approval.ErrNotFound) || err == nil && (!p.reaches(r.Source) || r.Named):
		return g.operateElsewhere(ctx, p, tool, id)
	case err != nil:
		return nil, deny(RuleFailedCheck, "%w", err)
	case tool == opStatus:
		return mcp.JSONResult(g.status(r)), nil
	case r.State == approval.Pending:
		return nil, g.stillHeld(r)
	case r.State == approval.Approved, r.State == approval.Spent && !rawjson.IsNull(rawjson.Get(c.Params, "requestState")):
		return g.resume(ctx, p, c, r)
	}
	return nil, closedRequest(r)
}

// resume runs an approved call, or its next round. A modern host answers a server's questions with
// another op_resume, and by then the store has dropped the call. So the call travels in the requestState.
func (g *Gate) resume(ctx context.Context, p *Peer, c *Call, r *approval.Request) (rawjson.Value, error) {
	params, binding := rawjson.Delete(r.Params, "task"), opResume+" "+r.ID
	if r.State == approval.Spent {
		carried, err := g.unsealState(rawjson.Get(c.Params, "requestState"), binding)
		if err != nil {
			return nil, errState
		}
		params = rawjson.Set(carried, rawjson.Get(c.Params, "inputResponses"), "inputResponses")
	}
	resumed := &Call{Peer: p, Source: r.Source, Method: r.Method, Name: r.Tool, Host: c.Host, LogLevel: c.LogLevel, NoWait: true, resumes: r.ID}
	resumed.Params = rawjson.Set(params, rawjson.Get(c.Params, "_meta", "progressToken"), "_meta", "progressToken")
	result, err := g.Call(ctx, resumed)
	switch {
	case err != nil:
		return nil, err
	case mcp.ResultType(result) == "input_required":
		next := rawjson.Set(rawjson.Delete(params, "inputResponses"), rawjson.Get(result, "requestState"), "requestState")
		return rawjson.Set(result, rawjson.Quote(g.sealState(next, binding)), "requestState"), nil
	case r.Method != toolsCall:
		return mcp.JSONResult(result), nil
	}
	return g.expose(ctx, resumed, result)
}

// operateElsewhere is for an id that the gate does not hold.
func (g *Gate) operateElsewhere(ctx context.Context, p *Peer, tool, id string) (rawjson.Value, error) {
	s := g.setup.Load()
	for _, m := range s.mountsOf(p) {
		if source, ok := m.Tools.(Operations); ok {
			if result, err := source.Status(ctx, p, id); err != nil {
				return g.failure(err), nil
			} else if result != nil {
				return g.redactResult(result), nil
			}
		} else if p.Endpoint != "" {
			if v, err := g.view(ctx, s, m, p, ToCall); err == nil && v.byName[offerKey{pin.Tool, tool}] != nil {
				return nil, nil // the server has a tool of this name itself
			}
		}
	}
	return mcp.Failure(mcp.TextResult("You have no operation with this operation_id.")), nil
}

func (g *Gate) status(r *approval.Request) rawjson.Value {
	next := map[approval.State]string{
		approval.Pending:  "A person must run " + g.command("approvals", "approve", r.ID) + ".",
		approval.Approved: "Call op_resume with this operation_id to run it.",
		approval.Spent:    "It has run. Its result went to the call that ran it.",
		approval.Denied:   "A person said no. It will not run.",
		approval.Expired:  "It will not run. Make the call again to ask anew.",
	}
	return rawjson.From(struct {
		ID      string         `json:"operation_id"`
		Phase   approval.State `json:"phase"`
		Tool    string         `json:"tool"`
		Reason  string         `json:"reason,omitzero"`
		Expires time.Time      `json:"expires"`
		Next    string         `json:"next"`
	}{r.ID, r.State, r.Name(), r.Denial, r.Expires.UTC().Truncate(time.Second), next[r.State]})
}
