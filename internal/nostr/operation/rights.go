package operation

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/nostr"
	"sluice/internal/rawjson"
)

// MaxDelegation is the longest that a delegation lasts.
const MaxDelegation = 30 * 24 * time.Hour

// Right is a Grant, a Delegation or a Revocation, read.
type Right struct {
	Event *nostr.Event
	// Subject is the key that gets the scopes, or the id of the delegation that is revoked.
	Subject string
	Scopes  []string
	// Name is Sluice's own: what a grant's subject is called in rules and in the ledger.
	Name string
	// Expiry ends a delegation, in Unix seconds.
	Expiry int64
}

type grantContent struct {
	Type   string   `json:"type"`
	Scopes []string `json:"scopes"`
	Name   string   `json:"name,omitzero"`
}

// NewGrant returns an unsigned Grant for one node. No scopes revoke.
func NewGrant(server, subject, name string, scopes []string) *nostr.Event {
	return nostr.NewEvent(Grant, string(rawjson.From(grantContent{"agent", scopes, name})), nostr.Tag{"d", subject}, nostr.Tag{"server", server})
}

// NewDelegation returns an unsigned Delegation.
func NewDelegation(server, delegate string, scopes []string, lasts time.Duration) *nostr.Event {
	e := nostr.NewEvent(Delegation, "", nostr.Tag{"p", delegate}, nostr.Tag{"server", server})
	e.Tags = append(e.Tags, nostr.Tag{"expiry", strconv.FormatInt(e.CreatedAt+int64(lasts/time.Second), 10)})
	for _, scope := range scopes {
		e.Tags = append(e.Tags, nostr.Tag{"scope", scope})
	}
	return e
}

// ParseRight checks the form of an event of one of the three kinds. Its errors are NostrHost's codes.
func ParseRight(e *nostr.Event) (*Right, error) {
	switch e.Kind {
	case Grant:
		return parseGrant(e)
	case Delegation:
		expiry, err := strconv.ParseInt(e.Tag("expiry"), 10, 64)
		switch {
		case !nostr.IsID(e.Tag("p")) || !nostr.IsID(e.Tag("server")):
			return nil, errors.New("27236:bad-tags")
		case err != nil || expiry <= 0:
			return nil, errors.New("27236:bad-expiry")
		case e.Tag("scope") == "":
			return nil, errors.New("27236:missing-scope")
		}
		return &Right{Event: e, Subject: e.Tag("p"), Scopes: e.Values("scope"), Expiry: expiry}, nil
	}
	if !nostr.IsID(e.Tag("e")) {
		return nil, errors.New("27237:missing-e")
	}
	return &Right{Event: e, Subject: e.Tag("e")}, nil
}

func parseGrant(e *nostr.Event) (*Right, error) {
	r, content := &Right{Event: e, Subject: e.Tag("d")}, rawjson.Value(e.Content)
	switch {
	case r.Subject == "":
		return nil, errors.New("missing-d")
	case !nostr.IsID(r.Subject):
		return nil, errors.New("d-not-hex64")
	case rawjson.Check(content) != nil || content.Kind() != '{':
		return nil, errors.New("content-not-json")
	}
	subject, revision, scopes := rawjson.Get(content, "subject"), rawjson.Get(content, "revision"), rawjson.Get(content, "scopes")
	number, whole := rawjson.Int(revision)
	switch {
	case subject != nil && rawjson.Text(subject) != r.Subject:
		return nil, errors.New("subject-mismatch")
	case revision != nil && (!whole || number < 0):
		return nil, errors.New("revision-invalid")
	case rawjson.Text(rawjson.Get(content, "type")) == "":
		return nil, errors.New("31100:missing-type")
	case scopes != nil && json.Unmarshal(scopes, &r.Scopes) != nil:
		return nil, errors.New("31100:scopes-not-array")
	}
	r.Name = rawjson.Text(rawjson.Get(content, "name"))
	return r, nil
}

// Rights says who holds which scopes on one node. It never changes once in use.
type Rights struct {
	// Admins hold every scope, and only their grants count.
	Admins []string
	// Grants holds the newest for each key.
	Grants map[string]*Right
	// Delegations holds those that are not revoked, by delegate.
	Delegations map[string][]*Right
}

// Granted returns the scopes that key holds by a grant of its own.
func (r Rights) Granted(key string) []string {
	if g := r.Grants[key]; g != nil && slices.Contains(r.Admins, g.Event.PubKey) {
		return g.Scopes
	}
	return nil
}

// Direct reports whether key holds a scope itself, and so may delegate it.
func (r Rights) Direct(key, scope string) bool {
	return slices.Contains(r.Admins, key) || slices.Contains(r.Granted(key), scope)
}

// Holds reports whether key holds a scope, itself or from someone who does.
func (r Rights) Holds(key, scope string, now time.Time) bool {
	return r.Direct(key, scope) || slices.ContainsFunc(r.Delegations[key], func(d *Right) bool { return r.passes(d, scope, now) })
}

// HoldsAny reports whether key holds any scope at all.
func (r Rights) HoldsAny(key string, now time.Time) bool {
	return slices.Contains(r.Admins, key) || len(r.Granted(key)) > 0 || slices.ContainsFunc(r.Delegations[key], func(d *Right) bool {
		return slices.ContainsFunc(d.Scopes, func(scope string) bool { return r.passes(d, scope, now) })
	})
}

// InForce returns the grants and delegations that give anything now, by subject.
func (r Rights) InForce(now time.Time) (all []*Right) {
	for key, grant := range r.Grants {
		if len(r.Granted(key)) > 0 {
			all = append(all, grant)
		}
	}
	for _, delegations := range r.Delegations {
		for _, d := range delegations {
			if slices.ContainsFunc(d.Scopes, func(scope string) bool { return r.passes(d, scope, now) }) {
				all = append(all, d)
			}
		}
	}
	slices.SortFunc(all, func(a, b *Right) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Expiry, b.Expiry))
	})
	return all
}

func (r Rights) passes(d *Right, scope string, now time.Time) bool {
	return now.Unix() < d.Expiry && slices.Contains(d.Scopes, scope) && r.Direct(d.Event.PubKey, scope)
}
