package notebook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/index"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// SnapshotRef is a project's head.
type SnapshotRef struct {
	ID       string `json:"id"`
	Sequence int64  `json:"sequence"`
	Head     string `json:"head_hash"`
}

func (p *project) ref() SnapshotRef {
	return SnapshotRef{fmt.Sprintf("project-v1-%d-%s", p.seq, p.head), p.seq, p.head}
}

// Entry is what one needs to know to join a project or send it a command.
type Entry struct {
	ID           string       `json:"project_id"`
	Constitution constitution `json:"constitution"`
	Digest       string       `json:"constitution_digest"`
	Snapshot     SnapshotRef  `json:"snapshot_ref"`
}

func (p *project) entry() Entry { return Entry{p.id, p.constitution, p.digest(), p.ref()} }

// Entry returns a project's entry, if key may know of it. An empty key is anyone.
func (n *Notebook) Entry(id, key string) (Entry, error) {
	p, _, err := enter(n.store, id, key)
	if err != nil {
		return Entry{}, err
	}
	return p.entry(), nil
}

// Directory returns the listed projects, and those that key has joined or is invited to.
func (n *Notebook) Directory(key string) (entries []Entry, err error) {
	projects, err := store.All(n.store, scanProject,
		selectProjects+`WHERE listed = 1 OR id IN (SELECT project FROM evidence_members WHERE member = $1) ORDER BY id`, key)
	if err != nil {
		return nil, err
	}
	for _, p := range projects {
		entries = append(entries, p.entry())
	}
	return entries, nil
}

