package notebook

import (
	"cmp"
	"slices"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/index"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// quarantined is the review state that keeps a contribution out of the index and of every anonymous read.
const quarantined = "quarantined"

// Project records have an index of their own, so none can turn up in the published graph.
const (
	projectPrefix = "project:"
	searchableTag = "searchable="
)

func projectIndex(from store.Reader) index.Table {
	return index.Table{From: from, Prefix: projectPrefix}
}

func inProject(id string) string { return index.Tag("in", id) }

func (p *project) refersTo(id string) string { return index.Tag("on", p.id+":"+id) }

type contribution struct {
	*haidaa.Contribution
	doc, seq                      int64
	project, constitution, review string
	author                        string
	record, command               rawjson.Value
}

const selectContributions = `SELECT k.doc, k.seq, k.project, k.constitution, k.review, c.record, c.command
	FROM evidence_contributions k JOIN evidence_commands c ON c.project = k.project AND c.seq = k.seq `

func scanContribution(row store.Row) (*contribution, error) {
	k := &contribution{}
	if err := row.Scan(&k.doc, &k.seq, &k.project, &k.constitution, &k.review, (*[]byte)(&k.record), (*[]byte)(&k.command)); err != nil {
		return nil, notFound(err)
	}
	c, err := storedCommand(k.command)
	k.Contribution, k.author = c.Action.Contribution, c.Key
	return k, err
}

func (p *project) find(from store.Reader, id string) (*contribution, error) {
	return scanContribution(from.Row(selectContributions+`WHERE k.project = $1 AND k.id = $2`, p.id, id))
}

// index adds a contribution to the index, or removes it.
func (p *project) index(tx *store.Tx, k *contribution, remove bool) error {
	tags := []string{inProject(p.id), index.Tag("kind", k.Type), index.Tag("key", k.author)}
	if p.searchable() {
		tags = append(tags, searchableTag)
	}
	for _, r := range k.Relationships {
		tags = append(tags, p.refersTo(r.Target))
	}
	texts := slices.Concat([]string{k.Title, k.Summary, k.Content}, k.Assumptions, k.Evidence)
	for _, value := range rawjson.Members(k.DeadEnd) {
		texts = append(texts, rawjson.Text(value))
	}
	change := &index.Change{Tx: tx, Prefix: projectPrefix, Remove: remove}
	return cmp.Or(change.Put(uint32(k.doc), index.Weigh(k.Title, texts, tags)), change.Flush())
}
