package ledger

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/store"
)

// Unknown is the result of an allowed call that has no outcome: its process died, or it is still running.
const Unknown = "unknown"

// Kept says what is left of an entry's arguments. It is empty if there never were any.
type Kept string

// The states of kept arguments.
const (
	Whole   Kept = "whole"
	Cut     Kept = "cut" // only the first MaxKept bytes, so not valid JSON
	Erased  Kept = "erased"
	Damaged Kept = "damaged" // they do not decrypt
)

// Row is an entry as read back.
type Row struct {
	Seq int64
	Entry
	// Leaf is the entry's exact bytes.
	Leaf []byte
	// Outcome is the entry that ended this call, if there is one.
	Outcome *Row
	// Args is the Record's Keep, decrypted, and Salt that of its Digest.
	Args, Salt []byte
	Kept       Kept

	alone bool // nobody looked for its outcome
}

// At is when the entry was made.
func (e *Entry) At() time.Time { return time.UnixMicro(e.Time) }

// Result is how an allowed call ended, or Unknown. For any other entry it is empty.
func (r *Row) Result() string {
	switch {
	case r.Outcome != nil:
		return r.Outcome.Status
	case r.ran() && !r.alone:
		return Unknown
	}
	return ""
}

func (e *Entry) ran() bool { return e.Kind == KindCall && e.Status == Allowed }

// ErrNotFound reports a position past the end of the log.
var ErrNotFound = errors.New("the ledger has no such entry")

// Get returns one entry of any kind, joined with its outcome.
func (l *Ledger) Get(seq int64) (*Row, error) {
	r, err := l.entry(seq)
	if err != nil {
		return nil, err
	}
	size, err := l.Size()
	if err != nil {
		return nil, err
	}
	return r, l.join([]*Row{r}, size)
}

func (l *Ledger) entry(seq int64) (*Row, error) {
	rows, err := l.read(seq, seq+1, func(*brief) bool { return true })
	if len(rows) == 1 {
		return rows[0], nil
	}
	if size, sizeErr := l.Size(); sizeErr == nil && (seq < 0 || seq >= size) {
		return nil, fmt.Errorf("%w: it holds %d, numbered from 0", ErrNotFound, size)
	}
	return nil, err
}

// read decodes the entries from lo up to hi that want accepts.
func (l *Ledger) read(lo, hi int64, want func(*brief) bool) ([]*Row, error) {
	var rows []*Row
	var seq int64
	var leaf, detail store.Bytes
	var b brief
	next := lo
	err := l.store.Each(func(row store.Row) error {
		if err := row.Scan(&seq, &leaf, &detail); err != nil {
			return err
		}
		if seq != next {
			return damaged(next)
		}
		next++
		if b = skim(leaf); b.kind == "" {
			return damaged(seq)
		} else if !want(&b) {
			return nil
		}
		r := &Row{Seq: seq, Leaf: append([]byte(nil), leaf...), alone: true}
		if json.Unmarshal(leaf, &r.Entry) != nil {
			return damaged(seq)
		}
		l.unseal(r, detail)
		rows = append(rows, r)
		return nil
	}, `SELECT seq, entry, detail FROM ledger WHERE seq >= $1 AND seq < $2 ORDER BY seq`, lo, hi)
	if err == nil && next != hi {
		err = damaged(next)
	}
	return rows, err
}

func damaged(seq int64) error {
	return fmt.Errorf("entry %d is missing or damaged; run `sluice ledger verify`", seq)
}

func (l *Ledger) unseal(r *Row, sealed []byte) {
	if len(sealed) == 0 {
		if r.Digest != "" {
			r.Kept = Erased
		}
		return
	}
	if l.first == nil {
		return
	}
	hash := tlog.RecordHash(r.Leaf)
	detail, err := l.box.Open(sealed, hash[:])
	if err != nil {
		r.Kept = Damaged
		return
	}
	r.Salt, r.Args, r.Kept = detail[:saltSize], detail[saltSize+1:], Whole
	if detail[saltSize] == keptCut {
		r.Kept = Cut
	}
}

// errEnough ends a query early.
var errEnough = errors.New("enough")

// join finds the outcomes of rows, which are in order and from one block.
func (l *Ledger) join(rows []*Row, size int64) error {
	open := map[int64]*Row{}
	for _, r := range rows {
		if r.alone = false; r.ran() {
			open[r.Seq] = r
		}
	}
	search := func(lo, hi int64) error {
		if len(open) == 0 || lo >= min(hi, size) {
			return nil
		}
		ends, err := l.read(lo, min(hi, size), func(b *brief) bool { return b.kind == KindOutcome && open[b.call] != nil })
		for _, end := range ends {
			if end.Call != nil && open[*end.Call] != nil {
				open[*end.Call].Outcome = end
				delete(open, *end.Call)
			}
		}
		return err
	}
	if len(open) == 0 {
		return nil
	}
	first, last := rows[0].Seq, rows[len(rows)-1].Seq
	// Most calls end soon, and need no index.
	near := last + blockSize
	if err := errors.Join(search(first+1, last+8), search(last+8, near)); err != nil || len(open) == 0 {
		return err
	}
	var blocks []int64
	want := kindBits.of(string(KindOutcome)) | shape(first/blockSize)
	err := eachSummary(l.store, func(s *summary) error {
		for shape, mask := range s.postings.all {
			if shape&^statusBits == want {
				blocks = appendBlocks(blocks, s.chunk, mask)
			}
		}
		return nil
	}, `chunk >= $1 AND oldest_call <= $2`, near/chunkSize, last)
	for _, block := range blocks {
		err = errors.Join(err, search(block*blockSize, (block+1)*blockSize))
	}
	for seq := max(near, size-size%chunkSize); seq < size && len(open) > 0 && err == nil; seq += 4 * blockSize {
		err = search(seq, seq+4*blockSize)
	}
	return err
}

func appendBlocks(blocks []int64, chunk int64, mask uint64) []int64 {
	for i := range int64(chunkBlocks) {
		if mask>>i&1 == 1 {
			blocks = append(blocks, chunk*chunkBlocks+i)
		}
	}
	return blocks
}
