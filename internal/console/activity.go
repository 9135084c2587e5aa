package console

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/ledger"
	"sluice/internal/token"
)

const (
	activityRows = 50
	// maxLooked is how many entries a page reads in search of a person's own, or of an approval.
	maxLooked = 500
)

// view is one choice of what the activity page lists.
type view struct {
	Name, Label string
	query       ledger.Query
}

var views = []view{
	{"", "All calls", ledger.Query{Kind: ledger.KindCall}},
	{"ran", "Calls that ran", ledger.Query{Kind: ledger.KindCall, Status: ledger.Allowed}},
	{"failed", "Calls that failed", ledger.Query{Result: ledger.Failed}},
	{"held", "Held calls", ledger.Query{Kind: ledger.KindCall, Status: ledger.ApprovalRequired}},
	{"denied", "Denied calls", ledger.Query{Kind: ledger.KindCall, Status: ledger.Denied}},
	{"quarantined", "Quarantined calls", ledger.Query{Kind: ledger.KindCall, Status: ledger.Quarantined}},
	{"approvals", "Approvals", ledger.Query{Kind: ledger.KindApproval}},
	{"pins", "Pins", ledger.Query{Kind: ledger.KindPin}},
	{"all", "Every entry", ledger.Query{}},
}

type activityPage struct {
	Form    url.Values
	Views   []view
	Periods []period
	Chart   *chart
	Rows    []*ledger.Row
	// Older is the address of the next page, if there is one.
	Older string
}

func (v *visit) activity() (p activityPage, err error) {
	p = activityPage{Form: v.r.URL.Query(), Views: views, Periods: periods}
	view := slices.IndexFunc(views, func(w view) bool { return w.Name == v.field("show") })
	period := slices.IndexFunc(periods, func(o period) bool { return o.Name == cmp.Or(v.field("period"), "1h") })
	before, err := strconv.ParseInt(cmp.Or(v.field("before"), "0"), 10, 64)
	if view < 0 || period < 0 || err != nil {
		return p, errors.New("the address has a filter that this page does not know")
	}
	q := views[view].query
	q.Caller, q.Source, q.Tool = strings.TrimSpace(v.field("caller")), strings.TrimSpace(v.field("source")), strings.TrimSpace(v.field("tool"))
	if before > 0 {
		q.Before = &before
	}
	if p.Chart, err = v.tally.chart(periods[period], v.now(), func(r *route) bool {
		return v.me.seesCall(r.caller, r.owner) && cmp.Or(q.Caller, r.caller) == r.caller && cmp.Or(q.Source, r.source) == r.source && cmp.Or(q.Tool, r.tool) == r.tool
	}); err != nil {
		return p, err
	}
	if p.Rows, before, err = v.list(q); before > 0 {
		older := v.r.URL.Query()
		older.Set("before", strconv.FormatInt(before, 10))
		p.Older = "/activity?" + older.Encode()
	}
	return p, err
}

// list returns a page of the entries that this person sees, and the position before which there may be more.
func (v *visit) list(q ledger.Query) (rows []*ledger.Row, floor int64, err error) {
	callers := []string{q.Caller}
	if !v.me.Is(Admin) { // the index knows callers, not owners
		if callers, err = v.ownCallers(); err != nil {
			return nil, 0, err
		}
		callers = slices.DeleteFunc(callers, func(name string) bool { return q.Caller != "" && name != q.Caller })
	}
	for _, q.Caller = range callers {
		found, looked := 0, 0
		q.From = floor
		for row, err := range v.ledger.Rows(q) {
			if err != nil {
				return nil, 0, err
			}
			if v.me.seesEntry(&row.Entry) {
				rows, found = append(rows, row), found+1
			}
			if looked++; found == activityRows || looked == maxLooked {
				floor = row.Seq
				break
			}
		}
	}
	rows = slices.DeleteFunc(rows, func(r *ledger.Row) bool { return r.Seq < floor })
	slices.SortFunc(rows, func(a, b *ledger.Row) int { return cmp.Compare(b.Seq, a.Seq) })
	if len(rows) > activityRows {
		rows, floor = rows[:activityRows], rows[activityRows-1].Seq
	}
	return rows, floor, nil
}

// ownCallers are the names under which this person's agents may have called.
func (v *visit) ownCallers() ([]string, error) {
	tokens, err := token.Open(v.store, v.ledger).List()
	names := append(v.tally.callers(v.me), v.me.Name)
	for _, t := range tokens {
		if v.me.named(t.Owner) {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
