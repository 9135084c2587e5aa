package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Policy is the rules that decide each call. Package policy compiles their conditions.
type Policy struct {
	Default string `yaml:"default"`
	Rules   []Rule `yaml:"rules"`
	// Floor is the administrator's policy, which this one can only tighten. It may be nil.
	Floor *Policy `yaml:"-" json:",omitzero"`
}

// DefaultPolicy applies when the file has no policy section.
func DefaultPolicy() *Policy {
	return &Policy{Default: "ask", Rules: []Rule{{Name: "reads", Effect: "allow", When: Condition{Text: "tool.readOnly"}}}}
}

func (p *Policy) defaults() { p.Default = "ask" }

func (p *Policy) check() error { return oneOf("default", p.Default, "ask", "deny", "allow") }

// Rule is one rule of a policy. It matches a call that fits all of Tools, Methods and When.
type Rule struct {
	Pos `json:"-"`

	Name    string       `yaml:"name"`
	Effect  string       `yaml:"effect"`
	Tools   ToolPatterns `yaml:"tools"`
	Methods []string     `yaml:"methods"`
	When    Condition    `yaml:"when"`
	// Reason is told to the model and the person when the rule denies or asks.
	Reason string `yaml:"reason"`
	Rate   Rate   `yaml:"rate"`

	Approvers []string `yaml:"approvers"`
	Quorum    int      `yaml:"quorum"`
	// NotOwn forbids approving the call of one's own agent.
	NotOwn bool `yaml:"not_own"`
}

func (r *Rule) check() error {
	distinct := len(slices.Compact(slices.Sorted(slices.Values(r.Approvers))))
	switch {
	case r.Name == "":
		return errors.New("a rule needs a name, which the ledger records")
	case r.Effect == "":
		return fmt.Errorf("rule %q needs an effect: allow, ask or deny", r.Name)
	case r.Methods != nil && len(r.Methods) == 0:
		return fmt.Errorf("rule %q: methods is empty; name them, or leave the key out", r.Name)
	case r.Effect == "deny" && r.Rate.Calls > 0:
		return fmt.Errorf("rule %q denies every call that it matches; a rate goes on an allow or ask rule", r.Name)
	case r.Effect != "ask" && (r.Approvers != nil || r.Quorum != 0 || r.NotOwn):
		return fmt.Errorf("rule %q: approvers, quorum and not_own need `effect: ask`", r.Name)
	case r.Approvers != nil && distinct == 0:
		return fmt.Errorf("rule %q: approvers is empty; name them, or leave the key out", r.Name)
	case r.Quorum < 0 || r.Approvers != nil && r.Quorum > distinct:
		return fmt.Errorf("rule %q: quorum must be from 1 to the number of approvers", r.Name)
	}
	return oneOf("effect", r.Effect, "allow", "ask", "deny")
}

// Condition is an expression in CEL, and where it is written.
type Condition struct {
	Pos  `json:"-"`
	Text string
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *Condition) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind != yaml.ScalarNode || n.Style&yaml.TaggedStyle != 0 {
		return errors.New("put a condition that starts with !, [ or { in quotes")
	}
	c.Text = strings.TrimSpace(n.Value)
	return nil
}

// A condition that was commented out must not leave a rule that matches every call.
func (c *Condition) check() error {
	if c.Text == "" {
		return errors.New("when is empty; write a condition, or leave the key out to match every call")
	}
	return nil
}

// ToolPatterns is the tools of a rule. Nil stands for all.
type ToolPatterns []ToolPattern

func (ps *ToolPatterns) check() error {
	if len(*ps) == 0 {
		return errors.New("tools is empty; name them, or leave the key out to match every tool")
	}
	return nil
}

// Match reports whether a source's tool is among ps.
func (ps ToolPatterns) Match(source, tool string) bool {
	return ps == nil || slices.ContainsFunc(ps, func(p ToolPattern) bool { return p.Match(source, tool) })
}

// ToolPattern is SOURCE/TOOL, in which * stands for any text, or * alone.
type ToolPattern string

func (p *ToolPattern) check() error {
	if source, tool, _ := strings.Cut(string(*p), "/"); *p != "*" && (source == "" || tool == "") {
		name := source + tool
		return fmt.Errorf(`%q is not SOURCE/TOOL; write "%s/*" for a source, or "*/%[2]s" for a tool`, *p, name)
	}
	return nil
}

// Match reports whether a source's tool fits p.
func (p ToolPattern) Match(source, tool string) bool {
	s, t, _ := strings.Cut(string(p), "/")
	return p == "*" || Match(s, source) && Match(t, tool)
}

// Rate is a number of calls in a sliding period, such as 10/m or 100/12h.
type Rate struct {
	Calls int64
	Per   Duration
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (r *Rate) UnmarshalYAML(n *yaml.Node) error {
	calls, per, _ := strings.Cut(strings.ReplaceAll(n.Value, " ", ""), "/")
	if unit := map[string]string{"second": "s", "sec": "s", "minute": "m", "min": "m", "hour": "h", "day": "d"}[per]; unit != "" {
		per = unit
	}
	if len(per) == 1 {
		per = "1" + per
	}
	r.Calls, _ = strconv.ParseInt(calls, 10, 32)
	if r.Per.Set(per) != nil || r.Calls < 1 || r.Per.D() < time.Millisecond {
		return errors.New("write a number of calls and a period, such as 10/m, 100/h or 5/30s")
	}
	return nil
}
