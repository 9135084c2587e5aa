package gate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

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
	// ToRecall wants the tools for something other than a host's list, as fresh as a call would.
	ToRecall
	// ToPeek wants whatever is at hand, without waiting.
	ToPeek
	// ToBrowse is a host asking for resources, which a source may leave out for other needs.
	ToBrowse
	// ToRoute wants the resources in order to find a URI's source.
	ToRoute
)

// Lists reports whether the catalog is wanted only to be shown.
func (n Need) Lists() bool { return n != ToCall && n != ToConfirm }

var (
	// ErrNotUp is a source's answer while it is asleep or starting. It is then listed from its pins.
	ErrNotUp = errors.New("it is not running yet")
	// ErrChanged is a source's answer, in place of sending a call, when its
	// catalog is no longer the one that the call was checked against.
	ErrChanged = errors.New("its tools keep changing")
)

// Catalog is what a source offers at one moment. It never changes once returned.
type Catalog struct {
	Tools     []Tool
	Prompts   []rawjson.Value
	Resources []rawjson.Value
	Templates []rawjson.Value

	Instructions string
	Capabilities rawjson.Value
	// Modern and Profile are the era and client that it was listed for, and TTL is how long a host may keep it.
	Modern  bool
	Profile string
	TTL     time.Duration
	// Relist, if set, lists the source afresh as a client of another profile.
	Relist func(profile string) (*Catalog, error)

	// Provisional marks a foreign source's catalog while it holds only the binary's own
	// text. That must not count as the source's first use.
	Provisional bool

	fromPins bool
	viewing  sync.Mutex
	view     atomic.Pointer[view]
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
	// Compact keeps the tool in the merged list when code.compact hides the others.
	Compact bool
	// Forwards marks a tool whose arguments only go into another call through the gate, which checks them for secrets.
	Forwards bool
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

// Listener is a Source that keeps state for its hosts.
type Listener interface {
	// Tell passes on a host's log level, or that its roots have changed.
	Tell(p *Peer, method string, params rawjson.Value)
	// WatchTask has p.Host told of a task's changes.
	WatchTask(ctx context.Context, p *Peer, id string) error
	// Leave says that p.Host has gone.
	Leave(p *Peer)
}
