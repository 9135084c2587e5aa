// Package gate is the only way from a front to a source.
package gate

import (
	"context"

	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// Peer is one connection of a caller. Sources may key state by its pointer.
type Peer struct {
	Caller *policy.Caller
	// Sources are those that this peer can reach; nil is all that are configured.
	Sources []string
	// Done is closed when the connection ends.
	Done <-chan struct{}
}

// Call is a request on its way to the gate.
type Call struct {
	Peer   *Peer
	Source string
	Method string
	// Name is the tool's or prompt's own name, or the resource's URI.
	Name string
	// Params are the request's params, checked by rawjson.Check.
	Params rawjson.Value
	// Script is the call that made this one, if any.
	Script *Admitted
	// NoWait answers approval_required at once, where the call would be held.
	NoWait bool
	// Ask holds the call for a person even if the rules allow it, and says why.
	Ask string
	// Approvers, with Ask, names the only keys whose signatures count.
	Approvers []string
}

// ToolCall returns the Call for a tool. args is a checked JSON object.
func ToolCall(p *Peer, source, tool string, args rawjson.Value) *Call {
	params := rawjson.Set(rawjson.Set(nil, rawjson.Quote(tool), "name"), args, "arguments")
	return &Call{Peer: p, Source: source, Method: "tools/call", Name: tool, Params: params}
}

// Refusal is the error for a call that did not run, or whose outcome is unknown.
type Refusal struct {
	// Status is one of ledger.Denied, ApprovalRequired, Quarantined and UnknownOutcome.
	Status      string
	OperationID string
	Rule        string
	// Message tells the model what happened and what the person must do.
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Gate checks, records and forwards calls.
type Gate struct{}

// Call takes one call through the gate. A refusal is a *Refusal.
func (g *Gate) Call(ctx context.Context, c *Call) (rawjson.Value, error) { panic("not landed yet") }

// Tools returns the pinned tools that p can see.
func (g *Gate) Tools(ctx context.Context, p *Peer) ([]*policy.Tool, error) { panic("not landed yet") }
