package gate

import (
	"context"
	"slices"

	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const toolsCall = "tools/call"

// Anonymous is the caller who reaches a source in http.anonymous with no credential.
const Anonymous = "anonymous"

// Peer is a caller on one connection, as of one request.
type Peer struct {
	Caller *policy.Caller
	// Sources are those that this peer can reach; nil is all.
	Sources []string
	// Valid, if set, fails once the caller's credential has expired or been revoked.
	Valid func() error
	// Done is closed when the connection ends. It is the same channel for all
	// of a connection's requests, so sources key their state by it.
	Done <-chan struct{}

	// Endpoint is the source that a host is connected to, under its own names.
	Endpoint string
	// Merged marks a host of all sources, which must not wait for a slow one.
	Merged bool
	// Client is what the host can do. It is nil for a caller that is not an MCP host.
	Client *mcp.Client
	// Host hears what happens between requests. It may be nil.
	Host Listening
}

func (p *Peer) reaches(source string) bool {
	return p.Sources == nil || slices.Contains(p.Sources, source)
}

var plainClient = &mcp.Client{Modern: true, Capabilities: mcp.Empty}

// complete gives sources a Peer whose Caller and Client are set.
func (p *Peer) complete() *Peer {
	if p.Client != nil && p.Caller != nil {
		return p
	}
	filled := *p
	if p.Client == nil {
		filled.Client = plainClient
	}
	if p.Caller == nil {
		filled.Caller = &policy.Caller{Name: "local"}
	}
	return &filled
}

// Listening is a host that takes notifications. Notify must not block.
type Listening interface {
	Notify(method string, params rawjson.Value)
}

// Host is a host that also takes requests.
type Host interface {
	Listening
	Request(ctx context.Context, method string, params rawjson.Value) (rawjson.Value, error)
}

// Call is a request on its way to the gate.
type Call struct {
	Peer   *Peer
	Source string
	Method string
	// Name is the tool's or prompt's own name, the resource's URI, or else the method.
	Name string
	// Params are the request's params as the source should get them, checked by rawjson.Check.
	Params rawjson.Value

	// Host, LogLevel and Headers are set by MCP fronts. Headers are the
	// Mcp-Param headers of a modern HTTP request, and otherwise nil.
	Host     Host
	LogLevel string
	Headers  map[string]string
	// Trace is the request's traceparent header, if any.
	Trace string
	// Progress, if set, hears of progress in place of a Host.
	Progress func(done, total float64, message string)

	// Script is the call that made this one, if any.
	Script *Admitted
	// NoWait answers approval_required at once, where the call would be held.
	NoWait bool
	// Ask holds the call for a person even if the rules allow it, and says why.
	Ask string
	// Approvers, with Ask, names the only keys whose signatures count.
	Approvers []string
	// Operation, if set, becomes the id of the request that holds the call.
	Operation string
	// Claim runs in the transaction that admits the call, and stops it by failing.
	Claim func(*store.Tx) error
	// Started is called once the call is on disk, before it runs.
	Started func()
	// Passed hears the params as they go out with their pass.
	Passed func(seq int64, params rawjson.Value)

	resumes string // the one approval that may let this call run
	wrapped bool   // the host named the resource with its source
}

// ToolCall returns the Call for a tool. args is a checked JSON object.
func ToolCall(p *Peer, source, tool string, args rawjson.Value) *Call {
	params := rawjson.Set(rawjson.Set(nil, rawjson.Quote(tool), "name"), args, "arguments")
	return &Call{Peer: p, Source: source, Method: toolsCall, Name: tool, Params: params}
}
