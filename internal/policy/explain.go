package policy

import (
	"fmt"

	"sluice/internal/config"
)

// Explanation is a verdict, and what each rule made of the action.
type Explanation struct {
	Verdict
	Rules []Step `json:"rules"`
}

// Step is what came of one rule.
type Step struct {
	Rule   string  `json:"rule"`
	Effect Effect  `json:"effect"`
	At     string  `json:"at,omitzero"` // FILE:LINE
	Result Outcome `json:"result"`
	// Detail is the condition, and CEL's own words if it failed. Those may quote the arguments.
	Detail string `json:"detail,omitzero"`
}

// Outcome says whether a rule matched an action.
type Outcome string

// The outcomes.
const (
	Matched    Outcome = "matches"
	Unmatched  Outcome = "false"
	Failed     Outcome = "error"
	OtherTools Outcome = "other tools"
)

// try is Decide for arguments that have yet to be checked.
func (p *Policy) try(a *Action) Verdict {
	if err := a.Tool.CheckArgs(a.Args); err != nil {
		return refuseArgs(err)
	}
	return p.Decide(a)
}

// Explain checks the arguments and evaluates every rule, where Decide stops at the answer.
func (p *Policy) Explain(a *Action) Explanation {
	e := Explanation{Verdict: p.try(a)}
	s := newScope(a, knowsAll)
	defer s.release()
	for _, r := range p.rules {
		step := Step{Rule: r.Name, Effect: r.verdict.Effect, At: place(r.Pos), Result: OtherTools}
		if r.covers(a.Tool, a.Method) {
			step.Result, step.Detail = Unmatched, r.When.Text
			if matched, err := r.when.eval(s); err != nil {
				step.Result, step.Detail = Failed, fmt.Sprintf("%s: %v", r.When.Text, err)
			} else if matched {
				step.Result = Matched
			}
		}
		e.Rules = append(e.Rules, step)
	}
	return e
}

func place(at config.Pos) string {
	if at.File == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", at.File, at.Line)
}
