package ledger

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"
	"slices"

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

// subtree reads the hash of the nth complete subtree at a level.
func subtree(r store.Reader, level int, n int64) (tlog.Hash, error) {
	seq := (n+1)<<level - 1
	var hashes []byte
	err := r.Row(`SELECT hashes FROM ledger WHERE seq = $1`, seq).Scan(&hashes)
	if err != nil && !errors.Is(err, store.ErrNoRows) {
		return tlog.Hash{}, err
	}
	if len(hashes) < (level+1)*tlog.HashSize {
		return tlog.Hash{}, damaged(seq)
	}
	return tlog.Hash(hashes[level*tlog.HashSize:]), nil
}

// head is the tree as of a checkpoint.
type head struct {
	tree
	checkpoint []byte
	// indexer holds the entries that this process wrote in a row, from indexedFrom on.
	indexer     *indexer
	indexedFrom int64
}

// loadHead catches up with other processes. It checks what it reads against
// the signed checkpoint, so that we never sign on top of an altered log.
func (l *Ledger) loadHead(tx *store.Tx) error {
	var checkpoint []byte
	if err := tx.Row(`SELECT checkpoint FROM ledger_head`).Scan(&checkpoint); err != nil {
		return fmt.Errorf("read its checkpoint: %w", err)
	}
	if l.head.checkpoint != nil && bytes.Equal(checkpoint, l.head.checkpoint) {
		return nil
	}
	signed, err := l.signer.open(checkpoint)
	if err != nil {
		return err
	}
	var t tree
	for level := bits.Len64(uint64(signed.N)) - 1; level >= 0; level-- {
		if signed.N>>level&1 == 0 {
			continue
		}
		h, err := subtree(tx, level, t.size>>level)
		if err != nil {
			return err
		}
		t.size, t.edge = t.size+1<<level, append(t.edge, h)
	}
	if t.root() != signed.Hash {
		return errors.New("its entries do not match its signed checkpoint; run `sluice ledger verify`")
	}
	l.head = head{tree: t, checkpoint: checkpoint}
	return nil
}
