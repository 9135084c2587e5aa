package redact

import (
	"encoding/binary"
	"maps"
	"math"
	"math/bits"
	"slices"
)

const (
	// MinLength is the length in bytes of the shortest value that is searched for.
	MinLength = 8
	// decisive is how much of a pattern has to match. A longer one is masked as
	// far as it goes on matching, which bounds the work at any place in a text.
	decisive = 256
	// heldKind names the masks of held values.
	heldKind = "secret"
)

// matcher finds any of a set of patterns. Each has an anchor, eight of its
// bytes. A filter says whether the bytes at a place in a text may be an
// anchor, so the cost of a byte does not grow with the number of patterns.
// The nil matcher has none.
type matcher struct {
	filter filter
	// recent is small, so that a copy with a few more patterns is quick to make.
	settled, recent map[uint64]*anchor
}

// anchor is one of the patterns that have the same eight bytes, at offset.
type anchor struct {
	pattern string
	offset  int32
	depth   int32 // how many there are, from this one on
	next    *anchor
}

const maxRecent = 2048

func (m *matcher) anchors(gram uint64) *anchor {
	if a := m.recent[gram]; a != nil {
		return a
	}
	return m.settled[gram]
}

// with returns a matcher that also has patterns, each of MinLength or more.
func (m *matcher) with(patterns []string) *matcher {
	if len(patterns) == 0 {
		return m
	}
	next := &matcher{recent: make(map[uint64]*anchor, len(patterns))}
	if m != nil {
		next.filter, next.settled = slices.Clone(m.filter), m.settled
		maps.Copy(next.recent, m.recent)
	}
	for _, p := range patterns {
		next.add(p)
	}
	if len(next.recent) > maxRecent {
		for gram, a := range next.settled {
			if next.recent[gram] == nil {
				next.recent[gram] = a
			}
		}
		next.settled, next.recent = next.recent, nil
	}
	if n := 2 * (len(next.settled) + len(next.recent)); n > len(next.filter) {
		next.filter = make(filter, max(512, 1<<bits.Len(uint(n))))
		next.admit(next.settled)
	}
	next.admit(next.recent)
	return next
}

// add anchors p where the fewest others are, from its end, which is what values share least.
func (m *matcher) add(p string) {
	best, bestGram := anchor{pattern: p, depth: math.MaxInt32}, uint64(0)
	for i := min(len(p), decisive) - 8; i >= 0 && best.depth > 1; i-- {
		gram := binary.LittleEndian.Uint64([]byte(p[i : i+8]))
		others, depth := m.anchors(gram), int32(1)
		for a := others; a != nil; a = a.next {
			if depth = others.depth + 1; a.pattern == p {
				return
			}
		}
		if depth < best.depth {
			best.offset, best.depth, best.next, bestGram = int32(i), depth, others, gram
		}
	}
	m.recent[bestGram] = &best
}

func (m *matcher) admit(anchors map[uint64]*anchor) {
	for gram := range anchors {
		m.filter.add(gram)
		for shift := range stride {
			m.filter.add(gram >> (8 * shift) & five)
		}
	}
}

const (
	// Only every fourth place is probed: wherever an anchor lies, five of its bytes start at one.
	stride = 4
	five   = 1<<40 - 1
	// spread is 2^64 divided by the golden ratio, for multiplicative hashing.
	spread = 0x9E3779B97F4A7C15
)

// filter is a Bloom filter that keeps the two bits of a member in one word. Its length is a power of two.
type filter []uint64

func (f filter) add(gram uint64) {
	h := gram * spread
	f[h>>40&uint64(len(f)-1)] |= 1<<(h>>58) | 1<<(h>>34&63)
}

func (f filter) has(gram uint64) bool {
	h := gram * spread
	word := f[h>>40&uint64(len(f)-1)]
	return word>>(h>>58)&(word>>(h>>34&63))&1 != 0
}

// next returns the first place from i on that may hold an anchor, or -1.
//
//go:noinline
func (f filter) next(text []byte, i int) int {
	for ; i+16 <= len(text); i += stride {
		w := (*[16]byte)(text[i : i+16])
		if !f.has(binary.LittleEndian.Uint64(w[stride-1:]) & five) {
			continue
		}
		for n := range stride {
			if f.has(binary.LittleEndian.Uint64(w[n:])) {
				return i + n
			}
		}
	}
	for ; i+8 <= len(text); i++ {
		if f.has(binary.LittleEndian.Uint64(text[i:])) {
			return i
		}
	}
	return -1
}

// find appends the patterns that have their anchors in text[from:to]. The spans may overlap.
func (m *matcher) find(spans []span, text []byte, from, to int) []span {
	for i := from; ; i++ {
		if i = m.filter.next(text[:to], i); i < 0 {
			return spans
		}
		at := i
		for a := m.anchors(binary.LittleEndian.Uint64(text[at:])); a != nil; a = a.next {
			start, n := at-int(a.offset), min(len(a.pattern), decisive)
			if start < 0 || start+n > len(text) || string(text[start:start+n]) != a.pattern[:n] {
				continue
			}
			for n < len(a.pattern) && start+n < len(text) && text[start+n] == a.pattern[n] {
				n++
			}
			i = max(i, start+n-decisive) // a pattern that reaches past this one has its anchor later
			if last := len(spans) - 1; last >= 0 && spans[last].start <= start && start < spans[last].end {
				spans[last].end = max(spans[last].end, start+n)
			} else {
				spans = append(spans, span{start, start + n, heldKind})
			}
		}
	}
}
