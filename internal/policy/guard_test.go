package policy

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

// process is one Sluice, with its own connection to a shared store.
type process struct {
	*home.State
	guard  *Guard
	policy *Policy
}

func twoProcesses(t *testing.T, p *Policy) (a, b process) {
	first := sluicetest.State(t)
	second := sluicetest.Reopen(t, first.Home)
	return process{first, OpenGuard(first.Store), p}, process{second, OpenGuard(second.Store), p}
}

func (p process) record(a *Action, v Verdict) error {
	return p.Ledger.Append(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindCall}, Check: p.guard.Check(a, v)})
}

func (p process) admit(a *Action) (Verdict, error) {
	v, err := p.guard.Flow(a, p.policy.Decide(a))
	if err == nil && v.Effect == Allow {
		err = p.record(a, v)
	}
	return v, err
}

func (p process) expect(t *testing.T, a *Action, rule string) Verdict {
	t.Helper()
	v, err := p.admit(a)
	if err != nil || v.Rule != rule {
		t.Fatalf("%s at %s: got %+v and %v, want rule %s", a.Tool, a.Time, v, err, rule)
	}
	return v
}

func callAt(t *Tool, at time.Time) *Action {
	a := call(t, `{}`)
	a.Time = at
	return a
}

var (
	notes = tool("files/read", config.Private)
	fetch = tool("web/fetch", config.Untrusted, config.Outbound)
	send  = tool("mail/send", config.Outbound)
)

func TestFlow(t *testing.T) {
	a, b := twoProcesses(t, compile(t, "allow"))
	now := time.Now()
	for range 3 {
		a.expect(t, callAt(fetch, now), RuleDefault)
	}
	b.expect(t, callAt(notes, now), RuleDefault)
	v := a.expect(t, callAt(send, now), RuleFlow)
	if v.Effect != Ask || !v.Firm || !strings.Contains(v.Reason, `"files"`) || !strings.Contains(v.Reason, `"web"`) {
		t.Errorf("%+v", v)
	}
	if err := a.record(callAt(send, now), v); err != nil {
		t.Errorf("a held call cannot run once approved: %v", err)
	}
	a.expect(t, callAt(notes, now), RuleDefault)
	other := callAt(send, now)
	other.Caller = &Caller{Name: "other"}
	a.expect(t, other, RuleDefault)

	opening := Opening{"local", "mail"}
	refuse := func(*store.Tx) (rawjson.Value, error) { return nil, errors.New("unsigned") }
	if _, err := opening.Open(b.Ledger, "me", refuse); err == nil {
		t.Fatal("opened without authority")
	}
	a.expect(t, callAt(send, now), RuleFlow)
	if _, err := opening.Open(b.Ledger, "me", func(*store.Tx) (rawjson.Value, error) { return nil, nil }); err != nil {
		t.Fatal(err)
	}
	a.expect(t, callAt(send, now), RuleDefault)
	a.expect(t, callAt(fetch, now), RuleFlow)
	if states, err := a.guard.States(); err != nil || len(states) != 3 {
		t.Errorf("states: %v, %v", states, err)
	}
	if err := opening.Close(b.Ledger, "me"); err != nil {
		t.Fatal(err)
	}
	a.expect(t, callAt(send, now.Add(FlowWindow)), RuleFlow)
	a.expect(t, callAt(send, now.Add(FlowWindow+markSlack)), RuleDefault)
}

func TestFlowSlidesAndRarelyWrites(t *testing.T) {
	a, _ := twoProcesses(t, compile(t, "allow"))
	epoch := a.Store.Epoch()
	_ = a.Store.Write(func(tx *store.Tx) error {
		return errors.Join(a.guard.Check(callAt(notes, noon), Verdict{})(tx), errors.New("the commit fails"))
	})
	if a.guard.Check(callAt(notes, noon), Verdict{}) == nil {
		t.Fatal("a mark that was never committed counts as written")
	}
	a.expect(t, callAt(notes, noon), RuleDefault)
	if a.guard.Check(callAt(notes, noon.Add(markSlack)), Verdict{}) != nil {
		t.Error("a fresh mark is written again")
	}
	a.expect(t, callAt(notes, noon.Add(50*time.Minute)), RuleDefault)
	a.expect(t, callAt(fetch, noon.Add(100*time.Minute)), RuleDefault)
	a.expect(t, callAt(fetch, noon.Add(101*time.Minute)), RuleFlow)
	if a.Store.Epoch() != epoch {
		t.Error("a mark advanced the epoch")
	}
}

func TestReadBetweenDecisionAndRecord(t *testing.T) {
	a, b := twoProcesses(t, compile(t, "allow"))
	out := callAt(send, noon)
	v := a.expect(t, out, RuleDefault)
	b.expect(t, callAt(fetch, noon), RuleDefault)
	b.expect(t, callAt(notes, noon), RuleDefault)
	if err := a.record(out, v); !errors.Is(err, ledger.ErrStale) {
		t.Fatalf("got %v, want ErrStale", err)
	}
	a.expect(t, out, RuleFlow)
}

func TestRate(t *testing.T) {
	a, b := twoProcesses(t, compile(t, "deny", `{name: all, effect: allow}`, `{name: few, effect: allow, when: args.n > 0, rate: 5/m}`))
	passed := func(after time.Duration, caller, args string, tries int) int32 {
		var n atomic.Int32
		var racing sync.WaitGroup
		for i := range tries {
			racing.Go(func() {
				action := call(tool("s/t"), args)
				action.Time, action.Caller.Name = noon.Add(after), caller
				_, err := []process{a, b}[i%2].admit(action)
				if _, limited := errors.AsType[*RateError](err); err == nil {
					n.Add(1)
				} else if !limited {
					t.Error(err)
				}
			})
		}
		racing.Wait()
		return n.Load()
	}
	got := fmt.Sprint(
		passed(0, "a", `{"n":1}`, 2), passed(30*time.Second, "a", `{"n":1}`, 9),
		passed(30*time.Second, "a", `{"n":0}`, 7), passed(30*time.Second, "a", `{}`, 1), passed(30*time.Second, "b", `{"n":1}`, 9),
		passed(time.Minute, "a", `{"n":1}`, 9), passed(time.Hour, "a", `{"n":1}`, 9))
	if want := "2 3 7 0 5 2 5"; got != want {
		t.Errorf("passed %s, want %s", got, want)
	}
}

func TestLabels(t *testing.T) {
	open := rawjson.Value(`{"annotations":{"openWorldHint":true}}`)
	for _, c := range []struct {
		server     string
		definition rawjson.Value
		want       string
	}{
		{`{command: x}`, nil, "[private]"},
		{`{url: "http://localhost:1/mcp"}`, nil, "[private]"},
		{`{url: "https://a.example/${secret:v/k}"}`, nil, "[]"},
		{`{command: x}`, open, "[outbound untrusted]"},
		{`{command: x, labels: [private]}`, open, "[outbound private untrusted]"},
		{`{command: x, labels: [outbound]}`, nil, "[outbound]"},
		{`{command: x, labels: []}`, open, "[]"},
		{`{command: x, labels: [private], tool_labels: {"g*": [untrusted], "*t": [outbound]}}`, nil, "[outbound untrusted]"},
		{`{command: x, tool_labels: {"*": [untrusted], get: []}}`, open, "[]"},
	} {
		cfg, err := config.Parse("sluice.yaml", []byte("servers: {s: "+c.server+"}"))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(Labels(cfg.Servers["s"], "get", c.definition)); got != c.want {
			t.Errorf("%s with %s: got %s, want %s", c.server, c.definition, got, c.want)
		}
	}
}
