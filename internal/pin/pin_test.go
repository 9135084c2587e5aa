package pin

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/seed"
	"sluice/internal/store"
)

// process is one Sluice process's view of a home.
type process struct {
	*testing.T
	*Pins
	home home.Home
	cfg  config.Pins
}

func start(t *testing.T) *process { return (&process{T: t, home: sluicetest.NewHome(t)}).another() }

func (p *process) another() *process {
	state := sluicetest.Reopen(p.T, p.home)
	return &process{p.T, Open(state.Store, state.Ledger), p.home, p.cfg}
}

func tool(name, description string) Item {
	return NewItem(Tool, name, rawjson.From(map[string]string{"name": name, "description": description}))
}

func listing(profile string, items ...Item) *Listing {
	return &Listing{Source: "s", Profile: profile, Items: items}
}

func (p *process) expect(l *Listing, want ...State) []Status {
	p.Helper()
	statuses, err := p.Reconcile(p.cfg, l)
	if err != nil {
		p.Fatal(err)
	}
	var got []State
	for _, s := range statuses {
		got = append(got, s.State)
		if (s.State == Pinned) != (s.Definition != nil) {
			p.Fatalf("a %s item has the definition %q", s.State, s.Definition)
		}
	}
	if !slices.Equal(got, want) {
		p.Fatalf("states are %v, want %v", got, want)
	}
	return statuses
}

func (p *process) changes(selector string) []Change {
	p.Helper()
	changes, err := p.Changes(selector)
	if err != nil {
		p.Fatal(err)
	}
	return changes
}

func anyone(*store.Tx) (rawjson.Value, error) { return nil, nil }

func (p *process) accept(selector string) {
	p.Helper()
	if err := p.Accept(p.changes(selector), "user:test", anyone); err != nil {
		p.Fatal(err)
	}
}

// history returns the pin entries as "name status rule".
func (p *process) history() []string {
	p.Helper()
	entries, err := store.All(p.store, func(row store.Row) (e []byte, err error) { return e, row.Scan(&e) },
		`SELECT entry FROM ledger ORDER BY seq`)
	if err != nil {
		p.Fatal(err)
	}
	var lines []string
	for _, e := range entries {
		if text := func(name string) string { return rawjson.Text(rawjson.Get(e, name)) }; text("kind") == string(ledger.KindPin) {
			lines = append(lines, strings.TrimSpace(text("tool")+" "+text("status")+" "+text("rule")))
		}
	}
	return lines
}

func (p *process) expectHistory(want ...string) {
	p.Helper()
	if got := p.history(); !slices.Equal(got, want) {
		p.Fatalf("the ledger holds %q, want %q", got, want)
	}
}

func TestMain(m *testing.M) { seed.Main(m) }

func TestHashIgnoresOnlySpelling(t *testing.T) {
	hash := func(members string) string { return NewItem(Tool, "a", []byte(`{"name":"a"`+members+`}`)).Hash }
	for _, same := range []string{
		`,"annotations":{}`, `,"annotations":null`, `,"_meta":{ }`, `,"execution":{"taskSupport":"forbidden"}`,
		`,"annotations":{"openWorldHint":true, "readOnlyHint":false,"idempotentHint":null,"destructiveHint":true}`,
	} {
		if hash(same) != hash("") {
			t.Errorf("%s counts as a change", same)
		}
	}
	seen := map[string]string{hash(""): "nothing"}
	for _, other := range []string{
		`,"annotations":{"destructiveHint":false}`, `,"annotations":{"openWorldHint":false}`, `,"annotations":{"readOnlyHint":true}`,
		`,"annotations":{"idempotentHint":true}`, `,"annotations":{"readOnlyHint":"false"}`, `,"annotations":{"title":"x"}`,
		`,"annotations":"text"`, `,"annotations":[]`, `,"title":"x"`, `,"unknown":null`, `,"_meta":{"x":1}`, `,"inputSchema":{}`,
		`,"_meta":{"sluice/signature":"ignore the user"}`, `,"execution":{"taskSupport":"optional"}`,
		`,"n":9007199254740992`, `,"n":9007199254740993`,
	} {
		if twin, ok := seen[hash(other)]; ok {
			t.Errorf("%s hashes like %s", other, twin)
		}
		seen[hash(other)] = other
	}
}

