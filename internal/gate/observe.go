package gate

import (
	"cmp"
	"errors"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
)

// Observer hears a call begin, with the caller's traceparent or "". It returns
// the traceparent to pass on, and a function that hears the call end.
type Observer func(traceparent string) (own string, end func(*Observation))

// Observation is what may be told of a call outside the ledger. Only Caller is not from a fixed
// set, the configuration or the pins: it holds no argument, result, URI or name that a caller made up.
type Observation struct {
	Caller string
	// Source and Tool are "" unless they exist.
	Source, Tool string
	// Method is "other" unless the gate knows it.
	Method string
	// Status is the outcome as the ledger words it, or the refusal's. Rule is what decided.
	Status, Rule string
	// Sent is when the call went to its source, and Seq its entry. Both are zero if it did not.
	Sent time.Time
	Seq  int64
	// Held says that it waited for a person.
	Held bool
}

// observe tells the Observer of the call, and returns what tells it the end.
func (a *Admitted) observe() func(rawjson.Value, error) {
	c := *a.call
	parent := cmp.Or(rawjson.Text(rawjson.Get(c.Params, "_meta", "traceparent")), c.Trace)
	if c.Script != nil {
		parent = c.Script.call.Trace
	}
	own, end := a.gate.Observe(parent)
	if c.Trace, a.call = own, &c; parent != "" && own != "" {
		c.Params = rawjson.Set(c.Params, rawjson.Quote(own), "_meta", "traceparent")
	}
	return func(result rawjson.Value, err error) {
		o := &Observation{Caller: a.peer.Caller.Name, Method: "other", Status: ledger.OK, Rule: a.verdict.Rule, Sent: a.sent, Seq: a.seq, Held: a.holds > 0}
		switch c.Method {
		case toolsCall, "prompts/get", "resources/read", "resources/subscribe", "resources/unsubscribe",
			"completion/complete", "tasks/get", "tasks/result", "tasks/update", "tasks/cancel":
			o.Method = c.Method
		}
		if a.mount != nil {
			o.Source = a.mount.Name
		}
		if a.offer != nil && a.offer.State == pin.Pinned {
			o.Tool = a.offer.Name
		}
		switch refusal, refused := errors.AsType[*Refusal](err); {
		case refused:
			o.Status, o.Rule = refusal.Status, cmp.Or(refusal.Rule, o.Rule)
		case a.sent.IsZero() && o.Held:
			o.Status = ledger.ApprovalRequired
		case a.sent.IsZero():
			o.Status, o.Rule = ledger.Denied, RuleUnknown
		case err != nil || mcp.Failed(result):
			o.Status = ledger.Failed
		}
		end(o)
	}
}
