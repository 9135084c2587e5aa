package notebook

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/index"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const maxProjects = 1000

// constitution is a project's terms. A contribution remembers the digest of those it came in under.
type constitution struct {
	Owner      string `json:"owner_key"`
	Template   string `json:"template"`
	Preset     string `json:"preset"`
	Membership string `json:"membership_mode"`
	Directory  string `json:"directory"`
	Content    string `json:"content_visibility"`
	Text       struct {
		Title     string `json:"title"`
		Objective string `json:"objective"`
	} `json:"contributed"`
}

func (c *constitution) digest() string {
	return rawjson.Digest("sluice/evidence-constitution/v1", rawjson.From(c))
}

// searchable reports whether a search across projects sees this one.
func (c *constitution) searchable() bool {
	return c.Directory == haidaa.Listed && c.Content == haidaa.PublicContent
}

type project struct {
	constitution
	id, head string
	seq      int64
}

const selectProjects = `SELECT id, seq, head, constitution FROM evidence_projects `

func scanProject(row store.Row) (*project, error) {
	p, terms := &project{}, []byte{}
	if err := row.Scan(&p.id, &p.seq, &p.head, &terms); err != nil {
		return nil, notFound(err)
	}
	return p, json.Unmarshal(terms, &p.constitution)
}

func findProject(from store.Reader, id string) (*project, error) {
	if !haidaa.IsProject(id) {
		return nil, haidaa.ErrNotFound
	}
	return scanProject(from.Row(selectProjects+`WHERE id = $1`, id))
}

type role int

const (
	stranger role = iota
	// candidate is a key that may join: it is invited, or membership is open.
	candidate
	member
)

// enter returns a project and what key is to it. To a stranger, one that is unlisted and private does not exist.
func enter(from store.Reader, id, key string) (*project, role, error) {
	p, err := findProject(from, id)
	if err != nil {
		return nil, stranger, err
	}
	var joined int64
	switch err := from.Row(`SELECT joined FROM evidence_members WHERE project = $1 AND member = $2`, id, key).Scan(&joined); {
	case err == nil:
		return p, candidate + role(joined), nil
	case !errors.Is(err, store.ErrNoRows):
		return nil, stranger, err
	case key != "" && p.Membership == haidaa.OpenMembership:
		return p, candidate, nil
	case p.Directory == haidaa.Unlisted && p.Content == haidaa.MembersOnly:
		return nil, stranger, haidaa.ErrNotFound
	}
	return p, stranger, nil
}

func forbidden(why string) error { return haidaa.Errorf(403, "forbidden", "%s", why) }

// Execute carries out a command whose signature and host have been checked, and
// returns its audit record. For an exact retry, fresh is false.
func (n *Notebook) Execute(c *haidaa.Command) (record rawjson.Value, fresh bool, err error) {
	err = n.store.Write(func(tx *store.Tx) error {
		err := tx.Row(`SELECT record FROM evidence_commands WHERE id = $1`, c.ID).Scan((*[]byte)(&record))
		if fresh = errors.Is(err, store.ErrNoRows); !fresh {
			return err
		}
		p, err := admitCommand(tx, c)
		if err != nil {
			return err
		}
		p.seq++
		record, p.head = haidaa.NewAuditRecord(n.key, c, p.seq, time.Now())
		err = tx.Exec(`INSERT INTO evidence_commands (project, seq, id, reviewed, record, command) VALUES ($1, $2, $3, $4, $5, $6)`,
			p.id, p.seq, c.ID, c.Action.Target, []byte(record), []byte(c.Envelope))
		if err == nil {
			err = p.apply(tx, c)
		}
		if err != nil {
			return err
		}
		listed := map[string]int64{haidaa.Listed: 1}[p.Directory]
		return tx.Exec(`INSERT INTO evidence_projects (id, listed, seq, head, constitution) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE
			SET listed = excluded.listed, seq = excluded.seq, head = excluded.head, constitution = excluded.constitution`,
			p.id, listed, p.seq, p.head, []byte(rawjson.From(p.constitution)))
	})
	return record, fresh, err
}

// admitCommand returns the project on which the signer may run this command now.
func admitCommand(tx *store.Tx, c *haidaa.Command) (*project, error) {
	operation := c.Action.Operation
	if !haidaa.Fresh(c.Created) {
		return nil, haidaa.Errorf(400, "stale_command", "created_at is more than %s from this host's clock", haidaa.MaxSkew)
	} else if operation == "start" {
		return newProject(tx, c)
	}
	switch p, who, err := enter(tx, c.Project, c.Key); {
	case err != nil:
		return nil, err
	case operation == "join" && who == member:
		return nil, haidaa.Errorf(409, "already_member", "this key has joined already")
	case who == stranger:
		return nil, forbidden("this project takes only the keys that its owner has invited")
	case operation != "join" && who != member:
		return nil, forbidden("join the project first")
	case c.Key != p.Owner && (operation == "configure" || operation == "invite"):
		return nil, forbidden("only the project's owner can do that")
	case c.ExpectedHead != p.head:
		return nil, haidaa.ErrProjectRestart
	case p.seq >= haidaa.MaxProjectRecords && !p.closedBy(c.Action):
		return nil, haidaa.Errorf(409, "project_full", "a project holds at most %d records; its owner can still make it unlisted and private", haidaa.MaxProjectRecords)
	default:
		return p, nil
	}
}

// closedBy reports whether an action hides a project that shows. A member who fills the log must not prevent that.
func (p *project) closedBy(a haidaa.Action) bool {
	return a.Directory == haidaa.Unlisted && a.Content == haidaa.MembersOnly && (p.Directory != a.Directory || p.Content != a.Content)
}

