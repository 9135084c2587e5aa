package console

import (
	"math"
	"testing"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
)

func TestChartCountsEveryCall(t *testing.T) {
	state := sluicetest.State(t)
	counter := &tally{ledger: state.Ledger}
	defer counter.close()
	record := func(e ledger.Entry) int64 {
		seq, err := state.Ledger.Size()
		check(t, err)
		check(t, state.Ledger.Append(&ledger.Record{Entry: e}))
		return seq
	}
	draw := func(now time.Time, source string, ready func(*bar) bool) (c *chart) {
		sluicetest.Eventually(t, "the chart", func() bool {
			var err error
			c, err = counter.chart(periods[0], now, func(r *route) bool { return r.source == source })
			check(t, err)
			return c.Counting == nil && ready(&c.Total)
		})
		return c
	}
	var calls []int64
	for range 20 {
		calls = append(calls, record(ledger.Entry{Kind: ledger.KindCall, Source: "s", Status: ledger.Allowed}))
	}
	for _, status := range []string{ledger.Denied, ledger.Quarantined, ledger.ApprovalRequired} {
		record(ledger.Entry{Kind: ledger.KindCall, Source: "s", Status: status})
	}
	draw(time.Now(), "s", func(b *bar) bool { return b.Ran() == 20 && b.Refused() == 2 && b.Held() == 1 && !b.Timed() })

	// Outcomes that come after a reading find their calls.
	for i, call := range calls {
		record(ledger.Entry{Kind: ledger.KindOutcome, Call: &call, Micros: int64(i+1) * 1000, Status: map[bool]string{false: ledger.OK, true: ledger.Failed}[i == 19]})
	}
	total := draw(time.Now(), "s", func(b *bar) bool { return b.Failed() == 1 }).Total
	if math.Abs(float64(total.Median())-10_000) > 400 || math.Abs(float64(total.P95())-19_000) > 760 || total.Ran() != 20 {
		t.Errorf("%d calls, with a median of %d and a 95th percentile of %d", total.Ran(), total.Median(), total.P95())
	}
	if c := draw(time.Now().Add(30*time.Minute), "s", func(b *bar) bool { return b.Ran() == 20 }); c.Bars[28].Ran()+c.Bars[29].Ran() != 20 {
		t.Error("half an hour on, the calls are not in the middle")
	}
	draw(time.Now().Add(2*time.Hour), "s", func(b *bar) bool { return b.Ran() == 0 })
	draw(time.Now(), "other", func(b *bar) bool { return b.Ran() == 0 })
}

func TestActivityPagesMissNothing(t *testing.T) {
	c := newConsole(t)
	me, want := &Person{Name: "user:red", Role: Viewer}, 0
	for i := range 3 * maxLooked {
		e := ledger.Entry{Kind: ledger.KindCall, Status: ledger.Denied, Caller: "shared", Data: []byte(`{"owner":"blue"}`)}
		if i%20 == 0 {
			e.Caller, want = me.Name, want+1
		} else if i%97 == 0 {
			e.Data, want = []byte(`{"owner":"red"}`), want+1
		}
		c.ledger.Later(&ledger.Record{Entry: e})
	}
	check(t, c.ledger.Flush())
	size, err := c.ledger.Size()
	check(t, err)
	_, read := c.tally.catchUp(size)
	<-read
	got, last := 0, size
	for before := size; before > 0; {
		rows, floor, err := (&visit{Console: c, me: me}).list(ledger.Query{Before: new(before)})
		check(t, err)
		for _, row := range rows {
			if row.Seq >= last || row.Caller != me.Name && ownerOf(&row.Entry) != "red" {
				t.Fatalf("entry %d is out of order, or someone else's", row.Seq)
			}
			last = row.Seq
		}
		got, before = got+len(rows), floor
	}
	if got != want {
		t.Errorf("the pages hold %d entries, want %d", got, want)
	}
}