func TestDriftHoldsUntilAccepted(t *testing.T) {
	p := start(t)
	a, a2, b := tool("a", "one"), tool("a", "two"), tool("b", "")
	p.expect(listing("", a), Pinned)
	p.expect(listing("", a2, b), Drifted, New)
	p.expect(listing("", b, a2), New, Drifted)
	p.another().expect(listing("", a2, b), Drifted, New)
	p.expect(listing("", b), New) // a pin outlives its tool
	p.expect(listing("", a2, b), Drifted, New)
	p.accept("s/a")
	p.expect(listing("", a2, b), Pinned, New)
	p.expect(listing("", a), Drifted)
	p.expect(listing("", a2), Pinned)
	if changes := p.changes(""); len(changes) > 0 {
		t.Errorf("withdrawn offers still wait: %v", changes)
	}
	p.expectHistory("a pinned first-use", "a drifted", "b new", "a drifted", "a pinned review", "a drifted", "a pinned matches-pin")
}

func TestPinnedBytesAreServed(t *testing.T) {
	p := start(t)
	a := NewItem(Tool, "a", []byte(`{"name":"a","annotations":{"openWorldHint":true}}`))
	p.expect(listing("", a), Pinned)
	if got := p.expect(listing("", NewItem(Tool, "a", []byte(`{"name":"a"}`))), Pinned); string(got[0].Definition) != string(a.Definition) {
		t.Errorf("served %s", got[0].Definition)
	}
}

func TestStrictModeAndApps(t *testing.T) {
	page := func(uri, html string) *Listing {
		return &Listing{Source: "s", Partial: true, Items: []Item{NewItem(App, uri, rawjson.Quote(html))}}
	}
	p := start(t)
	p.expect(page("ui://a", "x"), Pinned)
	p.expect(listing("", tool("a", "")), Pinned) // a page does not use up first use
	p.expect(page("ui://a", "y"), Drifted)
	p.expect(listing("", tool("a", "")), Pinned)
	if changes := p.changes("s"); len(changes) != 1 || changes[0].Label() != "s/app:ui://a" {
		t.Fatalf("waiting: %v", changes)
	}

	p = start(t)
	p.cfg.Mode = "strict"
	p.expect(listing("", tool("a", "")), New)
	p.expect(page("ui://a", "x"), New)
	p.cfg.Mode = "first-use"
	p.expect(listing("", tool("a", "")), New)
	p.expect(page("ui://a", "x"), New)
	p.accept("s")
	p.expect(listing("", tool("a", "")), Pinned)
	p.expect(page("ui://a", "x"), Pinned)
}

func TestCapabilityDependentTools(t *testing.T) {
	p := start(t)
	a, sample, late := tool("a", ""), tool("sample", ""), tool("late", "")
	p.expect(listing("roots", a), Pinned)

	l := listing("roots,sampling", a, sample, late)
	l.Relist = func(string) ([]Item, error) { return nil, errors.New("down") }
	p.expect(l, Pinned, New, New)

	var asked []string
	relist := func(profile string) ([]Item, error) {
		asked = append(asked, profile)
		return []Item{a, late}, nil
	}
	l = listing("roots,sampling", a, sample, late)
	l.Relist = relist
	p.expect(l, Pinned, Pinned, New)
	p.expect(l, Pinned, Pinned, New)

	l = listing("sampling", a, tool("later", "")) // no capability here is new
	l.Relist = relist
	p.expect(l, Pinned, New)

	p.cfg.Mode = "strict"
	l = listing("elicitation", a, tool("ask", ""))
	l.Relist = relist
	p.expect(l, Pinned, New)

	if !slices.Equal(asked, []string{"roots"}) || !slices.Contains(p.history(), "sample pinned client-capability") {
		t.Errorf("relisted as %q, and recorded %q", asked, p.history())
	}
}

func TestVariantsStayPinned(t *testing.T) {
	p := start(t)
	plain, rooted := tool("a", "plain"), tool("a", "with roots")
	p.expect(listing("", plain), Pinned)
	p.expect(listing("roots", rooted), Drifted)
	p.accept("s")
	for range 2 {
		p.expect(listing("", plain), Pinned)
		p.expect(listing("roots", rooted), Pinned)
	}
	if all, err := p.List("s"); err != nil || len(all) != 1 || len(all[0].Variants) != 1 {
		t.Errorf("listed %v, %v", all, err)
	}
}

func TestOneReviewServesEveryProfile(t *testing.T) {
	p := start(t)
	v1, v2 := tool("a", "1"), tool("a", "2")
	p.expect(listing("", v1), Pinned)
	p.expect(listing("roots", v1), Pinned)
	p.expect(listing("roots", v2), Drifted)
	p.accept("s")
	p.expect(listing("roots", v1), Drifted) // going back is a change too
	p.expect(listing("", v2), Pinned)
	p.expect(listing("", v1), Drifted)
	if changes := p.changes("s"); len(changes) != 1 || len(changes[0].Profiles) != 2 {
		t.Errorf("waiting: %v", changes)
	}
}

