package ledger_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// must unwraps a result that no test is about.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v; want one with %q", err, text)
	}
}

func call(args string) *ledger.Record {
	return &ledger.Record{
		Entry:   ledger.Entry{Kind: ledger.KindCall, Caller: "ann", Source: "files", Tool: "read", Status: ledger.Allowed},
		Payload: []byte(args), Keep: []byte(args),
	}
}

func outcome(call int64, status string) *ledger.Record {
	return &ledger.Record{Entry: ledger.Entry{Kind: ledger.KindOutcome, Status: status, Call: &call}, Payload: []byte(`{"content":[]}`)}
}

// fill appends n calls.
func fill(t *testing.T, l *ledger.Ledger, n int) {
	t.Helper()
	for i := range n {
		l.Later(call(fmt.Sprintf(`{"n":%d}`, i)))
	}
	check(t, l.Flush())
}

func verified(t *testing.T, l *ledger.Ledger) *ledger.Report {
	t.Helper()
	report, err := l.Verify(t.Context(), ledger.VerifyOptions{})
	check(t, err)
	return report
}

func exec(t *testing.T, s *store.Store, query string, args ...any) {
	t.Helper()
	check(t, s.Write(func(tx *store.Tx) error { return tx.Exec(query, args...) }))
}

// another opens the ledger as a second process would, but without unwrapping the keys again.
func another(t *testing.T, s *home.State) *ledger.Ledger {
	db := must(s.Home.OpenStore(must(config.Load(s.Home.Config()))))
	l := ledger.Open(db, s.Keys)
	t.Cleanup(func() { check(t, errors.Join(l.Close(), db.Close())) })
	return l
}

func TestProcessesAppendToOneLog(t *testing.T) {
	s := sluicetest.State(t)
	var wg sync.WaitGroup
	for p, l := range []*ledger.Ledger{s.Ledger, another(t, s), another(t, s)} {
		for g := range 8 {
			wg.Go(func() {
				for i := range 10 {
					r := call(fmt.Sprintf(`[%d,%d,%d]`, p, g, i))
					if err := l.Append(r); err != nil {
						t.Error(err)
					} else if got, err := s.Ledger.Get(r.Seq); err != nil || string(got.Args) != string(r.Keep) {
						t.Errorf("entry %d: %+v, %v", r.Seq, got, err)
					}
					l.Later(outcome(r.Seq, ledger.OK))
				}
			})
		}
	}
	wg.Wait()
	// Nobody flushes: the last outcomes must get there by themselves.
	sluicetest.Eventually(t, "the outcomes", func() bool { return must(s.Ledger.Size()) == 480 })
	if n := len(must(s.Ledger.List(ledger.Query{Result: ledger.OK}))); n != 240 || verified(t, s.Ledger).Entries != 480 {
		t.Fatalf("%d calls ended", n)
	}
}

func TestARefusedRecordLeavesTheOthersInItsBatch(t *testing.T) {
	s := sluicetest.State(t)
	spend := func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO ledger_handovers (seq, note) VALUES (999, $1)`, []byte("x"))
	}
	no := errors.New("no")
	records := []*ledger.Record{call(`0`), call(`1`), call(`2`), call(`3`), call(`4`), call(`5`)}
	records[0].Epoch = s.Store.Epoch() + 1
	records[1].Check = func(tx *store.Tx) error { return errors.Join(tx.Touch(), no) }
	records[2].Check = func(*store.Tx) error { panic("oops") }
	records[3].Check, records[4].Check = spend, spend
	records[5].Epoch = s.Store.Epoch()

	errs := make([]error, len(records))
	var wg sync.WaitGroup
	for i, r := range records {
		wg.Go(func() { errs[i] = s.Ledger.Append(r) })
	}
	wg.Wait()
	if !errors.Is(errs[0], ledger.ErrStale) || !errors.Is(errs[1], no) || errs[2] == nil || (errs[3] == nil) == (errs[4] == nil) || errs[5] != nil {
		t.Fatal(errs)
	}
	if n := verified(t, s.Ledger).Entries; n != 2 {
		t.Fatalf("%d entries", n)
	}
}

func TestAFailedChangeRecordsNothing(t *testing.T) {
	l := sluicetest.State(t).Ledger
	fill(t, l, 3)
	_, err := l.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		tx.Queue(`INSERT INTO ledger_retention (done, goal) VALUES (NULL, NULL)`) // fails after the tree has grown in memory
		return []ledger.Entry{{Kind: ledger.KindPin}}, nil
	})
	if fill(t, l, 1); err == nil || verified(t, l).Entries != 4 {
		t.Fatal(err)
	}
}

func TestNothingIsSignedOnTopOfDamage(t *testing.T) {
	s := sluicetest.State(t)
	fill(t, s.Ledger, 2)
	early := must(s.Ledger.Checkpoint())
	fill(t, s.Ledger, 1)

	exec(t, s.Store, `UPDATE ledger SET hashes = $1 WHERE seq = 2`, make([]byte, 32))
	wantError(t, another(t, s).Append(call(`{}`)), "do not match its signed checkpoint")

	exec(t, s.Store, `DELETE FROM ledger WHERE seq = 2`)
	exec(t, s.Store, `UPDATE state SET head = $1`, early)
	wantError(t, s.Ledger.Append(call(`{}`)), "went back from 3 entries to 2")

	exec(t, s.Store, `UPDATE state SET head = $1`, must(sluicetest.State(t).Ledger.Checkpoint()))
	wantError(t, another(t, s).Append(call(`{}`)), "belong together")
}

// One entry that could not be read back would break every listing, for good.
func TestOddDataReadsBack(t *testing.T) {
	l := sluicetest.State(t).Ledger
	for _, data := range []string{`"\ud800"`, "\"\xff\"", "{\n}", `{"a":1,"a":2}`, `{"a":`, `null`, `{"digest":"x","call":1}`} {
		if l.Append(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindPin, Rule: "\xff", Data: rawjson.Value(data)}}) != nil {
			continue
		}
		r := must(l.List(ledger.Query{Limit: 1}))[0]
		check(t, rawjson.Check(r.JSON()))
		must(l.Prove(r.Seq, ledger.ProofOptions{}))
	}
	if n := verified(t, l).Entries; n != 5 {
		t.Fatalf("%d were taken", n)
	}
}
