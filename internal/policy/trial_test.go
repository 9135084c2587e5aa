package policy

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func inventory() *Inventory {
	servers := config.Servers{"pay": {Command: "pay"}, "web": {Command: "web"}, "later": {Command: "later"}}
	in := NewInventory(servers, func(name string) Source { return Source{Name: name} })
	for _, t := range [][3]string{
		{"pay", "refund", `{"inputSchema":{"properties":{"amount":{"type":"number"},"mode":{"enum":["test","live"]},"to":{"properties":{"iban":{}}},"tags":{"type":"object"}}}}`},
		{"pay", "balance", `{"inputSchema":{"properties":{}},"annotations":{"readOnlyHint":true}}`},
		{"web", "fetch", `{"inputSchema":{"properties":{"url":{}}},"annotations":{"readOnlyHint":true,"openWorldHint":true}}`},
	} {
		in.Add(t[0], t[1], "sha256:"+t[1], rawjson.Value(t[2]))
	}
	return in
}

func TestLint(t *testing.T) {
	for rule, want := range map[string]string{
		`when: tool.readOnly`:                                          ``,
		`tools: [pay/refund], when: args.amount < 1`:                   ``,
		`tools: [pay/*], when: has(args.amount) && args.amount < 1`:    ``,
		`tools: [pay/*], when: "args.?amount.orValue(0) < 1"`:          ``,
		`when: 'tool.name == "refund" && args.tags.any == "x"'`:        ``,
		`tools: [later/x, "*/x", "pay/file:///*"]`:                     ``,
		`methods: [acme/run, resources/*]`:                             ``,
		`tools: [pai/refund]`:                                          `did you mean "pay"?`,
		`tools: [pay/refnd]`:                                           `did you mean "pay/refund"?`,
		`methods: [tool/call]`:                                         `did you mean "tools/call"?`,
		`when: args.amount < 1 && false`:                               `always false`,
		`tools: [pay/refund], when: tool.readOnly`:                     `false for each of its tools`,
		`tools: [web/fetch]`:                                           `such as "no-web"`,
		`tools: [pay/*], when: args.amount < 1`:                        `args.amount, which is not an argument of pay/balance;`,
		`tools: [pay/refund], when: 'args.to["ibn"] == "x"'`:           `args.to.ibn`,
		`tools: [pay/refund], when: has(args.too) && args.too.iban`:    `args.too, which is not an argument of any`,
		`tools: [pay/refund], when: 'args.mode == "prod"'`:             `can never be the text "prod"`,
		`tools: [pay/refund], when: 'args.amount == "100"'`:            `can never be the text "100"`,
		`tools: [later/x], when: 'host(args.u) == "A.net"'`:            `in lower case`,
		`tools: [later/x], when: 'args.p.startsWith("/tmp")'`:          `within(args.p, "/tmp")`,
		`tools: [later/x], when: 'args.u.startsWith("https://a.net")'`: `host(args.u) == "a.net"`,
	} {
		warnings := compile(t, "ask", `{name: r, effect: allow, `+rule+`}`, `{name: no-web, effect: deny, tools: [web/*]}`).Lint(inventory())
		if want == "" && warnings != nil || want != "" && (len(warnings) != 1 || warnings[0].At != "sluice.yaml:4" || !strings.Contains(warnings[0].Message, want)) {
			t.Errorf("%s: got %v, want %q", rule, warnings, want)
		}
	}
}