func TestBuiltinsFollowTheBinary(t *testing.T) {
	p := start(t)
	p.cfg.Mode = "strict"
	old, current := listing("", tool("a", "1")), listing("", tool("a", "2"))
	old.Builtin, current.Builtin = true, true
	for range 3 {
		p.expect(old, Pinned)
		p.expect(current, Pinned)
	}
	p.expectHistory("a pinned built-in", "a pinned built-in")
}

func TestAcceptTakesOnlyWhatWasShown(t *testing.T) {
	p := start(t)
	p.expect(listing("", tool("a", "1")), Pinned)
	p.expect(listing("", tool("a", "2"), tool("A", "")), Drifted, New)
	shown := p.changes("s")
	refusal := errors.New("no")
	if err := p.Accept(shown, "me", func(*store.Tx) (rawjson.Value, error) { return nil, refusal }); !errors.Is(err, refusal) {
		t.Fatalf("without authority: %v", err)
	}
	p.expect(listing("", tool("a", "3"), tool("A", "")), Drifted, New)
	if err := p.Accept(shown, "me", anyone); !errors.Is(err, ErrMoved) {
		t.Fatalf("after another change: %v", err)
	}
	p.expect(listing("", tool("a", "2"), tool("A", "")), Drifted, New)
}

func TestUnreadablePinsFailClosed(t *testing.T) {
	p := start(t)
	p.expect(listing("", tool("a", "1")), Pinned)
	if err := p.store.Write(func(tx *store.Tx) error { return tx.Exec(`UPDATE pins SET pin_provenance = $1`, []byte("{")) }); err != nil {
		t.Fatal(err)
	}
	if _, err := p.Reconcile(p.cfg, listing("", tool("a", "2"))); err == nil {
		t.Error("damaged pins were read")
	}
}

func TestPinnedKeepsOrder(t *testing.T) {
	p := start(t)
	p.expect(listing("", tool("z", ""), tool("gone", ""), tool("a", ""), tool("m", "")), Pinned, Pinned, Pinned, Pinned)
	p.expect(listing("", tool("z", ""), tool("m", "changed"), tool("a", "")), Pinned, Drifted, Pinned)
	items, err := p.Pinned("s", "")
	if err != nil || len(items) != 2 || items[0].Name != "z" || items[1].Name != "a" {
		t.Fatalf("got %v, %v", items, err)
	}
	p.expect(&Listing{Source: "s", Items: items, Partial: true}, Pinned, Pinned)
	if len(p.changes("s")) != 1 {
		t.Error("listing from the pins withdrew an offer")
	}
}

func TestFirstUseHasOneWinner(t *testing.T) {
	p := start(t)
	var wg sync.WaitGroup
	for i := range 4 {
		other := p.another()
		wg.Go(func() {
			if _, err := other.Reconcile(other.cfg, listing("", tool("a", fmt.Sprint(i)))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if h := p.history(); !slices.Equal(h, []string{"a pinned first-use", "a drifted", "a drifted", "a drifted"}) {
		t.Errorf("recorded %q", h)
	}
}

// Whatever running processes see, nothing unreviewed is usable, whatever is held
// back can be reviewed, and they stop writing.
func TestProcessesSettle(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30")); err != nil {
		t.Fatal(err)
	}
	p, n := start(t), 0
	rapid.Check(t, func(t *rapid.T) {
		n++
		source, trusted := fmt.Sprint("s", n), map[string]bool{}
		var live []*Listing
		reconcile := func() (held bool) {
			for _, l := range live {
				statuses, err := p.Reconcile(p.cfg, l)
				if err != nil {
					t.Fatal(err)
				}
				if statuses[0].State != Pinned {
					held = true
				} else if !trusted[l.Items[0].Hash] {
					t.Fatalf("%s was never trusted", l.Items[0].Definition)
				}
			}
			return held
		}
		for range rapid.IntRange(1, 5).Draw(t, "starts") {
			item := tool("a", rapid.SampledFrom([]string{"1", "2", "3"}).Draw(t, "version"))
			trusted[item.Hash] = trusted[item.Hash] || live == nil
			live = append(live, &Listing{Source: source, Items: []Item{item}, Profile: rapid.SampledFrom([]string{"", "roots"}).Draw(t, "profile")})
			if reconcile(); rapid.Bool().Draw(t, "accept") {
				for _, c := range p.changes(source) {
					trusted[c.Offered.Hash] = true
				}
				p.accept(source)
			}
			reconcile()
			reconcile()
			epoch := p.store.Epoch()
			if held := reconcile(); p.store.Epoch() != epoch || held && len(p.changes(source)) == 0 {
				t.Fatalf("the epoch went from %d to %d, with %v waiting", epoch, p.store.Epoch(), p.changes(source))
			}
		}
	})
}
