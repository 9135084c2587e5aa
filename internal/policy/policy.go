package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// Policy is a compiled set of rules. It is safe for concurrent use.
type Policy struct {
	fallback Effect
	rules    []*rule
	version  string
	floor    *Policy // the administrator's, or nil
}

type rule struct {
	*config.Rule
	verdict Verdict
	when    *condition // nil if the rule has none
}

// Compile checks and compiles the rules. Each error names its file and line.
func Compile(c *config.Policy) (*Policy, error) {
	p := &Policy{version: rawjson.Digest("sluice/policy/v1", rawjson.From(c))}
	errs := []error{p.fallback.UnmarshalText([]byte(c.Default))}
	lines := map[string]int{}
	conditions := map[string]*condition{}
	for i := range c.Rules {
		r := &rule{Rule: &c.Rules[i]}
		var effect Effect
		err := effect.UnmarshalText([]byte(r.Effect))
		if line, taken := lines[r.Name]; taken {
			err = fmt.Errorf("the rule on line %d has this name too; give each its own", line)
		} else if slices.Contains([]string{RuleDefault, RuleConsent, RuleFlow, RuleArguments}, r.Name) || strings.HasPrefix(r.Name, ManagedPrefix) {
			err = errors.New("the ledger keeps this name for Sluice's own decisions; choose another")
		}
		at, text := r.Pos, r.When.Text
		if r.when = conditions[text]; err == nil && r.when == nil && text != "" {
			r.when, err = compileCondition(text)
			at, conditions[text] = r.When.Pos, r.when
		}
		if err != nil {
			errs = append(errs, at.Errorf("rule %q: %w", r.Name, err))
		}
		lines[r.Name], r.verdict = r.Line, r.verdictFor(effect)
		p.rules = append(p.rules, r)
	}
	if c.Floor != nil {
		var err error
		p.floor, err = Compile(c.Floor)
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return p, nil
}

// Version names the rules. Comments and layout do not change it.
func (p *Policy) Version() string { return p.version }

// Decide returns the verdict on an action whose arguments have passed Tool.CheckArgs.
func (p *Policy) Decide(a *Action) Verdict {
	pl := p.plan(a.Tool, a.Method)
	found := pl.settled
	if found.verdict.Effect != Deny && len(pl.open)+len(pl.indexes) > 0 {
		s, needsName := newScope(a, knowsAll), a.consent() == AskUnlessNamed
		defer s.release()
		for r := range pl.candidates(s) {
			// One allow is enough, unless the next one counts calls or has to name the tool.
			if r.verdict.Effect == Allow && found.verdict.Effect >= Allow && r.verdict.rates == nil && !needsName {
				continue
			}
			matched, err := r.when.eval(s)
			if found.add(r, a.Tool, matched, err); found.verdict.Effect == Deny {
				break
			}
		}
		if s.twin != nil {
			return refuseArgs(s.twin)
		}
	}
	if p.floor != nil {
		return raise(p.conclude(found, a), p.floor.Decide(a))
	}
	return p.conclude(found, a)
}

func refuseArgs(err error) Verdict {
	return Verdict{Effect: Deny, Rule: RuleArguments, Reason: err.Error()}
}

// matches is what the rules that match a call come to.
type matches struct {
	verdict Verdict // with no effect if none matched
	named   bool    // an allow rule names this very tool
}

// add takes in what came of a rule's condition. One that failed counts against
// the call: it denies, asks or uses up a rate, but never allows.
func (m *matches) add(r *rule, t *Tool, matched bool, err error) {
	v := r.verdict
	switch {
	case err != nil && v.Effect == Allow:
		v = Verdict{rates: v.rates}
	case err != nil:
		v.Reason = fmt.Sprintf("rule %q could not be checked (%s), so it applies", r.Name, harmless(err))
	case !matched:
		return
	case v.Effect == Allow:
		m.named = m.named || r.names(t)
	}
	m.verdict = Stricter(m.verdict, v)
}

func (r *rule) names(t *Tool) bool {
	return slices.ContainsFunc(r.Tools, func(p config.ToolPattern) bool {
		source, tool, _ := strings.Cut(string(p), "/")
		return source == t.Source.Name && tool == t.Name
	})
}

// conclude applies the default and the tool's demand for consent.
func (p *Policy) conclude(m matches, a *Action) Verdict {
	v, consent := m.verdict, a.consent()
	if v.Effect == 0 {
		v.Effect, v.Rule, v.Reason = p.fallback, RuleDefault, "no rule allows it"
		switch kind := kindOf(a.Method); {
		case kind == unknownMethod:
			v.Effect, v.Reason = Deny, "Sluice does not know this method, and no rule names it"
		case p.fallback == Allow:
			v.Reason = "no rule matches, and the default is allow"
		case p.fallback == Ask && (kind != toolCall || consent == Unasked):
			v.Effect, v.Reason = Allow, "no rule matches, and it needs no approval here"
		}
	}
	switch {
	case consent == AskAlways:
		return Stricter(v, Verdict{Effect: Ask, Rule: RuleConsent, Reason: "this tool asks a person every time", Firm: true})
	case consent == AskUnlessNamed && !m.named:
		return Stricter(v, Verdict{Effect: Ask, Rule: RuleConsent, Reason: "this tool asks a person unless a rule allows it by name"})
	}
	return v
}

// Listing reports whether any call of a tool by this caller could pass, and
// whether one could be held for a person.
func (p *Policy) Listing(c *Caller, t *Tool) (listed, mayAsk bool) {
	pl := p.plan(t, callMethod)
	s := newScope(&Action{Caller: c, Method: callMethod, Tool: t}, knowsCaller)
	defer s.release()
	sure := pl.settled
	var possible []*rule
	for r := range pl.candidates(s) {
		if matched, err := r.when.eval(s); err != nil {
			possible = append(possible, r)
		} else {
			sure.add(r, t, matched, nil)
		}
	}
	effects := p.outcomes(sure, possible, s.action)
	listed = slices.ContainsFunc(effects, func(e Effect) bool { return e != Deny })
	mayAsk = slices.Contains(effects, Ask) || listed && t.has(config.Outbound)
	if listed && p.floor != nil {
		listed, floorAsks := p.floor.Listing(c, t)
		return listed, listed && (mayAsk || floorAsks)
	}
	return listed, mayAsk
}

// outcomes returns the effects that could result when some rules are sure to match and others might.
func (p *Policy) outcomes(sure matches, possible []*rule, a *Action) []Effect {
	effects := []Effect{p.conclude(sure, a).Effect}
	for _, r := range possible {
		m := sure
		m.add(r, a.Tool, true, nil)
		if effect := p.conclude(m, a).Effect; !slices.Contains(effects, effect) {
			effects = append(effects, effect)
		}
	}
	return effects
}

const callMethod = "tools/call"

// methodKind says how a request is treated where no rule matches it.
type methodKind int

const (
	unknownMethod methodKind = iota
	toolCall
	read
	task     // a read about a call that was already admitted
	sampling // a server's request to the host, which asks its own user
)

var methods = []string{callMethod, "resources/read", "resources/subscribe", "resources/unsubscribe", "prompts/get", "completion/complete", "sampling/createMessage", "tasks/*"}

func kindOf(method string) methodKind {
	switch {
	case method == callMethod:
		return toolCall
	case method == "sampling/createMessage":
		return sampling
	case slices.Contains([]string{"tasks/get", "tasks/result", "tasks/list", "tasks/update", "tasks/cancel"}, method):
		return task
	case slices.Contains(methods, method):
		return read
	}
	return unknownMethod
}

// covers reports whether a rule is about this tool and method at all. A rule
// that names no method can deny an unknown one, but not let it through.
func (r *rule) covers(t *Tool, method string) bool {
	if !r.Tools.Match(t.Source.Name, t.Name) {
		return false
	}
	if r.Methods == nil {
		return r.verdict.Effect == Deny || kindOf(method) != unknownMethod
	}
	return slices.ContainsFunc(r.Methods, func(pattern string) bool { return config.Match(pattern, method) })
}
