// Package index ranks numbered documents by the words in them, wherever their postings are kept.
package index

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"sluice/internal/evidence/haidaa"
)

// Posting says that a document has a term, and how much the term weighs in it.
type Posting struct {
	Doc    uint32
	Weight uint8
}

// Index holds postings.
type Index interface {
	// Postings appends those of a term to dst, in the order of their documents.
	Postings(dst []Posting, term string) ([]Posting, error)
}

// Terms are a document's terms with their weights.
type Terms map[string]uint8

// Tag returns a term that stands for a property. No word can equal it.
func Tag(name, value string) string { return name + "=" + value }

const (
	maxWord       = 64 // bytes
	maxQueryWords = 32

	// BM25's constants. A fixed typical length lets a weight be stored once and for all.
	saturation, lengthBias, typicalLength = 1.2, 0.75, 60
	titleBoost                            = 3
)

// Weigh returns the terms of a document.
func Weigh(title string, texts, tags []string) Terms {
	counts, length := map[string]float64{}, 0.0
	for _, word := range words(title) {
		counts[word] += titleBoost - 1 // texts hold the title too
	}
	for _, word := range words(strings.Join(texts, " ")) {
		counts[word]++
		length++
	}
	terms := make(Terms, len(counts)+len(tags))
	for word, n := range counts {
		terms[word] = uint8(1 + 254*n/(n+saturation*(1-lengthBias+lengthBias*length/typicalLength)))
	}
	for _, tag := range tags {
		terms[tag] = 0
	}
	return terms
}

// words splits text into runs of letters and digits, without case or a plural's
// s. In scripts that put no space between words, each character is one.
func words(text string) (all []string) {
	text = strings.ToLower(norm.NFKC.String(text))
	start := 0
	cut := func(end, next int) {
		word := text[start:end]
		if len(word) > 3 && !strings.HasSuffix(word, "ss") {
			word = strings.TrimSuffix(word, "s")
		}
		if start = next; word != "" && len(word) <= maxWord {
			all = append(all, word)
		}
	}
	for i, r := range text {
		switch end := i + len(string(r)); {
		case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			cut(i, i)
			cut(end, end)
		case !unicode.IsLetter(r) && !unicode.IsNumber(r) && !unicode.IsMark(r):
			cut(i, end)
		}
	}
	cut(len(text), 0)
	return all
}

// Query is a search among the documents that have all of Tags, of which there is at least one.
type Query struct {
	Text          string
	Tags          []string
	Offset, Limit int
}

// Hits is one page of a search.
type Hits struct {
	Docs  []uint32
	Total int
	// Words is how many the query has, and Matched how many of them each hit has.
	Words, Matched int
}

// Search finds the documents that have every word or, failing that, as many as
// any has, if that is more than half. The best come first, and the newest among equals.
func Search(ix Index, q Query) (*Hits, error) {
	wanted := slices.Compact(slices.Sorted(slices.Values(words(q.Text))))
	if len(wanted) > maxQueryWords {
		return nil, haidaa.Errorf(400, "invalid_input", "search for at most %d words at a time", maxQueryWords)
	}
	hits := &Hits{Words: len(wanted)}
	postings, err := ix.Postings(nil, q.Tags[0])
	if err != nil || len(postings) == 0 || len(wanted) == 0 && strings.TrimSpace(q.Text) != "" {
		return hits, err
	}
	// A document's count is of the tags that it has, and only once it has all, of the words.
	size := postings[len(postings)-1].Doc + 1
	counts, scores, tags := make([]uint8, size), make([]float32, size), uint8(len(q.Tags))
	within := 0
	for i, tag := range q.Tags {
		if within = 0; i > 0 {
			if postings, err = ix.Postings(postings[:0], tag); err != nil {
				return nil, err
			}
		}
		for _, p := range postings {
			if p.Doc < size && counts[p.Doc] == uint8(i) {
				counts[p.Doc]++
				within++
			}
		}
	}
	for _, word := range wanted {
		if postings, err = ix.Postings(postings[:0], word); err != nil {
			return nil, err
		}
		// Rarity counts only what may be seen, so the order gives nothing else away.
		postings = slices.DeleteFunc(postings, func(p Posting) bool { return p.Doc >= size || counts[p.Doc] < tags })
		rarity := float32(math.Log1p((float64(within-len(postings)) + 0.5) / (float64(len(postings)) + 0.5)))
		for _, p := range postings {
			counts[p.Doc]++
			scores[p.Doc] += rarity * float32(p.Weight)
		}
	}
	most := slices.Max(counts)
	if hits.Matched = int(most) - int(tags); hits.Matched < 0 || hits.Words > 0 && 2*hits.Matched <= hits.Words {
		return &Hits{Words: hits.Words}, nil
	}
	hits.Docs, hits.Total = best(counts, scores, most, q.Offset+q.Limit)
	hits.Docs = hits.Docs[min(q.Offset, len(hits.Docs)):]
	return hits, nil
}

// best returns the first n of the documents with this count, and how many there are.
func best(counts []uint8, scores []float32, count uint8, n int) (docs []uint32, total int) {
	trim := func() {
		slices.SortFunc(docs, func(a, b uint32) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(b, a)) })
		docs = docs[:min(n, len(docs))]
	}
	bar := float32(-1)
	for doc, has := range slices.Backward(counts) {
		if has != count {
			continue
		}
		if total++; n > 0 && scores[doc] > bar {
			if docs = append(docs, uint32(doc)); len(docs) == 2*n {
				trim()
				bar = scores[docs[n-1]]
			}
		}
	}
	trim()
	return docs, total
}

// Memory is an Index of documents that are added in order.
type Memory map[string][]Posting

// Add adds a document.
func (m Memory) Add(doc uint32, terms Terms) {
	for term, weight := range terms {
		m[term] = append(m[term], Posting{doc, weight})
	}
}

// Postings implements Index.
func (m Memory) Postings(dst []Posting, term string) ([]Posting, error) {
	return append(dst, m[term]...), nil
}