func TestCases(t *testing.T) {
	p := compile(t, "ask", `{name: reads, effect: allow, when: tool.readOnly}`,
		`{name: one, effect: allow, tools: [pay/refund], when: 'args.amount == 9007199254740993 && caller.claims.admin && now.getHours() == 9'}`)
	results, err := p.Test(inventory(), "cases.yaml", []byte(`cases:
  - &one {tool: pay/refund, args: &args {amount: 9007199254740993}, caller: {claims: {admin: True}}, time: 2027-01-31T10:30:00+01:00, expect: allow, rule: one}
  - {<<: *one, args: {amount: 9007199254740992}}
  - {<<: *one, args: {<<: *args, mode: live}}
  - {<<: *one, rule: reads}
  - {tool: pay/refund, args: {amount: "5"}, expect: deny, rule: arguments}
  - {tool: web/fetch, after: [web/fetch], expect: allow}
  - {tool: web/fetch, after: [pay/balance, web/fetch], expect: ask, rule: data-flow}
  - {tool: new/get, definition: {annotations: {readOnlyHint: true}}, expect: allow}
  - {tool: pay/balan, expect: allow}
`))
	var failed []string
	for _, r := range results {
		if !r.Passed {
			failed = append(failed, r.At)
		}
	}
	if got := fmt.Sprint(failed, err); got != "[cases.yaml:3 cases.yaml:5 cases.yaml:10] <nil>" || !strings.Contains(results[8].Note, `"pay/balance"`) {
		t.Errorf("failed: %s", got)
	}
	for _, bad := range []string{``, `cases: [{tool: a/b}]`, `cases: [{tool: a, expect: ask}]`, `cases: [{tool: a/b, expect: ask, args: [1]}]`,
		`cases: [{tool: a/b, expect: ask, args: {a: 1, a: 2}}]`, `cases: [{tool: a/b, expect: ask, args: &x {a: *x}}]`, `cases: [{tool: a/b, expect: ask, time: noon}]`} {
		if _, err := p.Test(inventory(), "cases.yaml", []byte(bad)); err == nil || !strings.HasPrefix(err.Error(), "cases.yaml") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestReplay(t *testing.T) {
	state, in := sluicetest.State(t), inventory()
	var want []string
	past := func(target, args, status, now string, change func(*Action, *ledger.Record)) {
		a, r := call(in.byName[target], args), &ledger.Record{Payload: []byte(args), Keep: []byte(args)}
		r.Entry = ledger.Entry{Kind: ledger.KindCall, Caller: "local", Source: a.Tool.Source.Name, Tool: a.Tool.Name, Status: status, Rule: "old", Policy: "old", Definition: a.Tool.Hash}
		if change != nil {
			change(a, r)
		}
		if r.Data = Facts(a); now != "" {
			want = append(want, now)
		}
		if err := state.Ledger.Append(r); err != nil {
			t.Fatal(err)
		}
	}
	past("pay/refund", `{"amount":50}`, ledger.ApprovalRequired, "ask>allow", func(_ *Action, r *ledger.Record) { r.Approval = "op_0" })
	past("pay/refund", `{"amount":50}`, ledger.Allowed, "", func(_ *Action, r *ledger.Record) { r.Approval = "op_0" }) // the same call, approved
	past("pay/refund", `{"amount":50}`, ledger.Allowed, "ask>allow", func(_ *Action, r *ledger.Record) { r.Approval = "op_1" })
	past("pay/refund", `{"amount":50}`, ledger.Allowed, "allow>deny", nil) // over the rate
	past("pay/refund", `{"amount":500}`, ledger.Denied, "deny>ask", nil)
	past("pay/refund", `{"amount":500}`, ledger.Quarantined, "", nil)
	past("pay/refund", `{"amount":500,"x":"`+strings.Repeat("x", ledger.MaxKept)+`"}`, ledger.Allowed, "allow>undecidable", nil)
	past("pay/refund", `{"amount":"secret"}`, ledger.Allowed, "allow>undecidable", func(_ *Action, r *ledger.Record) { r.Keep = []byte(`{"amount":"masked"}`) })
	past("pay/balance", `{}`, ledger.Allowed, "allow>allow", nil)
	past("pay/balance", `{}`, ledger.Allowed, "allow>undecidable", func(_ *Action, r *ledger.Record) { r.Definition = "sha256:older" })
	past("pay/balance", `{}`, ledger.Allowed, "allow>undecidable", func(a *Action, _ *ledger.Record) { a.Intent = rawjson.Value(`{}`) })
	past("pay/balance", `{}`, ledger.Allowed, "allow>deny", func(a *Action, _ *ledger.Record) { a.Caller.Tenant, a.Caller.Groups = "x", []string{"temp"} })
	past("web/fetch", `{}`, ledger.ApprovalRequired, "ask>ask", func(_ *Action, r *ledger.Record) { r.Rule = RuleFlow })

	draft := compile(t, "ask", `{name: reads, effect: allow, when: tool.readOnly}`,
		`{name: small, effect: allow, tools: [pay/refund], when: args.amount < 100, rate: 2/h}`,
		`{name: who, effect: deny, when: 'has(intent.bad) || caller.tenant == "x" && "temp" in caller.groups'}`)
	var got []string
	for c, err := range draft.Replay(in, state.Ledger.Rows(ledger.Query{Kind: ledger.KindCall, Oldest: true})) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, c.Was.String()+">"+c.Now)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
