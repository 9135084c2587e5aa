package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/seed"
)

func TestMain(m *testing.M) { seed.Main(m) }

type failer interface {
	Helper()
	Fatal(...any)
}

// load compiles a policy section, whose first rule is on line 4.
func load(fallback string, rules ...string) (*Policy, error) {
	text := "policy:\n  default: " + fallback + "\n" + strings.Join(append([]string{"  rules:"}, rules...), "\n    - ")
	cfg, err := config.Parse("sluice.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	return Compile(cfg.Policy)
}

func compile(t failer, fallback string, rules ...string) *Policy {
	t.Helper()
	p, err := load(fallback, rules...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func tool(target string, labels ...config.Label) *Tool {
	source, name, _ := strings.Cut(target, "/")
	return &Tool{Source: Source{Name: source}, Name: name, ReadOnly: strings.HasPrefix(name, "read"), Labels: labels}
}

func withSchema(schema string) *Tool {
	t := tool("s/t")
	t.Definition = rawjson.Set(nil, rawjson.Value(schema), "inputSchema")
	return t
}

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC) // a Monday

func call(t *Tool, args string) *Action {
	return &Action{Caller: &Caller{Name: "local", Front: "stdio"}, Method: callMethod, Tool: t, Args: rawjson.Value(args), Time: noon}
}

func expect(t *testing.T, v Verdict, effect Effect, rule string) {
	t.Helper()
	if v.Effect != effect || v.Rule != rule {
		t.Errorf("got %s by %q (%s), want %s by %q", v.Effect, v.Rule, v.Reason, effect, rule)
	}
}

func TestDefaultPolicy(t *testing.T) {
	p, err := Compile(config.DefaultPolicy())
	if err != nil {
		t.Fatal(err)
	}
	expect(t, p.Decide(call(tool("files/read"), `{}`)), Allow, "reads")
	expect(t, p.Decide(call(tool("files/write"), `{}`)), Ask, RuleDefault)
	if written := compile(t, "ask", `{name: reads, effect: allow, when: tool.readOnly} # a comment`); written.Version() != p.Version() {
		t.Error("the default policy has another version when it is spelled out")
	}
	if other := compile(t, "deny", `{name: reads, effect: allow, when: tool.readOnly}`); other.Version() == p.Version() {
		t.Error("two policies share a version")
	}
}

func TestConditions(t *testing.T) {
	const yes, no, fails = Matched, Unmatched, Failed
	for _, c := range []struct {
		when, args string
		want       Outcome
	}{
		{`args.n < 100`, `{"n":50}`, yes},
		{`args.n < 100`, `{"n":99.99}`, yes},
		{`args.n < 100`, `{"n":1e2}`, no},
		{`args.n < 99.5`, `{"n":99}`, yes},
		{`100 > args.n`, `{"n":0.30000000000000004}`, yes},
		{`args.n < 100`, `{"n":18446744073709551615}`, no},
		{`args.n < 100`, `{"n":1e30}`, no},
		{`args.n <= 100`, `{"n":100.00000000000000000001}`, fails},
		{`args.n >= 0`, `{"n":-1e-400}`, fails},
		{`args.n < 100`, `{"n":1e999999}`, fails},
		{`args.n < 100`, `{"n":"50"}`, fails},
		{`args.n < 100`, `{"n":null}`, fails},
		{`args.n < 100`, `{}`, fails},
		{`args.n == 9007199254740993`, `{"n":9007199254740993}`, yes},
		{`args.n == 9007199254740993`, `{"n":9007199254740993.0}`, yes},
		{`args.n == 9007199254740993`, `{"n":9007199254740992}`, no},
		{`args.n * args.price < 100`, `{"n":3,"price":33.25}`, yes},
		{`args.n * args.price < 100`, `{"n":3,"price":33.5}`, no},
		{`args.n + 1 == 9007199254740994`, `{"n":9007199254740993}`, yes},
		{`args.n / 2 <= 2`, `{"n":5.0}`, no},
		{`args.n + 0.5 > 0`, `{"n":9007199254740993}`, fails},
		{`size(args.l.map(x, x + 1).filter(x, x > 2) + [1]) == 2 && "a" + "b" == "ab" && now - duration("1h") < now`, `{"l":[1,2.5]}`, yes},
		{`args.a.b[1].c == "é"`, `{"a":{"b":[1,{"\u0063":"\u00e9"}]}}`, yes},
		{`args.to.all(x, x.endsWith("@a.example"))`, `{"to":["x@a.example","y@b.example"]}`, no},
		{`args.all(k, k in ["a", "b"]) && size(args) == 2`, `{"a":1,"b":2}`, yes},
		{`args.a == {"b": 1} && {"b": 1} == args.a`, `{"a":{"b":1.0}}`, yes},
		{`has(args.force) && args.force`, `{}`, no},
		{`args.?force.orValue(true)`, `{}`, yes},
		{`args.force`, `{"force":"yes"}`, fails},
		{`now.getHours("Asia/Tokyo") == 21 && now.getDayOfWeek() == 1`, `{}`, yes},
		{`caller.name == "local" && source.name == "s" && tool.destructive && !tool.signed`, `{}`, yes},
		{`has(intent.goal) || has(caller.claims.sub) || "x" in caller.groups`, `{}`, no},
		{`glob(host(args.url), "*.example.com")`, `{"url":"https://API.example.com./x"}`, yes},
	} {
		p := compile(t, "deny", fmt.Sprintf(`{name: r, effect: allow, when: %q}`, c.when))
		e := p.Explain(call(tool("s/t"), c.args))
		if e.Rules[0].Result != c.want || (e.Effect == Allow) != (c.want == yes) {
			t.Errorf("%s on %s: %s and %+v, want %s", c.when, c.args, e.Effect, e.Rules[0], c.want)
		}
	}
}

func TestFailureCountsAgainstTheCall(t *testing.T) {
	for effect, want := range map[string]Effect{"deny": Deny, "ask": Ask} {
		for _, when := range []string{`int(args.n) > 1`, `timestamp(args.n) > now`, `args[args.n]`, `within(args.n, "/")`} {
			p := compile(t, "allow", `{name: all, effect: allow}`, fmt.Sprintf(`{name: r, effect: %s, when: %q}`, effect, when))
			v := p.Decide(call(tool("s/t"), `{"n":"hunter2"}`))
			if expect(t, v, want, "r"); strings.Contains(v.Reason, "hunter2") {
				t.Errorf("the reason quotes an argument: %s", v.Reason)
			}
		}
	}
}

func TestLoopsAreCutShort(t *testing.T) {
	p := compile(t, "allow", `{name: r, effect: deny, when: "args.l.exists(a, args.l.exists(b, args.l.exists(c, a + b + c < 0)))"}`)
	v := p.Decide(call(tool("s/t"), `{"l":[`+strings.Repeat("1,", 5000)+`1]}`))
	if expect(t, v, Deny, "r"); !strings.Contains(v.Reason, "too long") {
		t.Error(v.Reason)
	}
}

func TestCaseTwinOfWhatARuleReads(t *testing.T) {
	p := compile(t, "allow", `{name: r, effect: deny, when: "has(args.o.kill) && args.o.kill"}`, `{name: k, effect: ask, when: 'args.m == "x"'}`)
	for _, args := range []string{`{"m":"","o":{"Kill":true}}`, `{"m":"","o":{"kill":false,"\u212aill":true}}`, `{"m":"","M":"x","o":{}}`} {
		expect(t, p.Decide(call(tool("s/t"), args)), Deny, RuleArguments)
	}
	expect(t, p.Decide(call(tool("s/t"), `{"m":"","o":{"http_proxy":"","HTTP_PROXY":""}}`)), Allow, RuleDefault)
	own := withSchema(`{"properties":{"m":{},"M":{}}}`)
	expect(t, p.Decide(call(own, `{"m":"","M":"x","o":{}}`)), Allow, RuleDefault)
}

func TestABrokenSchemaRefusesOnlyCaseTwins(t *testing.T) {
	broken := withSchema(`{"properties":{"v":{"type":"str"}}}`)
	if plain, twin := broken.CheckArgs([]byte(`{"v":1}`)), broken.CheckArgs([]byte(`{"V":null}`)); plain != nil || twin == nil {
		t.Errorf("got %v and %v", plain, twin)
	}
}

func TestBadRules(t *testing.T) {
	for rule, want := range map[string]string{
		`{name: b, effect: allow, when: arg.amount < 1}`:                 `did you mean "args"?`,
		`{name: b, effect: allow, when: tool.readonly}`:                  `did you mean "tool.readOnly"?`,
		`{name: b, effect: allow, when: readOnly}`:                       `unknown name "readOnly"`,
		`{name: b, effect: allow, when: args.a.startswith("")}`:          `startswith`,
		`{name: b, effect: allow, when: tool.name}`:                      `true or false`,
		`{name: b, effect: allow, when: tool.name < 1}`:                  `no matching overload`,
		`{name: b, effect: allow, when: args.a = 1}`:                     `Syntax error`,
		`{name: b, effect: allow, when: args.a.matches("(")}`:            `matches`,
		`{name: b, effect: allow, when: !tool.readOnly }`:                `in quotes`,
		`{name: b, effect: deny, when: now.getHours("Europe/Olso") > 1}`: `time zone`,
		`{name: b, effect: deny, when: 'within(args.p, "src")'}`:         `"src"`,
		`{name: b, effect: allow, when: }`:                               `when is empty`,
		`{name: b, effect: allow, tools: }`:                              `tools is empty`,
		`{name: b, effect: deny, tools: [write_file]}`:                   `"*/write_file"`,
		`{name: b, effect: alow}`:                                        `did you mean "allow"?`,
		`{name: a, effect: deny}`:                                        `line 4`,
		`{name: default, effect: deny}`:                                  `choose another`,
		`{effect: deny}`:                                                 `needs a name`,
		`{name: b, effect: allow, rate: 10}`:                             `such as 10/m`,
		`{name: b, effect: allow, rate: 0/m}`:                            `such as 10/m`,
		`{name: b, effect: allow, approvers: [x]}`:                       `effect: ask`,
		`{name: b, effect: ask, approvers: [x, x], quorum: 2}`:           `quorum`,
	} {
		_, err := load("ask", `{name: a, effect: allow}`, rule)
		if err == nil || !strings.HasPrefix(err.Error(), "sluice.yaml:5: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 5 and %s", rule, err, want)
		}
	}
}

func TestOtherMethods(t *testing.T) {
	decide := func(p *Policy, method string) Verdict {
		a := call(tool("s/x"), `{}`)
		a.Method = method
		return p.Decide(a)
	}
	for _, method := range []string{"resources/read", "prompts/get", "completion/complete", "resources/subscribe", "resources/unsubscribe", "tasks/get", "sampling/createMessage"} {
		expect(t, decide(compile(t, "ask"), method), Allow, RuleDefault)
		expect(t, decide(compile(t, "deny"), method), Deny, RuleDefault)
		expect(t, decide(compile(t, "ask", `{name: r, effect: ask, tools: [s/*]}`), method), Ask, "r")
	}
	reads := compile(t, "deny", `{name: reads, effect: allow, when: tool.readOnly}`)
	expect(t, decide(reads, "resources/read"), Allow, "reads")
	expect(t, decide(reads, "sampling/createMessage"), Deny, RuleDefault)

	expect(t, decide(compile(t, "allow", `{name: all, effect: allow}`), "acme/run"), Deny, RuleDefault)
	named := `{name: named, effect: allow, methods: [acme/run]}`
	expect(t, decide(compile(t, "deny", named), "acme/run"), Allow, "named")
	expect(t, decide(compile(t, "deny", named), callMethod), Deny, RuleDefault)
	expect(t, decide(compile(t, "deny", named, `{name: no, effect: deny, tools: [s/*]}`), "acme/run"), Deny, "no")
}

func TestConsent(t *testing.T) {
	wide, named := `{name: wide, effect: allow, tools: [s/*]}`, `{name: named, effect: allow, tools: [s/t], when: args.ok}`
	for _, c := range []struct {
		consent Consent
		p       *Policy
		effect  Effect
		rule    string
	}{
		{Unasked, compile(t, "ask"), Allow, RuleDefault},
		{Unasked, compile(t, "deny"), Deny, RuleDefault},
		{AskUnlessNamed, compile(t, "allow", wide), Ask, RuleConsent},
		{AskUnlessNamed, compile(t, "ask", wide, named), Allow, "wide"},
		{AskAlways, compile(t, "ask", named), Ask, RuleConsent},
		{AskAlways, compile(t, "deny"), Deny, RuleDefault},
	} {
		a := call(tool("s/t"), `{"ok":true}`)
		a.Consent = c.consent
		v := c.p.Decide(a)
		if expect(t, v, c.effect, c.rule); v.Firm != (c.consent == AskAlways && c.effect == Ask) {
			t.Errorf("consent %d: firm is %t", c.consent, v.Firm)
		}
	}
}

func TestApproversOfSeveralRules(t *testing.T) {
	pair := `{name: pair, effect: ask, approvers: [a, b, c], quorum: 2}`
	v := compile(t, "ask", `{name: plain, effect: ask}`, pair, `{name: few, effect: ask, approvers: [b, c, d], not_own: true}`).Decide(call(tool("s/t"), `{}`))
	if fmt.Sprint(v.Effect, v.Approvers, v.Quorum, v.NotOwn, v.Firm) != "ask [b c] 2 true true" {
		t.Errorf("%+v", v)
	}
	expect(t, compile(t, "ask", pair, `{name: one, effect: ask, approvers: [c]}`).Decide(call(tool("s/t"), `{}`)), Deny, "pair")
}

func TestListing(t *testing.T) {
	p := compile(t, "deny",
		`{name: small, effect: allow, tools: [s/pay, s/send], when: args.amount < 100}`,
		`{name: ops, effect: ask, tools: [s/deploy], when: 'caller.name == "ops" && args.env != "prod"'}`,
		`{name: night, effect: deny, when: now.getHours() < 6}`,
		`{name: guest, effect: deny, when: 'caller.name == "guest" || args.x'}`)
	for _, c := range []struct {
		caller         string
		tool           *Tool
		listed, mayAsk bool
	}{
		{"local", tool("s/pay"), true, false},
		{"local", tool("s/send", config.Outbound), true, true},
		{"local", tool("s/other"), false, false},
		{"local", tool("s/deploy"), false, false},
		{"ops", tool("s/deploy"), true, true},
		{"guest", tool("s/pay"), false, false},
	} {
		if listed, mayAsk := p.Listing(&Caller{Name: c.caller}, c.tool); listed != c.listed || mayAsk != c.mayAsk {
			t.Errorf("%s, %s: listed %t, may ask %t", c.caller, c.tool, listed, mayAsk)
		}
	}
}

func TestDigest(t *testing.T) {
	base := func() *Action { return call(tool("s/t"), `{"n":9007199254740992,"s":"x"}`) }
	same := call(tool("s/t"), `{"s":"\u0078", "n":9007199254740992.0}`)
	if same.Intent, same.Time = rawjson.Quote("reworded"), time.Now(); same.Digest(nil) != base().Digest(nil) {
		t.Error("the same action has two digests")
	}
	seen := map[string]bool{base().Digest(nil): true, base().Digest(rawjson.Quote("detail")): true}
	changes := []func(*Action){
		func(a *Action) { a.Args = rawjson.Value(`{"n":9007199254740993,"s":"x"}`) },
		func(a *Action) { a.Caller.Name = "x" },
		func(a *Action) { a.Caller.Tenant = "x" },
		func(a *Action) { a.Method = "x" },
		func(a *Action) { a.Tool.Name = "x" },
		func(a *Action) { a.Tool.Hash = "x" },
		func(a *Action) { a.Tool.Source.Name = "x" },
		func(a *Action) { a.Tool.Source.Target = "x" },
	}
	for _, change := range changes {
		a := base()
		change(a)
		seen[a.Digest(nil)] = true
	}
	if len(seen) != len(changes)+2 {
		t.Error("two actions share a digest")
	}
}

// Folding and indexing must come to what evaluating every rule would, and a
// tool that some call passes must be listed.
func TestShortcutsChangeNoDecision(t *testing.T) {
	terms := rapid.SampledFrom([]string{
		`tool.readOnly`, `!tool.readOnly`, `tool.name == "write"`, `caller.name == "a"`, `caller.name in ["a", "b"]`,
		`args.s == "x"`, `args.s in ["y", "y"]`, `args.o["s"] == "x"`, `args.n < 5`, `has(args.n)`, `now.getHours() > 6`,
		`args.n >= 9`, `args.n == 1.0`, `args.n > 1`, `args.n == "x"`, `args.s in []`, `args.s in args.o`, `args.n in [1, "x"]`,
		`!(args.s == "x")`, `args.?n.orValue(0) == 1`, `["x"].exists(v, v == args.s)`, `(tool.readOnly ? args.n > 1 : false)`,
		`args.s.startsWith("x")`, `args.o.s.endsWith("y")`, `args.n.contains("x")`, `glob(caller.name, "a*")`, `glob("x", args.s)`, `"xy".contains(args.s)`,
	})
	effects := rapid.SampledFrom([]string{"allow", "allow", "ask", "deny"})
	rapid.Check(t, func(t *rapid.T) {
		var rules []string
		for i := range rapid.IntRange(1, 5).Draw(t, "rules") {
			when := []string{terms.Draw(t, "term")}
			for _, join := range rapid.SliceOfN(rapid.SampledFrom([]string{" && ", " && ", " || "}), 0, 2).Draw(t, "joins") {
				when = append(when, join, terms.Draw(t, "term"))
			}
			rules = append(rules, fmt.Sprintf(`{name: r%d, effect: %s, when: %q}`, i, effects.Draw(t, "effect"), strings.Join(when, "")))
		}
		fallback := effects.Draw(t, "default")
		p := compile(t, fallback, rules...)
		for _, target := range []*Tool{tool("s/read"), tool("s/write")} {
			for _, args := range []string{`{}`, `{"s":"x","n":1}`, `{"s":"y","n":9,"o":{"s":"x"}}`, `{"s":1,"n":"x","o":[]}`} {
				a := call(target, args)
				a.Caller.Name = rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "caller")
				e := p.Explain(a)
				var want Effect
				for _, step := range e.Rules {
					if step.Result == Matched || step.Result == Failed && step.Effect != Allow {
						want = max(want, step.Effect)
					}
				}
				if want == 0 {
					want = p.fallback
				}
				listed, mayAsk := p.Listing(a.Caller, target)
				if e.Effect != want || want != Deny && !listed || want == Ask && !mayAsk {
					t.Fatalf("%s on %s: want %s, got %+v, listed %t, may ask %t", target, args, want, e, listed, mayAsk)
				}
			}
		}
	})
}
