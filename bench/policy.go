package main

import (
	"fmt"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

func init() { register("policy", benchPolicy) }

// benchPolicy times the schema check and the decision in this process, since
// they are too quick to see from outside.
func benchPolicy(e *env) error {
	const schema = `{"inputSchema":{"type":"object","required":["amount"],"additionalProperties":false,
		"properties":{"account":{"type":"string"},"amount":{"type":"number"},"memo":{"type":"string","maxLength":80}}}}`
	const target = 10 * time.Microsecond
	for _, c := range []struct {
		name, rule string // # stands for the rule's number; only the last rule allows the call
		rules      int
		hasTarget  bool
	}{
		{"the default rule", `when: tool.readOnly`, 1, false},
		{"one condition", `when: args.amount < 1000`, 1, false},
		{"a folder", `when: 'within(args.memo, "~")'`, 1, false},
		{"1,000 rules, each for a tool", `tools: [pay/t#], when: args.amount < 1000`, 1000, true},
		{"1,000 rules on one tool, each for an account", `when: 'args.account == "a#" && args.amount < 1000'`, 1000, true},
		{"1,000 rules on one tool, each with a limit", `when: args.amount <= #`, 1000, true},
		{"1,000 rules on one tool, each with a suffix", `when: args.account.endsWith("a#")`, 1000, true},
		{"1,000 rules on one tool, none ruled out beforehand", `when: args.account.lowerAscii() == "a#"`, 1000, false},
	} {
		text := []byte("policy:\n  rules:\n")
		for i := range c.rules {
			text = append(text, strings.ReplaceAll("  - {name: r#, effect: allow, "+c.rule+"}\n", "#", fmt.Sprint(i))...)
		}
		cfg, err := config.Parse("sluice.yaml", text)
		if err != nil {
			return err
		}
		p, err := policy.Compile(cfg.Policy)
		if err != nil {
			return err
		}
		a := &policy.Action{
			Caller: &policy.Caller{Name: "local"}, Method: "tools/call", Args: rawjson.Value(`{"account":"a999","amount":999,"memo":"~/notes"}`),
			Tool: &policy.Tool{Source: policy.Source{Name: "pay"}, Name: "t999", ReadOnly: true, Definition: rawjson.Value(schema)},
		}
		const batch = 200
		want := cfg.Policy.Rules[c.rules-1].Name
		took, err := medianTime(5*e.rounds, func() error {
			for range batch {
				if err := a.Tool.CheckArgs(a.Args); err != nil {
					return err
				}
				if v := p.Decide(a); v.Effect != policy.Allow || v.Rule != want {
					return fmt.Errorf("%s: %s", c.name, v.Reason)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		met := ""
		if took /= batch; c.hasTarget {
			met = goal(took < target, "under %s", target)
		}
		report(c.name, short(took), met)
	}
	return nil
}
