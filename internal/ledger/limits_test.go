package ledger_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
)

func TestLimitsOfAnEntry(t *testing.T) {
	l := sluicetest.State(t).Ledger
	stored := func(r *ledger.Record) *ledger.Row {
		check(t, l.Append(r))
		row := must(l.Get(r.Seq))
		check(t, rawjson.Check(row.JSON()))
		return row
	}
	text := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }
	limit.Holds(t, "Arguments kept beside an entry", func() {
		for size, want := range map[int]ledger.Kept{16 << 10: ledger.Whole, 16<<10 + 1: ledger.Cut} {
			if r := stored(call(text(size))); r.Kept != want || string(r.Args) != text(size)[:16<<10] {
				t.Errorf("of %d bytes, %d are kept, as %s", size, len(r.Args), r.Kept)
			}
		}
		held := call(text(1 << 20))
		if held.Whole = true; len(stored(held).Args) != 1<<20 {
			t.Error("the arguments of a held call were cut")
		}
	})
	limit.Holds(t, "A name in an entry", func() {
		name := strings.Repeat("é", 1<<10)
		for given, want := range map[string]string{name: name, name + "a": name + "…"} {
			if r := stored(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindCall, Tool: given}}); r.Tool != want {
				t.Errorf("a name of %d bytes was kept in %d", len(given), len(r.Tool))
			}
		}
	})
	limit.Holds(t, "A ledger entry", func() {
		withData := func(size int) *ledger.Row {
			return stored(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindPin, Data: rawjson.Value(text(size))}})
		}
		room := 65_535 - len(withData(2).Leaf) + 2
		if r := withData(room); len(r.Leaf) != 65_535 {
			t.Errorf("the fullest entry has %d bytes", len(r.Leaf))
		}
		if r := withData(room + 1); r.Data != nil || string(r.Args) != text(room+1) {
			t.Errorf("of data that does not fit, %d bytes are in the entry and %d beside it", len(r.Data), len(r.Args))
		}
	})
	if one, other := stored(call(`{}`)), stored(call(`{}`)); one.Digest == other.Digest {
		t.Error("equal arguments have equal digests")
	}
	stored(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindCall, Tool: "\xff\x00" + text(1<<17)}})
	verified(t, l)
}

func TestLimitOfAWitnessAnswer(t *testing.T) {
	l := sluicetest.State(t).Ledger
	fill(t, l, 1)
	key := startWitness(t, l.FirstKey()).Key
	limit.Refuses(t, "A witness's answer", 64<<10, "over the limit of 64 KiB", func(n int) error {
		// The answer says that the witness is ahead, which Cosign reports only if it has read it.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, strings.Repeat(" ", n-len("99\n"))+"99", http.StatusConflict)
		}))
		defer server.Close()
		if _, err := l.Cosign(t.Context(), []config.Witness{{URL: server.URL, Key: key}}); !strings.Contains(fmt.Sprint(err), "seen 99 entries") {
			return err
		}
		return nil
	})
}
