package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"sync"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// VerifyOptions are all optional, except Key for a ledger opened without its keys.
type VerifyOptions struct {
	// Key is any public key that the ledger has had. It never comes from the store.
	Key string
	// Since holds earlier checkpoints that the log must have grown from, each by a name for errors.
	Since map[string][]byte
	// Progress is called now and then.
	Progress func(done, total int64)
}

// Report describes a log that verified.
type Report struct {
	Entries int64 `json:"entries"`
	// Erased counts the entries whose arguments were erased, on the record.
	Erased     int64  `json:"erased"`
	Root       string `json:"root"`
	Checkpoint string `json:"checkpoint"`
	// Arguments is whether the kept arguments were checked too, which takes the private keys.
	Arguments bool `json:"arguments_checked"`

	signed tlog.Tree
	keys   []note.Verifier
}

// BadEntry is the error that names where a log was first altered.
type BadEntry struct {
	Seq     int64
	Problem string
}

func (b *BadEntry) Error() string { return fmt.Sprintf("entry %d %s", b.Seq, b.Problem) }

// ErrRolledBack reports a log that did not grow from an earlier checkpoint.
var ErrRolledBack = errors.New("the ledger was rolled back or rewritten")

// Verify checks every entry, its arguments and the index against the signed checkpoint.
// Others may append meanwhile.
func (l *Ledger) Verify(ctx context.Context, o VerifyOptions) (*Report, error) {
	var stored int64 // read first, so that it is never past an honest checkpoint
	if err := l.store.Row(`SELECT COALESCE(MAX(seq) + 1, 0) FROM ledger`).Scan(&stored); err != nil {
		return nil, err
	}
	checkpoint, signed, err := l.tip()
	if err != nil {
		return nil, err
	}
	handovers, err := l.handovers(signed.N)
	if err != nil {
		return nil, err
	}
	if o.Key == "" && l.first != nil {
		o.Key = l.FirstKey()
	}
	keys, err := keyChain(o.Key, handovers)
	if err != nil {
		return nil, err
	}
	if _, err := openCheckpoint(checkpoint, keys[len(keys)-1]); err != nil {
		return nil, fmt.Errorf("the ledger's checkpoint is bad: %w", err)
	}
	erased, err := l.verifyEntries(ctx, signed, o.Progress)
	if err != nil {
		return nil, err
	}
	if stored > signed.N {
		return nil, &BadEntry{signed.N, "is not covered by the signed checkpoint"}
	}
	for name, earlier := range o.Since {
		if _, err := l.grewFrom(name, earlier, signed, keys); err != nil {
			return nil, err
		}
	}
	report := &Report{Entries: signed.N, Root: signed.Hash.String(), Checkpoint: string(checkpoint), Arguments: l.first != nil, signed: signed, keys: keys}
	for _, block := range erased {
		report.Erased += int64(bits.OnesCount64(block))
	}
	return report, l.verifyErasures(erased)
}

// grewFrom returns the tree of an earlier checkpoint, or of the one in a proof, if now only adds to it.
func (l *Ledger) grewFrom(name string, checkpoint []byte, now tlog.Tree, keys []note.Verifier) (tlog.Tree, error) {
	checkpoint = tidy(checkpoint)
	if bytes.HasPrefix(checkpoint, []byte(proofHeader)) {
		_, checkpoint, _ = bytes.Cut(checkpoint, []byte("\n\n"))
	}
	then, err := openCheckpoint(checkpoint, keys...)
	switch {
	case err != nil:
		return then, fmt.Errorf("%s: %w", name, err)
	case then.N > now.N:
		return then, fmt.Errorf("%w: %w, but %s has %d entries", ErrRolledBack, &BadEntry{now.N, "is missing"}, name, then.N)
	case then.N == 0:
		return then, nil
	}
	proof, err := tlog.ProveTree(now.N, then.N, storedHashes{l.store})
	if err == nil && tlog.CheckTree(proof, now.N, now.Hash, then.N, then.Hash) != nil {
		err = fmt.Errorf("%w: its first %d entries are not those of %s", ErrRolledBack, then.N, name)
	}
	return then, err
}

