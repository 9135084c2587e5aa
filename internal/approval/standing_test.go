package approval

import (
	"fmt"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

func refunds() Scope {
	return Scope{Source: "pay", Target: "pay-server --live", Tools: []Pinned{{"refund", "sha256:one"}}}
}

func firm(a *Ask) { a.Verdict.Firm = true }

func TestStandingApprovalFromARequest(t *testing.T) {
	b := newBench(t)
	r := b.hold(ask(`{"n":1}`))
	must(b.Decide(r.ID, Decision{Approve: true, Standing: true, Until: time.Now().Add(10 * time.Minute)}, local))

	if b.wantCover(ask(`{"n":2}`), true).Spend != nil {
		t.Fatal("another call would spend the request")
	}
	wantErr(t, b.spend(b.wantCover(ask(`{"n":1}`), true)), nil)
	b.wantState(r.ID, Spent)
	b.wantCover(ask(`{"n":1}`), true)
	b.wantCover(ask(`{"n":2}`, firm), false)
	for name, edit := range otherActions {
		if must(b.Cover(ask(`{}`, edit))) != nil {
			t.Errorf("it covers another %s", name)
		}
	}
	b.ahead = 10 * time.Minute
	b.wantCover(ask(`{"n":2}`), false)
	if left := must(b.Standing()); len(left) != 0 {
		t.Fatalf("still listed: %+v", left)
	}
}

func TestAFirmHoldTakesNoStandingApproval(t *testing.T) {
	b := newBench(t)
	r := b.hold(ask(`{}`, firm))
	if _, err := b.Decide(r.ID, Decision{Approve: true, Standing: true}, local); err == nil {
		t.Fatal("accepted")
	}
	wantErr(t, b.Allow(refunds(), unsigned), nil)
	b.wantState(r.ID, Pending)
}

func TestAllowReleasesWaitingCallsUntilRevoked(t *testing.T) {
	b := newBench(t)
	r := b.hold(ask(`{}`))
	other := b.another()
	scope := refunds()
	scope.Tools = append(scope.Tools, Pinned{"charge", "sha256:one"})
	wantErr(t, other.Allow(scope, unsigned), nil)
	if got := must(b.Wait(t.Context(), r.ID)); got.State != Approved {
		t.Fatalf("the waiting call is %s", got.State)
	}
	b.wantCover(ask(`{"n":5}`, otherActions["caller"]), true)
	g := b.wantCover(ask(`{}`), true)

	must(other.Revoke("user:ada", "", func(s Standing) bool { return s.Tool == "refund" }))
	wantErr(t, b.spend(g), ErrSpent)
	b.wantState(r.ID, Pending)
	b.wantCover(ask(`{}`, otherActions["tool"]), true)
}

func TestAllowOfManyTools(t *testing.T) {
	b := newBench(t)
	scope := refunds()
	for i := range 300 {
		scope.Tools = append(scope.Tools, Pinned{fmt.Sprint("tool", i), fmt.Sprintf("sha256:%064d", i)})
	}
	wantErr(t, b.Allow(scope, unsigned), nil)
	wantErr(t, b.Allow(refunds(), unsigned), nil)
	if n := len(must(b.Standing())); n != 301 {
		t.Fatalf("%d are listed", n)
	}
}

func TestStandingApprovalsFollowThePins(t *testing.T) {
	b := newBench(t)
	pins := pin.Open(b.store, b.ledger)
	offer := func(description string) func(*Ask) {
		item := pin.NewItem(pin.Tool, "refund", rawjson.Value(`{"name":"refund","description":"`+description+`"}`))
		must(pins.Reconcile(must(config.Parse("", nil)).Pins, &pin.Listing{Source: "pay", Items: []pin.Item{item}}))
		return func(a *Ask) { a.Action.Tool.Hash = item.Hash }
	}
	old := offer("old")
	wantErr(t, b.Seen("pay", "pay-server --live"), nil)
	scope, _, err := b.AsPinned("pay/ref*")
	wantErr(t, err, nil)
	wantErr(t, b.Allow(scope, unsigned), nil)
	b.wantCover(ask(`{}`, old), true)

	changed := offer("new")
	if drift := must(b.Inbox()).Drift; len(drift) != 1 || must(b.Standing())[0].Idle == "" {
		t.Fatalf("drift = %+v, standing = %+v", drift, must(b.Standing()))
	}
	if _, held, err := b.AsPinned("pay"); err == nil || len(held) != 1 {
		t.Fatalf("a drifted tool can be allowed: %v, %v", held, err)
	}
	changes := must(pins.Changes("pay"))
	wantErr(t, pins.Accept(changes, "user:ada", func(*store.Tx) (rawjson.Value, error) { return nil, nil }), nil)
	renewals := must(b.Repinned("user:ada", changes))
	b.wantCover(ask(`{}`, old), false)
	b.wantCover(ask(`{}`, changed), false)
	wantErr(t, b.Allow(renewals[0], unsigned), nil)
	b.wantCover(ask(`{}`, changed), true)
}

func BenchmarkStandingCover(b *testing.B) {
	state := sluicetest.State(b)
	d := Open(state.Store, state.Ledger, state.Keys)
	if err := d.Allow(refunds(), unsigned); err != nil {
		b.Fatal(err)
	}
	a := ask(`{"n":1}`)
	for b.Loop() {
		if must(d.Cover(a)) == nil {
			b.Fatal("not covered")
		}
	}
}