func newProject(tx *store.Tx, c *haidaa.Command) (*project, error) {
	var all, same int64
	switch err := tx.Row(`SELECT count(*), count(CASE WHEN id = $1 THEN 1 END) FROM evidence_projects`, c.Project).Scan(&all, &same); {
	case err != nil:
		return nil, err
	case same > 0 || c.ExpectedHead != haidaa.ZeroHash:
		return nil, haidaa.Errorf(409, "invalid_start", "a project starts with a new id and the zero hash as its head")
	case all >= maxProjects:
		return nil, haidaa.Errorf(409, "too_many_projects", "a notebook holds at most %d projects", maxProjects)
	}
	a := c.Action
	p := &project{id: c.Project, constitution: constitution{
		Owner: c.Key, Template: a.Template, Preset: a.Preset, Membership: a.Membership, Directory: haidaa.Unlisted, Content: haidaa.MembersOnly,
	}}
	p.Text.Title, p.Text.Objective = a.Title, a.Objective
	return p, nil
}

func (p *project) apply(tx *store.Tx, c *haidaa.Command) error {
	a := c.Action
	if p.Preset == "curated" && a.Membership == haidaa.OpenMembership {
		return haidaa.Errorf(422, "schema_violation", "a curated project must be invite_only")
	}
	switch a.Operation {
	case "start", "join":
		return tx.Exec(`INSERT INTO evidence_members (project, member, joined) VALUES ($1, $2, 1) ON CONFLICT (project, member) DO UPDATE SET joined = 1`, p.id, c.Key)
	case "invite":
		return tx.Exec(`INSERT INTO evidence_members (project, member, joined) VALUES ($1, $2, 0) ON CONFLICT DO NOTHING`, p.id, a.Member)
	case "configure":
		return p.configure(tx, a)
	case "contribute":
		return p.contribute(tx, c)
	}
	return p.review(tx, c)
}

func (p *project) configure(tx *store.Tx, a haidaa.Action) error {
	was := p.searchable()
	if p.Directory, p.Content, p.Membership = a.Directory, a.Content, a.Membership; p.searchable() == was {
		return nil
	}
	postings, err := projectIndex(tx).Postings(nil, inProject(p.id))
	change := &index.Change{Tx: tx, Prefix: projectPrefix, Remove: was}
	for _, posting := range postings {
		err = cmp.Or(err, change.Put(posting.Doc, index.Terms{searchableTag: 0}))
	}
	return cmp.Or(err, change.Flush())
}

func (p *project) contribute(tx *store.Tx, c *haidaa.Command) error {
	k := &contribution{Contribution: c.Action.Contribution, author: c.Key}
	if _, err := p.find(tx, k.ID); !errors.Is(err, haidaa.ErrNotFound) {
		return cmp.Or(err, haidaa.Errorf(409, "duplicate_contribution", "the project has a contribution %s already", k.ID))
	}
	for _, r := range k.Relationships {
		if _, err := p.find(tx, r.Target); errors.Is(err, haidaa.ErrNotFound) {
			return haidaa.Errorf(422, "missing_dependency", "the project has no contribution %s", r.Target)
		} else if err != nil {
			return err
		}
	}
	err := tx.Row(`INSERT INTO evidence_contributions (doc, project, id, seq, constitution, review)
		VALUES ((SELECT coalesce(max(doc), 0) + 1 FROM evidence_contributions), $1, $2, $3, $4, 'unreviewed') RETURNING doc`,
		p.id, k.ID, p.seq, p.digest()).Scan(&k.doc)
	if err != nil {
		return err
	}
	return p.index(tx, k, false)
}

func (p *project) review(tx *store.Tx, c *haidaa.Command) error {
	k, err := p.find(tx, c.Action.Target)
	switch {
	case err != nil:
		return err
	case c.Key != p.Owner && (p.Preset == "curated" || c.Action.Decision == "quarantine"):
		return forbidden("only the owner can quarantine, or review in a curated project")
	case c.Key == k.author && c.Key != p.Owner && c.Action.Decision == "support":
		return forbidden("a contribution cannot be supported by its author")
	}
	reviews, err := p.reviews(tx, k.ID)
	if err != nil {
		return err
	}
	// The gravest of the reviewers' standing decisions counts.
	state := "supported"
	for _, grave := range [][2]string{{"challenge", "challenged"}, {"quarantine", quarantined}} {
		if slices.ContainsFunc(reviews, func(r *haidaa.Command) bool { return r.Action.Decision == grave[0] }) {
			state = grave[1]
		}
	}
	if (state == quarantined) != (k.review == quarantined) {
		err = p.index(tx, k, state == quarantined)
	}
	return cmp.Or(err, tx.Exec(`UPDATE evidence_contributions SET review = $1 WHERE doc = $2`, state, k.doc))
}

// reviews returns each reviewer's latest word on a contribution.
func (p *project) reviews(from store.Reader, id string) ([]*haidaa.Command, error) {
	all, err := store.All(from, func(row store.Row) (*haidaa.Command, error) {
		var envelope []byte
		if err := row.Scan(&envelope); err != nil {
			return nil, err
		}
		return storedCommand(envelope)
	}, `SELECT command FROM evidence_commands WHERE project = $1 AND reviewed = $2 ORDER BY seq DESC`, p.id, id)
	if err != nil {
		return nil, err
	}
	heard := map[string]bool{}
	return slices.DeleteFunc(all, func(c *haidaa.Command) (superseded bool) {
		superseded, heard[c.Key] = heard[c.Key], true
		return superseded
	}), nil
}

func storedCommand(envelope []byte) (*haidaa.Command, error) {
	c := &haidaa.Command{Envelope: envelope}
	return c, json.Unmarshal(rawjson.Get(envelope, "body"), c)
}
