// Package policy decides whether an action is allowed, denied, or needs a person.
//
// The gate asks in this order: Tool.CheckArgs, Policy.Decide, Guard.Flow, and
// Guard.Check inside the transaction that records the call. The first two
// touch no store. Deny beats ask, ask beats allow, and a condition that fails
// counts against the call.
package policy

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/schema"
)

// Action is one call in the form that rules, approvals and passes all read.
type Action struct {
	Caller *Caller
	// Intent is the request's _meta["sluice/intent"], if any. It is the agent's word only.
	Intent rawjson.Value
	// Method is "tools/call", or whichever other request is being gated.
	Method string
	Tool   *Tool
	// Args is always an object: the arguments of a tool or prompt, or else the params.
	Args rawjson.Value
	Time time.Time
	// Consent replaces the tool's own for this call, unless it is ByPolicy.
	Consent Consent
}

func (a *Action) consent() Consent { return cmp.Or(a.Consent, a.Tool.Consent) }

// Digest names what an approval covers: one caller, destination and
// definition, the exact arguments, and whatever detail was shown with them.
// The intent is left out, because models reword it on a retry.
func (a *Action) Digest(detail rawjson.Value) string {
	q := rawjson.Quote
	parts := []rawjson.Value{
		q(a.Caller.Name), q(a.Caller.Tenant), q(a.Method),
		q(a.Tool.Source.Name), q(a.Tool.Source.Target), q(a.Tool.Name), q(a.Tool.Hash), a.Args,
	}
	if len(detail) > 0 {
		parts = append(parts, detail)
	}
	return rawjson.Digest("sluice/action/v1", rawjson.Array(parts))
}

// Caller is who makes a call, as a front established it. It never changes once in use.
type Caller struct {
	// Name is a token's or key's name, or --as on stdio. It is never the client's own claim.
	Name    string
	Owner   string // the person that the agent acts for
	Runtime string
	Tenant  string
	Front   string // "stdio", "http", "nostr" or "cli"
	Groups  []string
	Claims  rawjson.Value
	Address string // the network address, where there is one
	Key     string // the Nostr public key, in hex, where there is one
}

// Source is where a call goes.
type Source struct {
	Name string
	// Target is the destination as a person should see it: a command line or a
	// URL, without secrets. Approvals are bound to it.
	Target  string
	Remote  bool
	Builtin bool
}

// Tool is a pinned definition. For a resource, a prompt or another method, it
// is a stand-in named by the URI, the prompt or the method.
// One Tool serves many calls, and its exported fields never change once in use.
type Tool struct {
	Source     Source
	Name       string
	Definition rawjson.Value
	// Hash is the pin's hash of Definition.
	Hash string
	// Provenance is what a verified signature says of the definition, or nil.
	Provenance rawjson.Value
	ReadOnly   bool
	Labels     []config.Label
	Consent    Consent

	// lacks names what is no longer known of the tool of a past call.
	lacks func(variable string) bool

	compile, warn sync.Once
	schema        *schema.Schema
	// plans holds what the latest policies make of this tool, newest first.
	plans atomic.Pointer[[]*plan]
}

// String returns SOURCE/TOOL.
func (t *Tool) String() string { return t.Source.Name + "/" + t.Name }

// Consent is what a built-in tool demands whatever the rules say. A rule can always deny.
type Consent int

const (
	// ByPolicy leaves it to the rules.
	ByPolicy Consent = iota
	// Unasked runs where no rule matches, in place of a default of ask:
	// the tool is harmless, or someone further on decides.
	Unasked
	// AskUnlessNamed asks, unless an allow rule names this very tool.
	AskUnlessNamed
	// AskAlways asks each time. No rule or standing approval lifts that.
	AskAlways
)
