package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/internal/rawjson"
	"sluice/internal/store"
)

func erasure(by string, from, before int64) Entry {
	return Entry{Kind: KindErase, Caller: by, Status: "erased", Data: fmt.Appendf(nil, `{"from":%d,"before":%d}`, from, before)}
}

func erasureOf(data rawjson.Value) (from, before int64) {
	from, _ = rawjson.Int(rawjson.Get(data, "from"))
	before, _ = rawjson.Int(rawjson.Get(data, "before"))
	return from, before
}

const eraseQuery = `UPDATE ledger SET detail = NULL WHERE seq >= $1 AND seq < $2 AND detail IS NOT NULL`

// Erase destroys the salt and arguments of one entry, and records that. Proofs stay valid.
func (l *Ledger) Erase(by string, seq int64) error {
	r, err := l.Get(seq)
	if err != nil {
		return err
	}
	if r.Kept == "" {
		return fmt.Errorf("entry %d never had arguments", seq)
	}
	_, err = l.Change(func(tx *store.Tx) ([]Entry, error) {
		if n, err := tx.Count(eraseQuery, seq, seq+1); n == 0 {
			return nil, err
		}
		return []Entry{erasure(by, seq, seq+1)}, nil
	})
	if err != nil {
		return err
	}
	return l.store.Scrub()
}

// Expire erases the arguments of the entries older than keep, once the oldest is overdue by slack.
// With nothing to do, it costs three small reads. If ctx ends, a later call takes up the rest.
func (l *Ledger) Expire(ctx context.Context, by string, keep, slack time.Duration) error {
	for now := time.Now(); ; {
		var done, goal int64
		err := l.store.Row(`SELECT done, goal FROM ledger_retention`).Scan(&done, &goal)
		if err != nil {
			return err
		}
		if done < goal {
			if err := l.eraseRange(ctx, done, goal); err != nil || ctx.Err() != nil {
				return err
			}
			continue
		}
		if goal, err = l.expiredEnd(ctx, done, now.Add(-keep), slack); err != nil || goal == done {
			return err
		}
		// Recorded first, as a call is.
		_, err = l.Change(func(tx *store.Tx) ([]Entry, error) {
			if n, err := tx.Count(`UPDATE ledger_retention SET goal = $1 WHERE goal = $2`, goal, done); n == 0 {
				return nil, err // another process has just done so
			}
			return []Entry{erasure(by, done, goal)}, nil
		})
		if err != nil {
			return err
		}
	}
}

func (l *Ledger) eraseRange(ctx context.Context, done, goal int64) error {
	// Short transactions, with pauses in which calls are written.
	const step = 512
	for done < goal {
		began, end := time.Now(), min(done+step, goal)
		if err := l.store.Write(func(tx *store.Tx) error { return tx.Exec(eraseQuery, done, end) }); err != nil {
			return err
		}
		done = end
		select {
		case <-time.After(time.Since(began)):
		case <-ctx.Done():
			goal = done
		}
	}
	if err := l.store.Scrub(); err != nil {
		return err
	}
	return l.store.Write(func(tx *store.Tx) error {
		return tx.Exec(`UPDATE ledger_retention SET done = $1 WHERE done < $1`, done)
	})
}

// expiredEnd returns the end of the expired entries that start at from, or from if they can wait.
func (l *Ledger) expiredEnd(ctx context.Context, from int64, cutoff time.Time, slack time.Duration) (int64, error) {
	expired, overdue, future := cutoff.UnixMicro(), cutoff.Add(-slack).UnixMicro(), time.Now().Add(time.Hour).UnixMicro()
	size, err := l.Size()
	end, due := from, false
	for lo := from; err == nil && lo < size && (!due || ctx.Err() == nil); lo += chunkSize {
		err = l.store.Each(func(row store.Row) error {
			var seq int64
			var leaf store.Bytes
			if err := row.Scan(&seq, &leaf); err != nil {
				return err
			}
			switch at := skim(leaf).time; {
			case at > future: // written under a wrong clock, which must not hold up the rest
			case at >= expired, at >= overdue && !due:
				return errEnough
			default:
				end, due = seq+1, true
			}
			return nil
		}, `SELECT seq, entry FROM ledger WHERE seq >= $1 AND seq < $2 AND detail IS NOT NULL ORDER BY seq`, lo, lo+chunkSize)
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	return end, err
}
