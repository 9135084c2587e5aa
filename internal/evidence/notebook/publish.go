package notebook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/index"
	"sluice/internal/evidence/reader"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Release is a change to what is published, for a person to review.
type Release struct {
	Suppress bool
	// Records are in the order of the log.
	Records []*haidaa.Record

	snapshot string
}

// Plan returns the release that publishes these events, named as for Lookup, with
// all that they depend on or, with suppress, withdraws them with all that depends on them.
func (n *Notebook) Plan(ids []string, suppress bool) (release *Release, err error) {
	release = &Release{Suppress: suppress}
	if release.snapshot, err = snapshot(n.store); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for queue := slices.Clone(ids); len(queue) > 0; queue = queue[1:] {
		r, err := n.Lookup(queue[0])
		if err != nil {
			return nil, err
		} else if seen[r.ID] || r.Published != suppress {
			continue
		}
		seen[r.ID], release.Records = true, append(release.Records, r)
		next := r.Dependencies()
		if suppress {
			if next, err = n.dependents(r.ID); err != nil {
				return nil, err
			}
		}
		queue = append(queue, next...)
	}
	slices.SortFunc(release.Records, func(a, b *haidaa.Record) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return release, nil
}

func (n *Notebook) dependents(id string) (ids []string, err error) {
	postings, err := index.Table{From: n.store}.Postings(nil, reader.DependsOn(id))
	for _, p := range postings {
		r, err := load(n.store, p.Doc)
		if err != nil {
			return nil, err
		}
		ids = append(ids, r.ID)
	}
	return ids, err
}

// Verb is "publish" or "suppress".
func (r *Release) Verb() string {
	if r.Suppress {
		return "suppress"
	}
	return "publish"
}

// Subject names the release's events by their number and a digest of their ids.
func (r *Release) Subject() rawjson.Value {
	var ids []string
	for _, record := range r.Records {
		ids = append(ids, record.ID)
	}
	return fmt.Appendf(nil, `{"events":%d,"digest":%q,"first":%s}`,
		len(ids), rawjson.Digest("sluice/evidence-release/v1", rawjson.From(ids)), rawjson.From(ids[:min(len(ids), 8)]))
}

// Apply makes a release and records it in the ledger. It returns the new
// snapshot. authorize runs in the same transaction, and gives the person's proof.
func (n *Notebook) Apply(release *Release, by string, authorize func(*store.Tx) (rawjson.Value, error)) (now string, err error) {
	_, err = n.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		if before, err := snapshot(tx); err != nil || before != release.snapshot {
			return nil, cmp.Or(err, errors.New("someone else has published or suppressed events meanwhile; run this again"))
		}
		proof, err := authorize(tx)
		if err != nil {
			return nil, err
		}
		change := &index.Change{Tx: tx, Remove: release.Suppress}
		for _, r := range release.Records {
			tx.Queue(`UPDATE evidence_events SET published = 1 - published WHERE seq = $1`, r.Sequence)
			if err := change.Put(uint32(r.Sequence), reader.Terms(r)); err != nil {
				return nil, err
			}
		}
		if err := cmp.Or(change.Flush(), tx.Exec(`UPDATE evidence_publication SET revision = revision + 1`)); err != nil {
			return nil, err
		}
		now, err = snapshot(tx)
		data := rawjson.Set(release.Subject(), proof, "proof")
		return []ledger.Entry{{Kind: "evidence", Caller: by, Source: "evidence", Tool: now, Status: release.Verb(), Data: data}}, err
	})
	return now, err
}

func snapshot(from store.Reader) (string, error) {
	var revision int64
	err := from.Row(`SELECT revision FROM evidence_publication`).Scan(&revision)
	return fmt.Sprintf("publication-v1-%d", revision), err
}

// graph is the published records as of a snapshot, for as long as that is the newest.
type graph struct {
	index.Table
	snapshot string
}

func (g *graph) Snapshot() string { return g.snapshot }

func (g *graph) Load(doc uint32) (*haidaa.Record, error) { return g.public(load(g.From, doc)) }

func (g *graph) Find(id string) (*haidaa.Record, error) { return g.public(find(g.From, id)) }

func (g *graph) public(r *haidaa.Record, err error) (*haidaa.Record, error) {
	if err != nil || !r.Published {
		return nil, cmp.Or(err, haidaa.ErrNotFound)
	}
	retractions, err := g.Postings(nil, reader.Retracts(r.ID))
	r.Retracted = new(len(retractions) > 0)
	return r, err
}

// View implements reader.Library. It holds no lock: if a release comes between f's reads, f runs again.
func (n *Notebook) View(_ context.Context, _ int, f func(reader.Graph) error) error {
	newest, err := snapshot(n.store)
	for try := 0; err == nil && try < 3; try++ {
		viewed := newest
		failure := f(&graph{index.Table{From: n.store}, viewed})
		if newest, err = snapshot(n.store); newest == viewed {
			return cmp.Or(err, failure)
		}
	}
	return cmp.Or(err, haidaa.ErrRestart)
}

// Get implements reader.Library.
func (n *Notebook) Get(ctx context.Context, id string) (r *haidaa.Record, snapshot string, err error) {
	err = n.View(ctx, 0, func(g reader.Graph) (err error) {
		snapshot = g.Snapshot()
		r, err = g.Find(id)
		return err
	})
	return r, snapshot, err
}