// verifyEntries checks chunks side by side, and returns a bit for each entry whose arguments are gone.
func (l *Ledger) verifyEntries(ctx context.Context, signed tlog.Tree, progress func(done, total int64)) (erased []uint64, err error) {
	var chunks, last tree // chunks has the root of each full chunk for a leaf
	var indexErr error    // counts only if the entries are right
	wave := make([]chunkCheck, min(runtime.GOMAXPROCS(0), 4))
	for done := int64(0); done < signed.N; {
		var wg sync.WaitGroup
		wave = wave[:min(int64(len(wave)), (signed.N-done+chunkSize-1)/chunkSize)]
		for i := range wave {
			lo := done + int64(i)*chunkSize
			wave[i] = chunkCheck{ledger: l, start: lo}
			wg.Go(func() { wave[i].run(min(lo+chunkSize, signed.N)) })
		}
		wg.Wait()
		for _, c := range wave {
			if c.err != nil {
				return nil, c.err
			}
			done, erased, indexErr = done+c.size, append(erased, c.erased[:]...), cmp.Or(indexErr, c.indexErr)
			if c.size < chunkSize {
				last = c.tree
			} else if err := compareHashes(done-1, chunkLevel, chunks.add(c.root()), c.upper); err != nil {
				return nil, err
			}
		}
		if progress != nil {
			progress(done, signed.N)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	if whole := (tree{signed.N, append(chunks.edge, last.edge...)}); whole.root() != signed.Hash {
		return nil, errors.New("entries were rewritten together with their hashes: they do not add up to the signed checkpoint")
	}
	return erased, indexErr
}

// chunkCheck verifies what can be told from one chunk alone.
type chunkCheck struct {
	ledger *Ledger
	start  int64
	tree
	upper         []byte // the last entry's hashes, from that of the whole chunk on
	erased        [chunkBlocks]uint64
	err, indexErr error
}

func (c *chunkCheck) run(end int64) {
	index := newIndexer(c.start / chunkSize)
	var seq int64
	var leaf, hashes, detail store.Bytes
	dest := []any{&seq, &leaf, &hashes, &detail}
	c.err = c.ledger.store.Each(func(row store.Row) error {
		if err := row.Scan(dest...); err != nil || seq != c.start+c.size {
			return cmp.Or[error](err, &BadEntry{c.start + c.size, "is missing"})
		}
		index.add(seq, skim(leaf))
		return c.entry(seq, leaf, hashes, detail)
	}, `SELECT seq, entry, hashes, detail FROM ledger WHERE seq >= $1 AND seq < $2 ORDER BY seq`, c.start, end)
	if c.err == nil && c.start+c.size < end {
		c.err = &BadEntry{c.start + c.size, "is missing"}
	}
	if c.err != nil || c.size < chunkSize {
		return
	}
	want := index.finish()
	c.indexErr = fmt.Errorf("the index of entries %d to %d was altered, so listings may leave some out", c.start, end-1)
	c.err = eachSummary(c.ledger.store, func(s *summary) error {
		if s.span == want.span && bytes.Equal(s.postings, want.postings) {
			c.indexErr = nil
		}
		return nil
	}, `chunk = $1`, want.chunk)
}

func (c *chunkCheck) entry(seq int64, leaf, hashes, detail []byte) error {
	want := c.add(tlog.RecordHash(leaf))
	if c.size == chunkSize && len(hashes) >= len(want) {
		c.upper, hashes = bytes.Clone(hashes[len(want)-tlog.HashSize:]), hashes[:len(want)]
	}
	// The arguments are bound to the entry, which tells more exactly than the hashes above it do.
	if len(detail) == 0 {
		if rawjson.Get(leaf, "digest") != nil {
			c.erased[seq%chunkSize/blockSize] |= 1 << (seq % blockSize)
		}
	} else if c.ledger.first != nil {
		if _, err := c.ledger.box.Open(detail, want[:tlog.HashSize]); err != nil {
			return &BadEntry{seq, "was altered, or its arguments were"}
		}
	}
	return compareHashes(seq, 0, want, hashes)
}

// compareHashes compares the hashes that an entry completes, from a level up.
func compareHashes(seq int64, level int, want, stored []byte) error {
	if bytes.Equal(want, stored) {
		return nil
	}
	for len(want) > tlog.HashSize && len(want) == len(stored) && bytes.HasPrefix(stored, want[:tlog.HashSize]) {
		want, stored, level = want[tlog.HashSize:], stored[tlog.HashSize:], level+1
	}
	if level == 0 {
		return &BadEntry{seq, "was altered or moved"}
	}
	return &BadEntry{seq + 1 - 1<<level, fmt.Sprintf("or another up to entry %d was altered or moved", seq)}
}

// verifyErasures wants a record of each erasure, or else anyone could hide what a call was given.
func (l *Ledger) verifyErasures(erased []uint64) error {
	for r, err := range l.Rows(Query{Kind: KindErase}) {
		if err != nil {
			return err
		}
		from, before := erasureOf(r.Data)
		for seq := from; seq < min(before, int64(len(erased))*blockSize); seq++ {
			erased[seq/blockSize] &^= 1 << (seq % blockSize)
		}
	}
	for i, block := range erased {
		if block != 0 {
			return &BadEntry{int64(i*blockSize + bits.TrailingZeros64(block)), "has lost its arguments, and no erasure is on record"}
		}
	}
	return nil
}
