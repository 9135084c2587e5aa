package policy

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
)

// Change is a past call that a policy would decide otherwise, or cannot decide.
type Change struct {
	Seq     int64     `json:"seq"`
	Time    time.Time `json:"time"`
	Caller  string    `json:"caller"`
	Tool    string    `json:"tool"`
	Was     Effect    `json:"was"`
	WasRule string    `json:"was_rule"`
	// Now is an effect, or Undecidable.
	Now    string `json:"now"`
	Rule   string `json:"rule,omitzero"`
	Reason string `json:"reason"`
}

// Undecidable is Change.Now for a call of which too little is kept.
const Undecidable = "undecidable"

// Same reports whether the policy would have changed nothing.
func (c Change) Same() bool { return c.Now == c.Was.String() }

// Replay decides past calls again, oldest first, and yields one Change for each.
// A held call, its repeats and its approved run count as one call that asked.
func (p *Policy) Replay(in *Inventory, calls iter.Seq2[*ledger.Row, error]) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		used, held, tools := usage{}, map[string]bool{}, pastTools{in, map[[4]string]*Tool{}}
		for row, err := range calls {
			if err != nil {
				yield(Change{}, err)
				return
			}
			c := Change{Seq: row.Seq, Time: row.At(), Caller: row.Caller, Tool: row.Source + "/" + row.Tool, Was: pastEffect(row), WasRule: row.Rule}
			if c.Was == 0 {
				continue
			}
			repeat := held[row.Approval]
			if row.Status == ledger.ApprovalRequired && row.Approval != "" {
				held[row.Approval] = true
			}
			v, unknown := p.again(tools.of(row), row)
			if v.Effect == Allow && !repeat || v.Effect == Ask && row.Status == ledger.Allowed {
				v = used.count(v, row)
			}
			if repeat {
				continue
			}
			if c.Now, c.Rule, c.Reason = v.Effect.String(), v.Rule, v.Reason; unknown != "" {
				c.Now, c.Reason = Undecidable, unknown
			}
			if !yield(c, nil) {
				return
			}
		}
	}
}

// pastEffect is 0 for a call that was refused before the rules were asked.
func pastEffect(row *ledger.Row) Effect {
	switch {
	case row.Policy == "" || row.Status == ledger.Quarantined || row.Rule == RuleArguments:
		return 0
	case row.Status == ledger.ApprovalRequired || row.Approval != "":
		return Ask
	case row.Status == ledger.Allowed:
		return Allow
	}
	return Deny
}

// again returns the verdict on a past call, or else why there is none.
func (p *Policy) again(tool *Tool, row *ledger.Row) (v Verdict, unknown string) {
	switch {
	case row.Kept == ledger.Cut:
		return v, "only the start of its arguments was kept"
	case row.Kept != ledger.Whole || rawjson.CheckLoose(row.Args) != nil:
		return v, "its arguments are erased"
	}
	var f facts
	_ = json.Unmarshal(row.Data, &f) // a plain call has none
	a := &Action{Method: cmp.Or(row.Method, callMethod), Tool: tool, Args: row.Args, Time: row.At(), Consent: f.Consent, Caller: &Caller{
		Name: row.Caller, Owner: f.Owner, Runtime: f.Runtime, Tenant: f.Tenant, Front: cmp.Or(f.Front, "stdio"), Groups: f.Groups, Key: f.Key,
	}}
	s, pl := newScope(a, knowsAll), p.plan(tool, a.Method)
	defer s.release()
	s.lacks = lacking(row, a, f)
	sure := pl.settled
	var possible []*rule
	for r := range pl.candidates(s) {
		s.missed = ""
		if matched, err := r.when.eval(s); err != nil && s.missed != "" {
			possible, unknown = append(possible, r), "rule "+r.Name+" reads "+s.missed+", which is not on record as it was then"
		} else {
			sure.add(r, a.Tool, matched, err)
		}
	}
	if s.twin != nil {
		return refuseArgs(s.twin), ""
	}
	if len(p.outcomes(sure, possible, a)) > 1 {
		return v, unknown
	}
	// No rule lifts a data-flow hold, or one that the front asked for.
	if v = p.conclude(sure, a); row.Rule == RuleFlow || row.Rule == RuleConsent && f.Consent == ByPolicy {
		v = Stricter(v, Verdict{Effect: Ask, Rule: row.Rule, Reason: "it was held whatever the rules say"})
	}
	if p.floor != nil && v.Effect != Deny {
		floor, unknown := p.floor.again(tool, row)
		return raise(v, floor), unknown
	}
	return v, ""
}

// lacking tells which variables cannot be rebuilt for a past call.
func lacking(row *ledger.Row, a *Action, f facts) func(string) bool {
	gone := strings.Fields(f.Withheld)
	if ledger.PayloadDigest(row.Kind, row.Salt, row.Args) != row.Digest {
		gone = append(gone, "args") // a secret in them was masked
	}
	if a.Caller.Front != "stdio" && a.Caller.Front != "cli" {
		gone = append(gone, "caller.address")
	}
	return func(name string) bool { return slices.Contains(gone, name) || a.Tool.lacks(name) }
}

// pastTools rebuilds each tool of past calls once, so that it keeps its plan.
type pastTools struct {
	in    *Inventory
	built map[[4]string]*Tool
}

func (p pastTools) of(row *ledger.Row) *Tool {
	key, isCall := [4]string{row.Source, row.Tool, row.Method, row.Definition}, cmp.Or(row.Method, callMethod) == callMethod
	if t := p.built[key]; t != nil {
		return t
	}
	t := p.in.tool(row.Source, row.Tool, nil)
	if now := p.in.byName[t.String()]; now != nil && isCall {
		t.Definition, t.Hash, t.Provenance, t.ReadOnly, t.Labels, t.Consent = now.Definition, now.Hash, now.Provenance, now.ReadOnly, now.Labels, now.Consent
	}
	wrapped, repinned := p.in.servers[row.Source] == nil && !t.Source.Builtin, isCall && t.Hash != row.Definition
	t.lacks = func(name string) bool {
		return wrapped && slices.Contains([]string{"source.target", "source.remote", "tool.labels"}, name) ||
			repinned && strings.HasPrefix(name, "tool.") && name != "tool.name"
	}
	if len(p.built) >= maxRemembered { // each resource counts as a tool
		clear(p.built)
	}
	p.built[key] = t
	return t
}

// usage holds, by rule and caller, when each of the calls that count against a rate expires.
type usage map[[2]string][]time.Time

func (u usage) count(v Verdict, row *ledger.Row) Verdict {
	now := row.At()
	for _, r := range v.rates {
		key := [2]string{r.Name, row.Caller}
		for len(u[key]) > 0 && !u[key][0].After(now) {
			u[key] = u[key][1:]
		}
		if int64(len(u[key])) >= r.Rate.Calls {
			return Verdict{Effect: Deny, Rule: r.Name, Reason: (&RateError{r.Name, r.Rate, u[key][0].Sub(now)}).Error()}
		}
	}
	for _, r := range v.rates {
		key := [2]string{r.Name, row.Caller}
		u[key] = append(u[key], now.Add(r.Rate.Per.D()))
	}
	return v
}
