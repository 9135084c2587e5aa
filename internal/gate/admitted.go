package gate

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"sluice/internal/approval"
	"sluice/internal/mcp"
	"sluice/internal/pass"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// Admitted is a call that is checked and on disk. Only the gate can fill one in.
type Admitted struct {
	gate   *Gate
	call   *Call
	peer   *Peer
	action policy.Action
	// meta and sealed are the _meta and the requestState that the call came with.
	meta, sealed rawjson.Value

	// What the steps found, as of one epoch.
	epoch   int64
	setup   *setup
	mount   *Mount
	need    Need
	catalog *Catalog
	offer   *Offer
	review  Review
	state   *state
	verdict policy.Verdict
	grant   *approval.Grant

	// The wait for a person.
	holds    int
	answered bool
	deadline time.Time
	progress atomicFloat

	// What goes out.
	args, params rawjson.Value
	pass         string
	seq          int64
	sent         time.Time
	failed       bool
}

type atomicFloat struct{ bits atomic.Uint64 }

func (f *atomicFloat) Load() float64   { return math.Float64frombits(f.bits.Load()) }
func (f *atomicFloat) Store(v float64) { f.bits.Store(math.Float64bits(v)) }

func (g *Gate) newAdmitted(c *Call) *Admitted {
	a := &Admitted{gate: g, call: c, peer: c.Peer.complete(), need: ToCall}
	parts := rawjson.Pick(c.Params, "arguments", "_meta", "requestState")
	args := parts[0]
	a.meta, a.sealed = parts[1], parts[2]
	if c.Method != toolsCall && c.Method != "prompts/get" {
		args = rawjson.Delete(c.Params, "_meta", "inputResponses", "requestState")
	}
	if rawjson.IsNull(args) {
		args = mcp.Empty
	}
	a.action = policy.Action{Caller: a.peer.Caller, Intent: rawjson.Get(a.meta, "sluice/intent"), Method: c.Method, Args: args}
	return a
}

// Peer returns who made the call.
func (a *Admitted) Peer() *Peer { return a.peer }

// Method returns the MCP method.
func (a *Admitted) Method() string { return a.call.Method }

// Name returns the tool's or prompt's own name, or the resource's URI.
func (a *Admitted) Name() string { return a.call.Name }

// Args returns the arguments, valid against the input schema and with bound secrets filled in.
func (a *Admitted) Args() rawjson.Value { return a.args }

// ArgsAsWritten returns the arguments as policy and the ledger saw them.
func (a *Admitted) ArgsAsWritten() rawjson.Value { return a.action.Args }

// Params returns the whole params, as they should go out.
func (a *Admitted) Params() rawjson.Value { return a.params }

// Detail returns the Review.Detail that was approved.
func (a *Admitted) Detail() rawjson.Value { return a.review.Detail }

// Seq returns the position of the call's ledger entry.
func (a *Admitted) Seq() int64 { return a.seq }

// Definition returns the pinned definition, or nil if the method has none.
func (a *Admitted) Definition() rawjson.Value { return a.offer.Definition }

// CheckedAgainst reports whether c is the catalog in which the call's pin was checked.
func (a *Admitted) CheckedAgainst(c *Catalog) bool { return a.catalog == c }

// Mirrors returns the arguments that modern HTTP repeats in headers.
func (a *Admitted) Mirrors() []mcp.Mirror { return a.offer.mirrors }

// Headers returns the host's Mcp-Param headers.
func (a *Admitted) Headers() map[string]string { return a.call.Headers }

// ProgressToken returns the token under which the host wants progress, or nil.
func (a *Admitted) ProgressToken() rawjson.Value { return rawjson.Get(a.meta, "progressToken") }

// LogLevel returns the level from which the host wants logs, or "".
func (a *Admitted) LogLevel() string { return a.call.LogLevel }

// Relayed reports whether an input_required result goes to the host, which then calls again.
func (a *Admitted) Relayed() bool { return a.call.Host != nil && a.peer.Client.Modern }

// WithPass adds the call's ActionPass to params, if its server checks passes.
func (a *Admitted) WithPass(params rawjson.Value) (rawjson.Value, error) {
	if a.mount.Server.Pass == nil {
		return params, nil
	}
	admission := pass.Admission{ID: a.pass, Action: &a.action, Detail: a.review.Detail, Policy: a.setup.policy.Version()}
	if a.grant != nil {
		admission.Approval = a.grant.ID
	}
	params, err := a.gate.passes.Issue(a.mount.Server, admission, params)
	if err == nil && a.call.Passed != nil {
		a.call.Passed(a.seq, params)
	}
	return params, err
}

// Progress reports progress, if the caller asked for it. A total of 0 is unknown.
func (a *Admitted) Progress(done, total float64, message string) {
	a.Notify("notifications/progress", rawjson.From(struct {
		Progress float64 `json:"progress"`
		Total    float64 `json:"total,omitzero"`
		Message  string  `json:"message,omitzero"`
	}{done, total, message}))
}

// Notify passes a notification about this call to its host, redacted.
func (a *Admitted) Notify(method string, params rawjson.Value) {
	c := a.call
	if method != "notifications/progress" {
		a.gate.notify(c.Source, a.peer, c.Host, method, params)
		return
	}
	params = a.gate.Redact(rawjson.Delete(params, "progressToken"))
	done := rawjson.Float(rawjson.Get(params, "progress"))
	if last := a.progress.Load(); last > 0 && done < last {
		return
	}
	a.progress.Store(done)
	if token := a.ProgressToken(); token != nil && c.Host != nil {
		c.Host.Notify(method, rawjson.Set(params, token, "progressToken"))
	} else if c.Progress != nil {
		c.Progress(done, rawjson.Float(rawjson.Get(params, "total")), rawjson.Text(rawjson.Get(params, "message")))
	}
}

// Ask puts a server's request to the call's host, and returns the answer.
func (a *Admitted) Ask(ctx context.Context, method string, params rawjson.Value) (rawjson.Value, error) {
	return a.gate.askHost(ctx, a.call.Source, a.peer, a.call.Host, method, params)
}

// Gather is Ask for each of a modern server's inputRequests. It returns the inputResponses.
func (a *Admitted) Gather(ctx context.Context, requests rawjson.Value) (answers rawjson.Value, err error) {
	count := 0
	for key, request := range rawjson.Members(requests) {
		if count++; count > maxQuestions {
			return nil, errTooManyQuestions
		}
		answer, err := a.Ask(ctx, rawjson.Text(rawjson.Get(request, "method")), rawjson.Get(request, "params"))
		if err != nil {
			return nil, err
		}
		answers = rawjson.Set(answers, answer, string(key))
	}
	return answers, nil
}
