package approval

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

// bench is a desk with a clock that tests move.
type bench struct {
	*Desk
	t     *testing.T
	state *home.State
	cfg   config.Approvals
	ahead time.Duration
}

func newBench(t *testing.T) *bench { return benchOn(t, sluicetest.State(t)) }

func benchOn(t *testing.T, state *home.State) *bench {
	b := &bench{Desk: Open(state.Store, state.Ledger, state.Keys), t: t, state: state}
	b.cfg = must(config.Parse("sluice.yaml", nil)).Approvals
	b.now = func() time.Time { return time.Now().Add(b.ahead) }
	return b
}

// another opens the same home as another process would.
func (b *bench) another() *bench { return benchOn(b.t, sluicetest.Reopen(b.t, b.state.Home)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ask(args string, edits ...func(*Ask)) *Ask {
	a := &Ask{
		Action: &policy.Action{
			Caller: &policy.Caller{Name: "agent", Front: "stdio"}, Method: toolsCall, Args: rawjson.Value(args),
			Tool: &policy.Tool{Source: policy.Source{Name: "pay", Target: "pay-server --live"}, Name: "refund", Hash: "sha256:one"},
		},
		Verdict: policy.Verdict{Effect: policy.Ask, Rule: "default"},
		Params:  rawjson.Value(`{"name":"refund","arguments":` + args + `}`),
	}
	for _, edit := range edits {
		edit(a)
	}
	return a
}

var (
	yes   = Decision{Approve: true}
	local = Word{By: "user:ada", Via: "cli"}
)

func unsigned(*Statement) (Word, error) { return local, nil }

func (b *bench) hold(a *Ask) *Request { return must(b.Hold(b.cfg, a)) }

func (b *bench) spend(g *Grant) error {
	return b.ledger.Append(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindCall, Approval: g.ID}, Check: g.Spend})
}

func (b *bench) wantCover(a *Ask, want bool) *Grant {
	b.t.Helper()
	g := must(b.Cover(a))
	if (g != nil) != want {
		b.t.Fatalf("covered = %v, want %v", g != nil, want)
	}
	return g
}

