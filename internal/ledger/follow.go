package ledger

import (
	"context"
	"time"

	"sluice/internal/store"
)

// Follow calls f for each entry that matches q, from q.From on and as they are
// appended, until ctx ends. A call comes when it is decided, and its outcome as a
// row of its own, with the call's names filled in. q.Result picks outcomes alone.
func (l *Ledger) Follow(ctx context.Context, q Query, f func(*Row) error) error {
	for {
		size, err := l.Size()
		if err != nil {
			return err
		}
		news := Query{From: q.From, Before: &size, Oldest: true, Raw: true}
		if q.From = max(q.From, size); q.Kind != KindCall { // which brings outcomes with it
			news.Kind = q.Kind
		}
		for r, err := range l.Rows(news) {
			if err != nil {
				return err
			}
			subject := r
			if r.Kind == KindOutcome && r.Call != nil && q.Kind != KindOutcome {
				if subject, err = l.entry(*r.Call); err != nil {
					return err
				}
				r.Caller, r.Method, r.Source, r.Tool = subject.Caller, subject.Method, subject.Source, subject.Tool
			}
			if q.match(new(subject.brief())) && (q.Result == "" || r.Kind == KindOutcome && r.Status == q.Result) {
				err = f(r)
			}
			if err != nil || ctx.Err() != nil {
				return err
			}
		}
		select {
		case <-time.After(store.PollInterval):
		case <-ctx.Done():
			return nil
		}
	}
}
