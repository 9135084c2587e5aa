package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
)

// busyLog writes a little over two chunks, by two processes, with rare names and with outcomes that come late or never.
func busyLog(t *testing.T, writers ...*ledger.Ledger) (entries []ledger.Entry, results map[int64]string) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(common, rare string, odds int) string {
		return map[bool]string{true: rare, false: common}[random.IntN(odds) == 0]
	}
	results = map[int64]string{}
	ends := map[int64][]int64{}
	var due []int64
	var records []*ledger.Record
	for seq := range int64(8400) {
		r := &ledger.Record{Entry: ledger.Entry{
			Kind: ledger.Kind(pick("call", "pin", 100)), Caller: pick("ann", `b"ob`, 200), Source: pick("files", "mail", 2),
			Tool: pick("read", "send", 300), Status: pick(ledger.Allowed, ledger.Denied, 10),
		}}
		if due = append(due, ends[seq]...); len(due) > 0 {
			r = outcome(due[0], pick(ledger.OK, ledger.Failed, 50))
			results[due[0]], due, r.Payload = r.Status, due[1:], nil
		} else if r.Kind == ledger.KindCall && r.Status == ledger.Allowed {
			end := seq + 1 + random.Int64N([]int64{5, 200, 9000}[max(random.IntN(60)-57, 0)])
			results[seq], ends[end] = ledger.Unknown, append(ends[end], seq)
		}
		l := writers[int(seq/3000)%len(writers)]
		if l.Later(r); seq%1000 == 999 || seq == 8399 {
			check(t, l.Flush())
		}
		records = append(records, r)
	}
	for _, r := range records {
		entries = append(entries, r.Entry)
	}
	return entries, results
}

func TestQueriesAgreeWithAPlainScan(t *testing.T) {
	t.Parallel()
	s := sluicetest.State(t)
	entries, results := busyLog(t, s.Ledger, another(t, s))
	at := func(seq int) time.Time { return entries[seq].At() }
	for _, q := range []ledger.Query{
		{Limit: 70}, {Caller: `b"ob`}, {Caller: "nobody"}, {Tool: "send", Source: "mail"}, {Kind: ledger.KindPin},
		{Status: ledger.Denied, Caller: `b"ob`}, {Result: ledger.Failed}, {Result: ledger.Failed, Source: "mail", Limit: 5},
		{Result: ledger.Unknown, From: 3900, Before: new(int64(4300))}, {Result: ledger.OK, Status: ledger.Denied},
		{Since: at(4090), Until: at(4200)}, {Until: at(30)}, {Since: at(8300)}, {Before: new(int64(0))}, {From: 8190, Before: new(int64(8194))},
		{Kind: ledger.KindOutcome, Status: ledger.Failed}, {Raw: true, Status: ledger.Failed}, {Raw: true, From: 4000, Limit: 200},
	} {
		var all []string
		for i, e := range entries {
			is := func(want, have string) bool { return want == "" || want == have }
			seq := int64(i)
			if is(string(q.Kind), string(e.Kind)) && (e.Kind != ledger.KindOutcome || q.Raw || q.Kind != "") && is(q.Caller, e.Caller) && is(q.Source, e.Source) &&
				is(q.Tool, e.Tool) && is(q.Status, e.Status) && is(q.Result, results[seq]) && seq >= q.From && (q.Before == nil || seq < *q.Before) &&
				!e.At().Before(q.Since) && (q.Until.IsZero() || e.At().Before(q.Until)) {
				all = append(all, fmt.Sprint(seq, map[bool]string{false: results[seq]}[q.Raw]))
			}
		}
		for _, q.Oldest = range []bool{true, false} {
			want := all
			if q.Limit > 0 {
				want = all[:q.Limit]
			}
			var got []string
			for _, r := range must(s.Ledger.List(q)) {
				got = append(got, fmt.Sprint(r.Seq, r.Result()))
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v:\n got %v\nwant %v", q, got, want)
			}
			slices.Reverse(all)
		}
	}

	verified(t, s.Ledger)
	exec(t, s.Store, `UPDATE ledger_index SET max_time = 0 WHERE chunk = 1`)
	_, err := s.Ledger.Verify(t.Context(), ledger.VerifyOptions{})
	wantError(t, err, "index of entries 4096 to 8191")
	var hashes []byte
	check(t, s.Store.Row(`SELECT hashes FROM ledger WHERE seq = 8191`).Scan(&hashes))
	hashes[len(hashes)-1]++
	exec(t, s.Store, `UPDATE ledger SET hashes = $1 WHERE seq = 8191`, hashes)
	_, err = s.Ledger.Verify(t.Context(), ledger.VerifyOptions{})
	wantError(t, err, "up to entry 8191")
}

func TestGetPastTheEnd(t *testing.T) {
	l := sluicetest.State(t).Ledger
	fill(t, l, 1)
	for _, seq := range []int64{-1, 1, 1<<63 - 1} {
		if _, err := l.Get(seq); !errors.Is(err, ledger.ErrNotFound) {
			t.Errorf("%d: %v", seq, err)
		}
	}
}

func TestFollow(t *testing.T) {
	l := sluicetest.State(t).Ledger
	other := call(`{}`)
	other.Caller = "bob"
	check(t, errors.Join(l.Append(other), l.Append(call(`{}`))))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var got []string
	check(t, l.Follow(ctx, ledger.Query{Caller: "ann"}, func(r *ledger.Row) error {
		if got = append(got, fmt.Sprintf("%d %s %s%s", r.Seq, r.Target(), r.Status, r.Result())); r.Kind == ledger.KindOutcome {
			stop()
			return nil
		}
		return errors.Join(l.Append(outcome(0, ledger.OK)), l.Append(outcome(1, ledger.Failed)))
	}))
	if want := []string{"1 files/read allowed", "3 files/read error"}; !slices.Equal(got, want) {
		t.Fatal(got)
	}
}
