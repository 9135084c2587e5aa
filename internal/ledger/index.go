package ledger

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// The index costs appends one row for each chunk of entries. The row lists the
// shapes that occur in the chunk, each with the blocks in which it does. It
// only says where to look: readers check every entry that they find there.
const (
	blockSize   = 64
	chunkBlocks = 64 // the bits of a uint64
	chunkSize   = chunkBlocks * blockSize
	chunkLevel  = 12 // of the subtree that a chunk fills
)

// shape packs short hashes of the fields that filters name. An outcome has the
// block of its call in place of caller, source and tool.
type shape uint64

const (
	kindBits   shape = 1<<64 - 1<<54
	statusBits shape = 1<<54 - 1<<44
	callerBits shape = 1<<44 - 1<<26
	sourceBits shape = 1<<26 - 1<<16
	toolBits   shape = 1<<16 - 1
	callBits         = callerBits | sourceBits | toolBits
)

// of hashes text into these bits. The result is stored, so it must never change.
func (bits shape) of(text string) shape {
	h := shape(14695981039346656037) // FNV-1a, without the allocation of hash/fnv
	for i := range len(text) {
		h = (h ^ shape(text[i])) * 1099511628211
	}
	return (h ^ h>>32) & bits
}

// brief is what the index and the filters need of an entry.
type brief struct {
	time, call                   int64
	kind                         Kind
	caller, source, tool, status string
}

func (e *Entry) brief() brief {
	b := brief{time: e.Time, kind: e.Kind, caller: e.Caller, source: e.Source, tool: e.Tool, status: e.Status}
	if e.Call != nil {
		b.call = *e.Call
	}
	return b
}

// skim is several times as fast as decoding the entry, and relies on the order of Entry's fields.
func skim(leaf []byte) (b brief) {
	for name, value := range rawjson.Members(leaf) {
		switch string(name) {
		case "v", "method":
		case "time":
			b.time, _ = rawjson.Int(value)
		case "kind":
			b.kind = Kind(rawjson.Text(value))
		case "caller":
			b.caller = rawjson.Text(value)
		case "source":
			b.source = rawjson.Text(value)
		case "tool":
			b.tool = rawjson.Text(value)
		case "status":
			b.status = rawjson.Text(value)
		case "call":
			b.call, _ = rawjson.Int(value)
			return b
		default:
			if b.kind != KindOutcome {
				return b
			}
		}
	}
	return b
}

func (b *brief) shape() shape {
	s := kindBits.of(string(b.kind)) | statusBits.of(b.status)
	if b.kind == KindOutcome {
		return s | shape(b.call/blockSize)&callBits
	}
	return s | callerBits.of(b.caller) | sourceBits.of(b.source) | toolBits.of(b.tool)
}

// summary is a row of the index.
type summary struct {
	span
	postings postings
}

type span struct{ chunk, minTime, maxTime, oldestCall int64 }

// postings are pairs of a shape and a bit for each block that has it.
type postings []byte

func (p postings) all(yield func(shape, uint64) bool) {
	for len(p) >= 16 && yield(shape(binary.BigEndian.Uint64(p)), binary.BigEndian.Uint64(p[8:])) {
		p = p[16:]
	}
}

// indexer gathers the summary of a chunk.
type indexer struct {
	span
	blocks map[shape]uint64
}

func newIndexer(chunk int64) *indexer {
	return &indexer{span{chunk, math.MaxInt64, math.MinInt64, math.MaxInt64}, map[shape]uint64{}}
}

func (x *indexer) add(seq int64, b brief) {
	x.minTime, x.maxTime = min(x.minTime, b.time), max(x.maxTime, b.time)
	if b.kind == KindOutcome {
		x.oldestCall = min(x.oldestCall, b.call)
	}
	x.blocks[b.shape()] |= 1 << (seq % chunkSize / blockSize)
}

// read adds the stored entries from the start of the chunk up to end.
func (x *indexer) read(r store.Reader, end int64) error {
	if end <= x.chunk*chunkSize {
		return nil
	}
	return eachLeaf(r, x.chunk*chunkSize, end, func(seq int64, leaf []byte) error {
		x.add(seq, skim(leaf))
		return nil
	})
}

func (x *indexer) finish() summary {
	s := summary{x.span, make(postings, 0, 16*len(x.blocks))}
	for _, shape := range slices.Sorted(maps.Keys(x.blocks)) {
		s.postings = binary.BigEndian.AppendUint64(s.postings, uint64(shape))
		s.postings = binary.BigEndian.AppendUint64(s.postings, x.blocks[shape])
	}
	return s
}

// index notes a new entry, and stores the summary of the chunk that it completes.
func (h *head) index(tx *store.Tx, r *Record) error {
	if h.indexer == nil {
		h.indexer, h.indexedFrom = newIndexer(r.Seq/chunkSize), r.Seq
	}
	h.indexer.add(r.Seq, r.brief())
	if (r.Seq+1)%chunkSize != 0 {
		return nil
	}
	if err := h.indexer.read(tx, h.indexedFrom); err != nil {
		return err
	}
	s := h.indexer.finish()
	h.indexer = nil
	tx.QueueInsert("ledger_index (chunk, min_time, max_time, oldest_call, postings)", 5,
		[]any{s.chunk, s.minTime, s.maxTime, s.oldestCall, []byte(s.postings)})
	return nil
}

// eachLeaf calls f for the entries from lo up to hi. leaf is valid only during the call.
func eachLeaf(r store.Reader, lo, hi int64, f func(seq int64, leaf []byte) error) error {
	var seq int64
	var leaf store.Bytes
	return r.Each(func(row store.Row) error {
		if err := row.Scan(&seq, &leaf); err != nil {
			return err
		}
		return f(seq, leaf)
	}, `SELECT seq, entry FROM ledger WHERE seq >= $1 AND seq < $2 ORDER BY seq`, lo, hi)
}

// eachSummary calls f for the rows of the index that a clause picks. The postings are valid only during the call.
func eachSummary(r store.Reader, f func(*summary) error, clause string, args ...any) error {
	var s summary
	return r.Each(func(row store.Row) error {
		if err := row.Scan(&s.chunk, &s.minTime, &s.maxTime, &s.oldestCall, (*store.Bytes)(&s.postings)); err != nil {
			return err
		}
		return f(&s)
	}, `SELECT chunk, min_time, max_time, oldest_call, postings FROM ledger_index WHERE `+clause, args...)
}
