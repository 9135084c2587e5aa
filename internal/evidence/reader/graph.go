package reader

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/index"
	"sluice/internal/rawjson"
)

// Library is the published side of a notebook or of a service.
type Library interface {
	// Get returns one record with its signed bytes if there are any, and the current snapshot.
	Get(ctx context.Context, id string) (*haidaa.Record, string, error)
	// View runs f on one whole, current snapshot, perhaps more than once. A
	// service is asked for at most pages pages; 0 is as many as are allowed.
	View(ctx context.Context, pages int, f func(Graph) error) error
	// Projects answers one of the Contracts for project records.
	Projects(ctx context.Context, tool string, a Args) (Answer, error)
}

// Graph is one snapshot of the published records, each indexed by its Terms.
type Graph interface {
	index.Index
	Snapshot() string
	Load(doc uint32) (*haidaa.Record, error)
	// Find fails with haidaa.ErrNotFound.
	Find(id string) (*haidaa.Record, error)
}

// Everything is the term that every record has.
const Everything = "all="

// DependsOn is the term of the records that depend on id.
func DependsOn(id string) string { return index.Tag("on", id) }

// Retracts is the term of the retractions of id.
func Retracts(id string) string { return index.Tag("retracts", id) }

// Terms returns what a record is found by.
func Terms(r *haidaa.Record) index.Terms {
	tags := []string{Everything, index.Tag("kind", r.Kind()), index.Tag("actor", r.Actor), index.Tag("key", r.Key)}
	for _, id := range r.Dependencies() {
		tags = append(tags, DependsOn(id))
	}
	if r.Type == haidaa.Retraction {
		tags = append(tags, Retracts(r.Text("target")))
	}
	texts := []string{r.Text("context"), r.Text("reason")}
	for name, value := range rawjson.Members(rawjson.Get(r.Content, "attributes")) {
		if string(name) != "inline_text" || !isProof(r) {
			texts = append(texts, rawjson.Text(value))
		}
	}
	return index.Weigh(r.Title(), texts, tags)
}

// view runs f on the snapshot that a caller named, if any, and answers with what f returns.
func view[T any](ctx context.Context, l Library, pages int, snapshot string, f func(Graph) (T, error)) (answer Answer, err error) {
	err = l.View(ctx, pages, func(g Graph) error {
		if snapshot != "" && snapshot != g.Snapshot() {
			return haidaa.ErrRestart
		}
		data, err := f(g)
		answer = Answer{rawjson.From(data), g.Snapshot()}
		return err
	})
	return answer, err
}

// Page is one page of a search.
type Page[T any] struct {
	Items     []T  `json:"items"`
	Total     int  `json:"total"`
	NextAfter *int `json:"next_after"`
	Words     int  `json:"words,omitzero"`
	Matched   int  `json:"words_matched,omitzero"`
}

