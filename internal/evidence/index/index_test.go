package index

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

func TestRanking(t *testing.T) {
	m := Memory{}
	for doc, d := range [][2]string{
		{"Cache eviction", "why the CACHE drops keys"},
		{"Build times", "a long note that mentions a cache once among many other words about the compiler"},
		{"Ｆｕｌｌｗｉｄｔｈ caches", "cafe\u0301"},
		{"数据库的锁", "the lock"},
	} {
		m.Add(uint32(doc), Weigh(d[0], d[:], []string{"all="}))
	}
	for text, want := range map[string][]uint32{
		"":                    {3, 2, 1, 0},
		"cache":               {0, 2, 1},
		"compiler cache":      {1},
		"compiler cache rust": {1},
		"compiler rust":       nil,
		"fullwidth CAFÉ":      {2},
		"数据":                  {3},
		"all=":                nil,
		"?!":                  nil,
	} {
		if hits, err := Search(m, Query{Text: text, Tags: []string{"all="}, Limit: 10}); err != nil || !slices.Equal(hits.Docs, want) || hits.Total != len(want) {
			t.Errorf("%q gave %+v, %v; want %v", text, hits, err, want)
		}
	}
}

func TestTablePagesAsAFullSortWould(t *testing.T) {
	s, random := sluicetest.State(t).Store, rand.New(rand.NewPCG(1, 2))
	weights := map[uint32]uint8{}
	change := func(remove bool, docs []uint32) {
		err := s.Write(func(tx *store.Tx) (err error) {
			c := &Change{Tx: tx, Remove: remove}
			for _, doc := range docs {
				weights[doc] = uint8(1 + random.IntN(9))
				err = cmp.Or(err, c.Put(doc, Terms{"all=": 0, "word": weights[doc]}))
			}
			return cmp.Or(err, c.Flush())
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	docs := []uint32{blockSize - 1, blockSize}
	for _, n := range random.Perm(4000)[:150] {
		docs = append(docs, uint32(4*n+1))
	}
	change(false, docs)
	change(true, docs[100:])
	docs = docs[:100]
	slices.SortFunc(docs, func(a, b uint32) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(b, a)) })
	var paged []uint32
	for offset := 0; offset < 110; offset += 7 {
		hits, err := Search(Table{From: s}, Query{"word", []string{"all="}, offset, 7})
		if err != nil || hits.Total != len(docs) {
			t.Fatal(hits, err)
		}
		paged = append(paged, hits.Docs...)
	}
	if !slices.Equal(paged, docs) {
		t.Errorf("got %v\nwant %v", paged, docs)
	}
}
