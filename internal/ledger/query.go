package ledger

import (
	"errors"
	"iter"
	"math"
	"slices"
	"time"
)

// Query picks entries. A field that is left zero matches all.
type Query struct {
	// Kind is all kinds but outcomes if empty, since those come joined to their calls.
	Kind                 Kind
	Caller, Source, Tool string
	// Status is the decision, and Result how an allowed call ended.
	Status, Result string
	// Since is included and Until is not.
	Since, Until time.Time
	// From is the first position to look at, and Before the one past the last.
	From   int64
	Before *int64
	// Oldest starts from the oldest entry instead of the newest.
	Oldest bool
	// Raw gives outcomes as rows of their own, and joins nothing.
	Raw   bool
	Limit int
}

// List returns a page of rows. For the next, set Before to the last row's Seq.
func (l *Ledger) List(q Query) ([]*Row, error) {
	var rows []*Row
	for r, err := range l.Rows(q) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// Rows is List in constant memory. It holds no lock or connection between rows.
func (l *Ledger) Rows(q Query) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		n := 0
		err := l.scan(&q, func(r *Row) bool {
			n++
			return yield(r, nil) && n != q.Limit
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

func (l *Ledger) scan(q *Query, yield func(*Row) bool) error {
	size, err := l.Size()
	if err != nil {
		return err
	}
	if q.Result != "" {
		if q.Kind != "" && q.Kind != KindCall || q.Status != "" && q.Status != Allowed {
			return nil
		}
		q.Kind, q.Status = KindCall, Allowed
	}
	lo, hi := max(q.From, 0), size
	if q.Before != nil {
		hi = min(hi, *q.Before)
	}
	ended, err := l.blocksEnding(q.Result, size)
	for lo < hi && err == nil {
		var blocks []int64
		from, to := lo, hi
		if blocks, lo, hi, err = l.nextBlocks(q, lo, hi, size); err != nil {
			return err
		}
		for _, block := range blocks {
			if ended != nil && !ended[block] {
				continue
			}
			rows, err := l.read(max(from, block*blockSize), min(to, (block+1)*blockSize), q.match)
			if err == nil && (!q.Raw || q.Result != "") {
				err = l.join(rows, size)
			}
			if err != nil {
				return err
			}
			if !q.Oldest {
				slices.Reverse(rows)
			}
			for _, r := range rows {
				if (q.Result == "" || q.Result == r.Result()) && !yield(r) {
					return nil
				}
			}
		}
	}
	return err
}

// nextBlocks returns the blocks to read in the next chunk that may hold a match, and what is left of lo to hi.
func (l *Ledger) nextBlocks(q *Query, lo, hi, size int64) (blocks []int64, restLo, restHi int64, err error) {
	tail := size / chunkSize // not indexed yet
	first, last := lo/chunkSize, (hi-1)/chunkSize
	chunk, mask := tail, uint64(math.MaxUint64)
	if last < tail || q.Oldest && first < tail {
		order := "DESC"
		if q.Oldest {
			order = "ASC"
		}
		want, care := q.shape()
		since, until := q.span()
		err := eachSummary(l.store, func(s *summary) error {
			var found uint64
			for shape, in := range s.postings.all {
				if shape&care == want {
					found |= in
				}
			}
			if found == 0 {
				return nil
			}
			chunk, mask = s.chunk, found
			return errEnough
		}, `chunk >= $1 AND chunk <= $2 AND max_time >= $3 AND min_time < $4 ORDER BY chunk `+order, first, min(last, tail-1), since, until)
		if !errors.Is(err, errEnough) && (err != nil || last < tail) {
			return nil, 0, 0, err
		}
	}
	blocks = slices.DeleteFunc(appendBlocks(nil, chunk, mask), func(b int64) bool { return b < lo/blockSize || b > (hi-1)/blockSize })
	if q.Oldest {
		return blocks, (chunk + 1) * chunkSize, hi, nil
	}
	slices.Reverse(blocks)
	return blocks, lo, chunk * chunkSize, nil
}

// blocksEnding returns the blocks of the calls that ended with a rare result, and nil for any block.
func (l *Ledger) blocksEnding(result string, size int64) (map[int64]bool, error) {
	if result == "" || result == OK || result == Unknown {
		return nil, nil
	}
	blocks := map[int64]bool{}
	want := kindBits.of(string(KindOutcome)) | statusBits.of(result)
	note := func(s *summary) error {
		for shape := range s.postings.all {
			if shape&^callBits == want {
				blocks[int64(shape&callBits)] = true
			}
		}
		return nil
	}
	tail := newIndexer(size / chunkSize)
	if err := errors.Join(tail.read(l.store, size), eachSummary(l.store, note, `chunk < $1`, tail.chunk)); err != nil {
		return nil, err
	}
	return blocks, note(new(tail.finish()))
}

// shape returns the shape of a match, and which of its bits count.
func (q *Query) shape() (want, care shape) {
	for bits, text := range map[shape]string{kindBits: string(q.Kind), statusBits: q.Status, callerBits: q.Caller, sourceBits: q.Source, toolBits: q.Tool} {
		if text != "" {
			want, care = want|bits.of(text), care|bits
		}
	}
	if q.Kind == KindOutcome || q.Kind == "" && q.Raw {
		return want &^ callBits, care &^ callBits
	}
	return want, care
}

func (q *Query) span() (since, until int64) {
	since, until = math.MinInt64, math.MaxInt64
	if !q.Since.IsZero() {
		since = q.Since.UnixMicro()
	}
	if !q.Until.IsZero() {
		until = q.Until.UnixMicro()
	}
	return since, until
}

func (q *Query) match(b *brief) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	since, until := q.span()
	return (q.Kind == b.kind || q.Kind == "" && (q.Raw || b.kind != KindOutcome)) && b.time >= since && b.time < until &&
		is(q.Caller, b.caller) && is(q.Source, b.source) && is(q.Tool, b.tool) && is(q.Status, b.status)
}
