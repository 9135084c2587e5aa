package policy

import (
	"iter"
	"slices"
)

// plan is a policy cut down to one tool and method, so that a call pays only
// for the rules that depend on it.
type plan struct {
	policy *Policy
	method string

	settled matches  // the rules that match every call
	open    []*rule  // those that are evaluated for every call
	indexes []*index // those that are evaluated when a value is theirs
}

// keptPlans leaves room for a second policy, and for the old one during a reload.
const keptPlans = 4

func (p *Policy) plan(t *Tool, method string) *plan {
	var plans []*plan
	if kept := t.plans.Load(); kept != nil {
		plans = *kept
	}
	for _, pl := range plans {
		if pl.policy == p && pl.method == method {
			return pl
		}
	}
	pl := &plan{policy: p, method: method}
	s := newScope(&Action{Method: method, Tool: t}, knowsTool)
	defer s.release()
	s.lacks = t.lacks
	for _, r := range p.rules {
		if !r.covers(t, method) {
			continue
		}
		// What is not known yet is an error, which CEL drops only where the
		// rest decides the result: an answer now is the answer for every call.
		if matched, err := r.when.eval(s); err == nil {
			pl.settled.add(r, t, matched, nil)
		} else {
			pl.file(r)
		}
	}
	t.plans.Store(new(append([]*plan{pl}, plans[:min(len(plans), keptPlans-1)]...)))
	return pl
}

func (pl *plan) file(r *rule) {
	key := r.when.key
	if key.path == nil {
		pl.open = append(pl.open, r)
		return
	}
	i := slices.IndexFunc(pl.indexes, func(x *index) bool { return x.takes(key) })
	if i < 0 {
		i = len(pl.indexes)
		pl.indexes = append(pl.indexes, &index{path: key.path, byValue: map[string][]*rule{}})
	}
	pl.indexes[i].add(r)
}

// candidates yields the unsettled rules, except those that are sure to be false.
func (pl *plan) candidates(s *scope) iter.Seq[*rule] {
	return func(yield func(*rule) bool) {
		for _, r := range pl.open {
			if !yield(r) {
				return
			}
		}
		for _, x := range pl.indexes {
			if !x.each(s, yield) {
				return
			}
		}
	}
}
