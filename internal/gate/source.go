package gate

import (
	"context"

	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// Source offers tools. Only the gate calls it.
type Source interface {
	// Catalog returns what the source offers this peer. It returns the same
	// pointer for as long as nothing changes, because the gate checks each one once.
	Catalog(ctx context.Context, p *Peer, need Need) (*Catalog, error)
	// Call runs an admitted call and returns its result. An *mcp.Error goes to
	// the caller as it is. Any other error from a tool becomes a result with isError.
	Call(ctx context.Context, c *Admitted) (rawjson.Value, error)
	// Close ends whatever the source has started.
	Close() error
}

// Need says why the gate wants a catalog, and so how fresh it has to be.
type Need int

const (
	// ToList is a host asking what there is.
	ToList Need = iota
	// ToCall is a call about to be decided.
	ToCall
	// ToConfirm is a call that has waited for a person, about to go out.
	ToConfirm
)

// Catalog is what a source offers at one moment. It never changes once returned.
type Catalog struct {
	Tools     []Tool
	Prompts   []rawjson.Value
	Resources []rawjson.Value
	Templates []rawjson.Value

	Instructions string
	Capabilities rawjson.Value
	Info         rawjson.Value
}

// Tool is a definition as its source wrote it, and what a built-in source adds.
type Tool struct {
	Definition rawjson.Value
	Traits
}

// Traits are what a built-in source tells the gate about one of its tools.
type Traits struct {
	Labels  []config.Label
	Consent policy.Consent
	// Review, if set, runs before policy. It may refuse the call, raise its
	// consent, or give more for the person to see and approve.
	Review func(ctx context.Context, p *Peer, args rawjson.Value) (Review, error)
	// Secret names the arguments that are masked wherever the call is kept or shown.
	Secret []string
	// Reveals exempts the result from redaction.
	Reveals bool
	// Signed marks a result whose bytes are signed, so that a mask in it is pointed out.
	Signed bool
}

// Review is what a tool says of one call before it is decided.
type Review struct {
	// Consent replaces the tool's own, unless it is policy.ByPolicy.
	Consent policy.Consent
	// Detail is shown with the call and covered by its approval.
	Detail rawjson.Value
}

// Operations is a Source whose calls may be decided elsewhere. op_status asks
// it about the ids that the gate does not know.
type Operations interface {
	// Status returns a tool result, or nil if this caller has no such operation.
	Status(ctx context.Context, p *Peer, id string) (rawjson.Value, error)
}

// Admitted is a call that is checked and on disk. Only the gate can fill one in.
type Admitted struct {
	call   *Call
	args   rawjson.Value
	seq    int64
	review Review
}

// Peer returns the connection that made the call.
func (a *Admitted) Peer() *Peer { return a.call.Peer }

// Method returns the MCP method.
func (a *Admitted) Method() string { return a.call.Method }

// Name returns the tool's or prompt's own name, or the resource's URI.
func (a *Admitted) Name() string { return a.call.Name }

// Args returns the arguments, valid against the input schema and with bound secrets filled in.
func (a *Admitted) Args() rawjson.Value { return a.args }

// Detail returns the Review.Detail that was approved.
func (a *Admitted) Detail() rawjson.Value { return a.review.Detail }

// Seq returns the position of the call's ledger entry.
func (a *Admitted) Seq() int64 { return a.seq }

// Progress reports progress, if the caller asked for it. A total of 0 is unknown.
func (a *Admitted) Progress(done, total float64, message string) {}
