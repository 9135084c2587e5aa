package ledger

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/store"
)

// tree is the right edge of the Merkle tree: all that appending needs.
type tree struct {
	size int64
	edge []tlog.Hash // the complete subtrees, largest first
}

// add appends a leaf, and returns its hash followed by those of the subtrees it completes.
func (t *tree) add(h tlog.Hash) []byte {
	completed := bits.TrailingZeros64(^uint64(t.size))
	hashes := append(make([]byte, 0, (1+completed)*tlog.HashSize), h[:]...)
	for range completed {
		last := len(t.edge) - 1
		h, t.edge = tlog.NodeHash(t.edge[last], h), t.edge[:last]
		hashes = append(hashes, h[:]...)
	}
	t.size, t.edge = t.size+1, append(t.edge, h)
	return hashes
}

func (t *tree) root() tlog.Hash {
	if t.size == 0 {
		return sha256.Sum256(nil)
	}
	root := t.edge[len(t.edge)-1]
	for _, h := range slices.Backward(t.edge[:len(t.edge)-1]) {
		root = tlog.NodeHash(h, root)
	}
	return root
}

// storedHashes is a tlog.HashReader that takes one query.
type storedHashes struct{ store.Reader }

func (s storedHashes) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	place := func(index int64) (seq int64, level int) {
		level, n := tlog.SplitStoredHashIndex(index)
		return (n+1)<<level - 1, level
	}
	// Rounding up to a power of two keeps the prepared statements few.
	seqs, marks := make([]any, 1<<bits.Len(uint(len(indexes)-1))), ""
	for i := range seqs {
		seqs[i], _ = place(indexes[i%len(indexes)])
		marks += ", $" + strconv.Itoa(i+1)
	}
	rows := map[int64][]byte{}
	err := s.Each(func(row store.Row) error {
		var seq int64
		var hashes []byte
		err := row.Scan(&seq, &hashes)
		rows[seq] = hashes
		return err
	}, `SELECT seq, hashes FROM ledger WHERE seq IN (`+marks[2:]+`)`, seqs...)
	if err != nil {
		return nil, err
	}
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		seq, level := place(index)
		if len(rows[seq]) < (level+1)*tlog.HashSize {
			return nil, damaged(seq)
		}
		hashes[i] = tlog.Hash(rows[seq][level*tlog.HashSize:])
	}
	return hashes, nil
}

// head is the tree as of a checkpoint.
type head struct {
	tree
	checkpoint []byte
	signer     *signer
	// indexer holds the entries that this process wrote in a row, from indexedFrom on.
	indexer     *indexer
	indexedFrom int64
}

// loadHead catches up with other processes. It checks what it reads against
// the signed checkpoint, so that we never sign on top of an altered log.
func (l *Ledger) loadHead(tx *store.Tx) error {
	checkpoint := tx.Head()
	if l.head.checkpoint != nil && bytes.Equal(checkpoint, l.head.checkpoint) {
		l.durable.Store(l.head.size)
		return nil
	}
	key := cmp.Or(l.head.signer, l.first)
	signed, err := openCheckpoint(checkpoint, key)
	if err != nil { // the key may have been rotated
		if key, err = l.newestSigner(tx); err != nil {
			return err
		}
		if signed, err = openCheckpoint(checkpoint, key); err != nil {
			return fmt.Errorf("its checkpoint is bad: %w; restore the keys and the store that belong together", err)
		}
	}
	if had := l.durable.Load(); signed.N < had {
		return fmt.Errorf("it went back from %d entries to %d; if a backup was restored, restart Sluice", had, signed.N)
	}
	var indexes []int64
	for level := bits.Len64(uint64(signed.N)) - 1; level >= 0; level-- {
		if n := signed.N >> level; n&1 == 1 {
			indexes = append(indexes, tlog.StoredHashIndex(level, n-1))
		}
	}
	t := tree{size: signed.N}
	if t.edge, err = (storedHashes{tx}).ReadHashes(indexes); err != nil {
		return err
	}
	if t.root() != signed.Hash {
		return errors.New("its entries do not match its signed checkpoint; run `sluice ledger verify`")
	}
	l.head = head{tree: t, checkpoint: checkpoint, signer: key}
	l.durable.Store(t.size)
	return nil
}
