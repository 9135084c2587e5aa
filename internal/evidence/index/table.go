package index

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"sluice/internal/store"
)

// A row of evidence_terms packs a block's postings into three bytes each, so
// that even a word that is in every document takes few rows to read.
const (
	blockSize   = 4096
	postingSize = 3
)

// Table is an Index in the store. Prefix keeps one set of documents apart from another.
type Table struct {
	From   store.Reader
	Prefix string
}

// Postings implements Index.
func (t Table) Postings(dst []Posting, term string) ([]Posting, error) {
	err := t.From.Each(func(row store.Row) error {
		var block int64
		var packed store.Bytes
		err := row.Scan(&block, &packed)
		dst = unpack(dst, block, packed)
		return err
	}, `SELECT block, postings FROM evidence_terms WHERE term = $1 ORDER BY block`, t.Prefix+term)
	return dst, err
}

func unpack(dst []Posting, block int64, packed []byte) []Posting {
	if need := len(packed) / postingSize; cap(dst)-len(dst) < need {
		dst = slices.Grow(dst, max(need, 3*len(dst)))
	}
	for base := uint32(block * blockSize); len(packed) >= postingSize; packed = packed[postingSize:] {
		dst = append(dst, Posting{base | uint32(packed[0])<<8 | uint32(packed[1]), packed[2]})
	}
	return dst
}

// Change adds documents to a Table, or removes them. Given in order, they are written a block at a time.
type Change struct {
	Tx     *store.Tx
	Prefix string
	Remove bool

	block   int64
	pending Memory
}

// Put takes a document, which must not be in the table yet unless Remove is set.
func (c *Change) Put(doc uint32, terms Terms) (err error) {
	if block := int64(doc / blockSize); block != c.block || c.pending == nil {
		err = c.Flush()
		c.block, c.pending = block, Memory{}
	}
	c.pending.Add(doc, terms)
	return err
}

// Flush writes what Put has left.
func (c *Change) Flush() error {
	for _, term := range slices.Sorted(maps.Keys(c.pending)) {
		if err := c.write(c.Prefix+term, c.pending[term]); err != nil {
			return err
		}
	}
	c.pending = nil
	return nil
}

func (c *Change) write(term string, changed []Posting) error {
	var packed []byte
	err := c.Tx.Row(`SELECT postings FROM evidence_terms WHERE term = $1 AND block = $2`, term, c.block).Scan(&packed)
	if err != nil && !errors.Is(err, store.ErrNoRows) {
		return err
	}
	byDoc := func(a, b Posting) int { return cmp.Compare(a.Doc, b.Doc) }
	postings := unpack(nil, c.block, packed)
	if slices.SortFunc(changed, byDoc); c.Remove {
		postings = slices.DeleteFunc(postings, func(p Posting) bool { _, found := slices.BinarySearchFunc(changed, p, byDoc); return found })
	} else {
		postings = slices.SortedFunc(slices.Values(append(postings, changed...)), byDoc)
	}
	if len(postings) == 0 {
		return c.Tx.Exec(`DELETE FROM evidence_terms WHERE term = $1 AND block = $2`, term, c.block)
	}
	packed = packed[:0]
	for _, p := range postings {
		packed = append(packed, byte(p.Doc%blockSize>>8), byte(p.Doc), p.Weight)
	}
	return c.Tx.Exec(`INSERT INTO evidence_terms (term, block, postings) VALUES ($1, $2, $3)
		ON CONFLICT (term, block) DO UPDATE SET postings = excluded.postings`, term, c.block, packed)
}