// Find searches for text among the documents that have the first tag, and each of
// the others that has a value. It pages as a asks.
func Find[T any](ix index.Index, text string, tags []string, a Args, load func(doc uint32) (T, error)) (*Page[T], error) {
	others := slices.DeleteFunc(tags[1:], func(tag string) bool { return strings.HasSuffix(tag, "=") })
	hits, err := index.Search(ix, index.Query{Text: text, Tags: tags[:1+len(others)], Offset: a.After, Limit: cmp.Or(a.Limit, DefaultLimit)})
	if err != nil {
		return nil, err
	}
	page := &Page[T]{Total: hits.Total, Words: hits.Words, Matched: hits.Matched}
	if next := a.After + len(hits.Docs); next < hits.Total {
		page.NextAfter = &next
	}
	for _, doc := range hits.Docs {
		item, err := load(doc)
		if err != nil {
			return nil, err
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}

func searchIn(g Graph, a Args) (*Page[*Summary], error) {
	if a.NodeType != "" {
		a.NodeType = haidaa.NodePrefix + strings.TrimPrefix(a.NodeType, haidaa.NodePrefix)
	}
	tags := []string{Everything, index.Tag("kind", a.NodeType), index.Tag("kind", a.RelationType), index.Tag("actor", a.Actor), index.Tag("key", a.Key)}
	return Find(g, a.Text, tags, a, func(doc uint32) (*Summary, error) {
		r, err := g.Load(doc)
		if err != nil {
			return nil, err
		}
		return Summarize(r), nil
	})
}

func search(ctx context.Context, l Library, a Args) (Answer, error) {
	return view(ctx, l, 0, a.Snapshot, func(g Graph) (*Page[*Summary], error) { return searchIn(g, a) })
}

// Census counts what is published.
type Census struct {
	Total    int            `json:"total"`
	ByKind   map[string]int `json:"by_kind"`
	Recent   []*Summary     `json:"recent"`
	Complete bool           `json:"complete"`
}

// Scan loads one whole snapshot, and answers with its Census.
func Scan(ctx context.Context, l Library, pages int) (Answer, error) {
	return view(ctx, l, pages, "", func(g Graph) (*Census, error) {
		newest, err := searchIn(g, Args{Limit: 10})
		if err != nil {
			return nil, err
		}
		c := &Census{newest.Total, map[string]int{}, newest.Items, true}
		for _, kind := range append([]string{haidaa.Claim, haidaa.Observation, haidaa.Method, haidaa.Artifact, haidaa.Retraction}, haidaa.Relations...) {
			postings, err := g.Postings(nil, index.Tag("kind", kind))
			if err != nil {
				return nil, err
			} else if len(postings) > 0 {
				c.ByKind[kind] = len(postings)
			}
		}
		return c, nil
	})
}

func get(ctx context.Context, l Library, a Args) (Answer, error) {
	r, snapshot, err := l.Get(ctx, a.ID)
	if err != nil {
		return Answer{}, err
	} else if a.Snapshot != "" && a.Snapshot != snapshot {
		return Answer{}, haidaa.ErrRestart
	}
	return Answer{rawjson.From(describe(r, a)), snapshot}, nil
}

// surroundings is what lies one hop from a record. The last four lists are paged together.
type surroundings struct {
	Record       *Summary   `json:"record"`
	Dependencies []*Summary `json:"dependencies"`
	// Retractions are of the record, and of the relations on this page.
	Retractions []*Summary `json:"retractions"`
	Relations   []*Summary `json:"relations"`
	// Neighbours are the relations' other ends, and Dependents the nodes that have the record as a parent.
	Neighbours []*Summary `json:"neighbours"`
	Dependents []*Summary `json:"dependents"`

	Complete  bool   `json:"complete"`
	NextAfter *int   `json:"next_after"`
	Notice    string `json:"notice"`
}

func oneHop(ctx context.Context, l Library, a Args) (Answer, error) {
	return view(ctx, l, 0, a.Snapshot, func(g Graph) (*surroundings, error) {
		r, err := g.Find(a.ID)
		if err != nil {
			return nil, err
		}
		w := &walk{graph: g, seen: map[string]bool{r.ID: true}}
		s := &surroundings{Record: Summarize(r), Notice: "Only published records are shown. An unpublished challenge or retraction may exist."}
		s.Dependencies, s.Retractions = w.find(r.Dependencies()...), w.retractions(r.ID)
		dependents := w.postings(DependsOn(r.ID))
		s.Complete = a.After == 0 && len(dependents) <= MaxLimit
		if dependents = dependents[min(a.After, len(dependents)):]; len(dependents) > MaxLimit {
			dependents, s.NextAfter = dependents[:MaxLimit], new(a.After+MaxLimit)
		}
		for _, d := range w.load(dependents) {
			switch d.Type {
			case haidaa.Retraction: // its own are listed already, and any other only has it as a parent
			case haidaa.EdgeAssert:
				s.Relations, s.Retractions = append(s.Relations, Summarize(d)), append(s.Retractions, w.retractions(d.ID)...)
				s.Neighbours = append(s.Neighbours, w.find(d.Text("subject"), d.Text("object"))...)
			default:
				s.Dependents = append(s.Dependents, Summarize(d))
			}
		}
		return s, w.err
	})
}

// walk reads a graph, and keeps the first error.
type walk struct {
	graph Graph
	seen  map[string]bool
	err   error
}

func (w *walk) ok(err error) bool {
	w.err = cmp.Or(w.err, err)
	return err == nil
}

func (w *walk) postings(term string) []index.Posting {
	postings, err := w.graph.Postings(nil, term)
	w.ok(err)
	return postings
}

func (w *walk) load(postings []index.Posting) (records []*haidaa.Record) {
	for _, p := range postings {
		if r, err := w.graph.Load(p.Doc); w.ok(err) {
			records = append(records, r)
		}
	}
	return records
}

func (w *walk) retractions(id string) (found []*Summary) {
	for _, r := range w.load(w.postings(Retracts(id))) {
		found = append(found, Summarize(r))
	}
	return found
}

// find skips what it has returned before. Records are published with their dependencies, so a missing one is a fault.
func (w *walk) find(ids ...string) (found []*Summary) {
	for _, id := range ids {
		if w.seen[id] {
			continue
		}
		w.seen[id] = true
		r, err := w.graph.Find(id)
		if haidaa.Code(err) == "not_found" {
			err = haidaa.Errorf(502, "incomplete_history", "the service has published a record without its dependency %s", id)
		}
		if w.ok(err) {
			found = append(found, Summarize(r))
		}
	}
	return found
}
