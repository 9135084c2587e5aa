// Package policy decides whether an action is allowed, denied, or needs a person.
package policy

import (
	"time"

	"sluice/internal/config"
	"sluice/internal/rawjson"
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
}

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
