package policy

import (
	"cmp"
	"fmt"
	"slices"

	"sluice/internal/config"
)

// Effect is what becomes of a call. A greater one is stricter.
type Effect int

// The effects. The zero value is none of them, so an unset verdict allows nothing.
const (
	Allow Effect = iota + 1
	Ask
	Deny
)

var effectNames = [...]string{Allow: "allow", Ask: "ask", Deny: "deny"}

func (e Effect) String() string { return effectNames[e] }

// MarshalText implements encoding.TextMarshaler.
func (e Effect) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (e *Effect) UnmarshalText(text []byte) error {
	i := slices.Index(effectNames[:], string(text))
	if i < int(Allow) {
		return fmt.Errorf("unknown effect %q; %s", text, config.Suggest(string(text), effectNames[Allow:]))
	}
	*e = Effect(i)
	return nil
}

// What Verdict.Rule holds when none of the user's rules decided. No rule may have these names.
const (
	RuleDefault   = "default"
	RuleConsent   = "consent"
	RuleFlow      = "data-flow"
	RuleArguments = "arguments"
)

// Verdict is the decision on one action. Its slices are shared, and never changed.
type Verdict struct {
	Effect Effect `json:"effect,omitzero"`
	Rule   string `json:"rule"`
	// Reason is a clause for the model and the person. It quotes no argument's value.
	Reason string `json:"reason,omitzero"`
	// Firm means that no standing approval lifts an Ask.
	Firm bool `json:"firm,omitzero"`
	// Flow means that the data-flow rule holds the call.
	Flow bool `json:"flow,omitzero"`

	// Approvers, if any, are the only people whose signatures count.
	Approvers []string `json:"approvers,omitzero"`
	// Quorum is how many must approve; 0 is the same as 1.
	Quorum int `json:"quorum,omitzero"`
	// NotOwn forbids the caller's owner to be one of them.
	NotOwn bool `json:"not_own,omitzero"`

	// rates are the rules whose rates the call counts against.
	rates []*rule
}

// Stricter returns a verdict that demands all that a and b demand. It joins
// the rules of one policy, and equally two policies of which one may only
// tighten the other.
func Stricter(a, b Verdict) Verdict {
	if b.Effect > a.Effect || b.Effect == a.Effect && b.Firm && !a.Firm {
		a, b = b, a
	}
	if len(b.rates) > 0 {
		a.rates = slices.Concat(a.rates, b.rates)
	}
	if a.Effect != Ask || b.Effect != Ask {
		return a
	}
	a.Flow, a.NotOwn, a.Quorum = a.Flow || b.Flow, a.NotOwn || b.NotOwn, max(a.Quorum, b.Quorum)
	switch {
	case len(b.Approvers) == 0:
	case len(a.Approvers) == 0:
		a.Approvers = b.Approvers
	default:
		a.Approvers = slices.DeleteFunc(slices.Clone(a.Approvers), func(name string) bool { return !slices.Contains(b.Approvers, name) })
		if len(a.Approvers) == 0 {
			return deadlock(a, b)
		}
	}
	if len(a.Approvers) > 0 && len(a.Approvers) < a.Quorum {
		return deadlock(a, b)
	}
	return a
}

func deadlock(a, b Verdict) Verdict {
	reason := fmt.Sprintf("rules %q and %q both apply, and have too few approvers in common", a.Rule, b.Rule)
	return Verdict{Effect: Deny, Rule: a.Rule, Reason: reason}
}

func (r *rule) verdictFor(effect Effect) Verdict {
	v := Verdict{Effect: effect, Rule: r.Name, Quorum: r.Quorum, NotOwn: r.NotOwn}
	v.Approvers = slices.Compact(slices.Sorted(slices.Values(r.Approvers)))
	v.Firm = len(r.Approvers) > 0 || r.Quorum > 1 || r.NotOwn
	v.Reason = cmp.Or(r.Reason, fmt.Sprintf("rule %q %s", r.Name, [...]string{Allow: "allows it", Ask: "asks a person", Deny: "denies it"}[effect]))
	if r.Rate.Calls > 0 {
		v.rates = []*rule{r}
	}
	return v
}