// Audit returns a page of a project's signed commands and their records, to a member.
func (n *Notebook) Audit(id, key string, after int64, limit int) ([]rawjson.Value, error) {
	if _, who, err := enter(n.store, id, key); err != nil || who != member {
		return nil, cmp.Or(err, haidaa.ErrNotFound)
	}
	return store.All(n.store, func(row store.Row) (rawjson.Value, error) {
		var record, command []byte
		err := row.Scan(&record, &command)
		return fmt.Appendf(nil, `{"record":%s,"command":%s}`, record, command), err
	}, `SELECT record, command FROM evidence_commands WHERE project = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, int64(limit))
}

// public returns a project whose content anyone may read, as of the snapshot if one is given.
func (n *Notebook) public(id, snapshot string) (*project, error) {
	p, err := findProject(n.store, id)
	if err != nil || p.Content != haidaa.PublicContent {
		return nil, cmp.Or(err, haidaa.ErrNotFound)
	} else if snapshot != "" && snapshot != p.ref().ID {
		return nil, haidaa.ErrProjectRestart
	}
	return p, nil
}

// Projects implements reader.Library.
func (n *Notebook) Projects(_ context.Context, tool string, a reader.Args) (answer reader.Answer, err error) {
	id, target, _ := strings.Cut(cmp.Or(a.Project, strings.TrimPrefix(a.ID, "project:")), ":")
	if id == "" && a.Snapshot != "" {
		return answer, haidaa.Errorf(400, "invalid_input", "a snapshot belongs to one project, so give its project_id too")
	} else if id == "" {
		answer.Data, err = n.searchProjects(searchableTag, a)
		return answer, err
	}
	p, err := n.public(id, a.Snapshot)
	if err != nil {
		return answer, err
	}
	if answer.Snapshot = p.ref().ID; tool == reader.SearchProjects {
		answer.Data, err = n.searchProjects(inProject(id), a)
	} else if k, findErr := p.visible(n.store, target); findErr != nil {
		err = findErr
	} else if tool == reader.GetEvent {
		answer.Data = rawjson.From(p.describe(k, a))
	} else {
		answer.Data, err = n.projectContext(p, k, a)
	}
	_, moved := n.public(id, answer.Snapshot) // while it was being read
	return answer, cmp.Or(moved, err)
}

func (p *project) visible(from store.Reader, id string) (*contribution, error) {
	k, err := p.find(from, id)
	if err == nil && k.review == quarantined {
		err = haidaa.ErrNotFound
	}
	return k, err
}

type projectRecord struct {
	ID          string        `json:"event_id"`
	Project     string        `json:"project_id"`
	Type        string        `json:"record_type"`
	Author      string        `json:"author_key"`
	Sequence    int64         `json:"sequence"`
	Contributed rawjson.Value `json:"contributed"`
	Truncated   []string      `json:"truncated,omitempty"`

	Relationships []haidaa.Relationship `json:"relationships"`
	Trust         map[string]string     `json:"trust"`
	Snapshot      SnapshotRef           `json:"snapshot_ref"`
	Audit         rawjson.Value         `json:"audit_record,omitzero"`
	Signed        rawjson.Value         `json:"signed,omitzero"`
}

func (p *project) summarize(k *contribution) *projectRecord {
	return &projectRecord{
		ID: "project:" + p.id + ":" + k.ID, Project: p.id, Type: k.Type, Author: k.author, Sequence: k.seq,
		Contributed:   rawjson.From(map[string]string{"title": k.Title, "description": k.Summary, "project_title": p.Text.Title}),
		Relationships: k.Relationships, Snapshot: p.ref(),
		Trust: map[string]string{
			"publication_state": "unpublished", "trust_scope": "project_local", "scientific_assessment": "unverified", "review_state": k.review,
			"constitution_digest_at_admission": k.constitution, "constitution_digest_now": p.digest(),
		},
	}
}

func (p *project) describe(k *contribution, a reader.Args) *projectRecord {
	r := p.summarize(k)
	r.Contributed, r.Truncated = reader.Clip(rawjson.Delete(rawjson.From(k.Contribution), "contribution_id", "type", "relationships"), a.TextLimit())
	if r.Audit = k.record; a.FullText {
		r.Signed = rawjson.Set(nil, k.command, "contributed", "command")
	}
	return r
}

func (n *Notebook) projectPage(text string, tags []string, a reader.Args) (*reader.Page[*projectRecord], error) {
	return reader.Find(projectIndex(n.store), text, tags, a, func(doc uint32) (*projectRecord, error) {
		k, err := scanContribution(n.store.Row(selectContributions+`WHERE k.doc = $1`, int64(doc)))
		if err != nil {
			return nil, err
		}
		p, err := n.public(k.project, "")
		if errors.Is(err, haidaa.ErrNotFound) || k.review == quarantined { // since the index was read
			return nil, haidaa.ErrProjectRestart
		} else if err != nil {
			return nil, err
		}
		return p.summarize(k), nil
	})
}

func (n *Notebook) searchProjects(within string, a reader.Args) (rawjson.Value, error) {
	page, err := n.projectPage(a.Query, []string{within, index.Tag("kind", a.RecordType), index.Tag("key", a.Author)}, a)
	return rawjson.From(page), err
}

func (n *Notebook) projectContext(p *project, k *contribution, a reader.Args) (rawjson.Value, error) {
	page, err := n.projectPage("", []string{p.refersTo(k.ID)}, reader.Args{After: a.After, Limit: reader.MaxLimit})
	reviews, reviewsErr := p.reviews(n.store, k.ID)
	if err := cmp.Or(err, reviewsErr); err != nil {
		return nil, err
	}
	c := struct {
		Record       *projectRecord   `json:"record"`
		Dependencies []*projectRecord `json:"dependencies"`
		Dependents   []*projectRecord `json:"dependents"`
		Reviews      []rawjson.Value  `json:"reviews"`
		Complete     bool             `json:"complete"`
		NextAfter    *int             `json:"next_after"`
		Notice       string           `json:"notice"`
	}{
		Record: p.summarize(k), Dependents: page.Items, Complete: len(page.Items) == page.Total, NextAfter: page.NextAfter,
		Notice: "Quarantined records are left out. Reviews are local to the project.",
	}
	for _, r := range k.Relationships {
		if d, err := p.visible(n.store, r.Target); err == nil {
			c.Dependencies = append(c.Dependencies, p.summarize(d))
		} else if !errors.Is(err, haidaa.ErrNotFound) {
			return nil, err
		}
	}
	for _, r := range reviews {
		reason, cut := reader.Clip(rawjson.Quote(r.Action.Reason), reader.ShortText)
		c.Reviews = append(c.Reviews, fmt.Appendf(nil, `{"reviewer_key":%q,"decision":%q,"contributed":{"reason":%s},"truncated":%t}`, r.Key, r.Action.Decision, reason, cut != nil))
	}
	return rawjson.From(c), nil
}