func (b *bench) wantState(id string, want State) {
	b.t.Helper()
	if got := must(b.Status(id)).State; got != want {
		b.t.Fatalf("the request is %s, want %s", got, want)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
}

var otherActions = map[string]func(*Ask){
	"caller":     func(a *Ask) { a.Action.Caller.Name = "other" },
	"definition": func(a *Ask) { a.Action.Tool.Hash = "sha256:two" },
	"target":     func(a *Ask) { a.Action.Tool.Source.Target = "pay-server --test" },
	"source":     func(a *Ask) { a.Action.Tool.Source.Name = "shop" },
	"tool":       func(a *Ask) { a.Action.Tool.Name = "charge" },
	"method":     func(a *Ask) { a.Action.Method = "prompts/get" },
}

func TestApprovalCoversOneExactActionOnce(t *testing.T) {
	b := newBench(t)
	const args = `{"n":9007199254740992,"to":"a"}`
	r := b.hold(ask(args))
	b.wantCover(ask(args), false)
	must(b.Decide(r.ID, yes, local))

	b.wantCover(ask(`{"n":9007199254740993,"to":"a"}`), false)
	b.wantCover(ask(args, func(a *Ask) { a.Detail = rawjson.Value(`1`) }), false)
	for name, edit := range otherActions {
		if must(b.Cover(ask(args, edit))) != nil {
			t.Errorf("the approval covers another %s", name)
		}
	}
	g := b.wantCover(ask(`{ "to": "a", "n": 9007199254740992 }`), true)
	wantErr(t, b.spend(g), nil)
	wantErr(t, b.spend(g), ErrSpent)
	b.wantCover(ask(args), false)
	if spent := must(b.Get(r.ID)); spent.State != Spent || spent.Params != nil {
		t.Fatalf("after spending: %+v", spent)
	}
	if b.hold(ask(args)).ID == r.ID {
		t.Fatal("a repeat joined the spent request")
	}
}

func TestRacingProcessesJoinOneRequestAndSpendItOnce(t *testing.T) {
	b := newBench(t)
	desks := []*bench{b, b, b.another(), b.another()}
	var wg sync.WaitGroup
	for _, d := range desks {
		wg.Go(func() { d.hold(ask(`{}`)) })
	}
	wg.Wait()
	open := must(b.Requests(Filter{}))
	if len(open) != 1 {
		t.Fatalf("%d requests, want 1", len(open))
	}
	must(b.Decide(open[0].ID, yes, local))
	var grants []*Grant
	for _, d := range desks {
		grants = append(grants, d.wantCover(ask(`{}`), true))
	}
	var ran atomic.Int32
	for i, d := range desks {
		wg.Go(func() {
			if err := d.spend(grants[i]); err == nil {
				ran.Add(1)
			} else if !errors.Is(err, ErrSpent) {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); ran.Load() != 1 {
		t.Fatalf("spent %d times", ran.Load())
	}
}

func TestWaitSeesAnAnswerFromAnotherProcess(t *testing.T) {
	b := newBench(t)
	r := b.hold(ask(`{}`))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if got := must(b.Wait(ended, r.ID)); got.State != Pending {
		t.Fatalf("an unanswered wait ended as %s", got.State)
	}
	done := make(chan *Request)
	go func() { done <- must(b.Wait(t.Context(), r.ID)) }()
	must(b.another().Decide(r.ID, Decision{Reason: "too much"}, local))
	if got := <-done; got.State != Denied || got.Denial != "too much" {
		t.Fatalf("got %+v", got)
	}
	if b.hold(ask(`{}`)).State != Pending {
		t.Fatal("a caller that has heard the no cannot ask again")
	}
}

func TestAnUnheardNoGoesToTheNextRepeat(t *testing.T) {
	b := newBench(t)
	r := b.hold(ask(`{}`))
	must(b.Decide(r.ID, Decision{Reason: "not today"}, local))
	_, err := b.Decide(r.ID, yes, local)
	wantErr(t, err, ErrClosed)
	if again := b.hold(ask(`{}`)); again.State != Denied || again.Denial != "not today" {
		t.Fatalf("got %+v", again)
	}
	r = b.hold(ask(`{}`))
	must(b.Decide(r.ID, Decision{Reason: "still no"}, local))
	b.ahead = 2 * time.Hour
	if stale := b.hold(ask(`{}`)); stale.State != Pending {
		t.Fatalf("an old no answered a new call: %+v", stale)
	}
}

func TestANoWithdrawsAnUnspentApproval(t *testing.T) {
	b := newBench(t)
	r := b.hold(ask(`{}`))
	must(b.Decide(r.ID, yes, local))
	g := b.wantCover(ask(`{}`), true)
	must(b.Decide(r.ID, Decision{}, local))
	wantErr(t, b.spend(g), ErrSpent)
}

func TestExpiry(t *testing.T) {
	b := newBench(t)
	waiting, approved := b.hold(ask(`{"n":1}`)), b.hold(ask(`{"n":2}`))
	must(b.Decide(approved.ID, yes, local))
	g := b.wantCover(ask(`{"n":2}`), true)

	b.ahead = time.Hour
	wantErr(t, b.spend(g), ErrSpent)
	b.wantState(approved.ID, Expired)
	b.wantState(waiting.ID, Pending)
	b.ahead += time.Second
	wantErr(t, b.Close(), nil)
	var kept int
	if err := b.store.Row(`SELECT COUNT(*) FROM approval_calls`).Scan(&kept); err != nil || kept != 1 {
		t.Fatalf("%d calls are kept, %v", kept, err)
	}

	b.ahead = 24 * time.Hour
	_, err := b.Decide(waiting.ID, yes, local)
	wantErr(t, err, ErrClosed)
	if b.hold(ask(`{"n":1}`)).ID == waiting.ID {
		t.Fatal("a repeat joined an expired request")
	}

	b.ahead = 9 * 24 * time.Hour
	b.hold(ask(`{}`))
	_, err = b.Get(waiting.ID)
	wantErr(t, err, ErrNotFound)
}

func TestOnlyItsCallerFindsARequest(t *testing.T) {
	b := newBench(t)
	a := ask(`{"z": 1.0, "a":"\u00e9"}`)
	r := b.hold(a)
	if got := must(b.another().Find("agent", r.ID)); !bytes.Equal(got.Params, a.Params) {
		t.Fatalf("params came back as %s", got.Params)
	}
	_, err := b.Find("other", r.ID)
	wantErr(t, err, ErrNotFound)
}

func TestANamedRequestIsNeverReopened(t *testing.T) {
	b := newBench(t)
	named := func(id string) func(*Ask) { return func(a *Ask) { a.ID = id } }
	b.hold(ask(`{}`, named("one")))
	b.hold(ask(`{}`, named("two")))
	must(b.Decide("one", yes, local))
	b.wantCover(ask(`{}`, named("two")), false)
	b.wantCover(ask(`{}`), false)
	wantErr(t, b.spend(b.wantCover(ask(`{}`, named("one")), true)), nil)
	if got := b.hold(ask(`{}`, named("one"))); got.State != Spent {
		t.Fatalf("it is %s again", got.State)
	}
	if _, err := b.Hold(b.cfg, ask(`{"n":1}`, named("two"))); err == nil {
		t.Fatal("one id names two actions")
	}
}

func TestArgumentsStayOutOfTheStoreAndSecretsOutOfSight(t *testing.T) {
	b := benchOn(t, sluicetest.Reopen(t, home.At(t.TempDir()))) // SQLite, whose files can be searched
	a := ask(`{"value":"hunter2-secret","note":"plain-words"}`)
	a.Shown = rawjson.Value(`{"value":"***","note":"plain-words"}`)
	r := must(b.Get(b.hold(a).ID))
	if view := r.Text() + string(rawjson.From(r)) + string(r.Form()); strings.Contains(view, "hunter2") || !strings.Contains(view, "plain-words") {
		t.Fatalf("shown as %s", view)
	}
	must(b.Decide(r.ID, yes, local))
	files := must(filepath.Glob(b.state.Home.Store() + "*"))
	if len(files) == 0 {
		t.Fatal("no store file")
	}
	for _, file := range files {
		for _, text := range []string{"hunter2", "plain-words", a.Action.Digest(nil)} {
			if bytes.Contains(must(os.ReadFile(file)), []byte(text)) {
				t.Errorf("%s holds %q", file, text)
			}
		}
	}
}

func TestARowMovedToAnotherActionCoversNothing(t *testing.T) {
	b := newBench(t)
	small := b.hold(ask(`{"n":1}`))
	must(b.Decide(small.ID, yes, local))
	large := ask(`{"n":1000}`)
	wantErr(t, b.store.Write(func(tx *store.Tx) error {
		return tx.Exec(`UPDATE approval_requests SET lookup = $1`, b.lookup(large, large.Action.Digest(nil)))
	}), nil)
	b.wantCover(large, false)
}
