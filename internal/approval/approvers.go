package approval

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const (
	approversTable = "approvers"
	// proposalLife is how long a person has to sign an administrative change.
	proposalLife = 10 * time.Minute
	// maxSubject keeps a statement small enough for a ledger entry.
	maxSubject = 24 << 10
)

// ErrUnsigned reports a yes or a change that came without the signature it needs.
var ErrUnsigned = errors.New("this needs an approver's signature")

// Approver is one key of a person. Keys under one name count once toward a quorum.
type Approver struct {
	Name  string    `json:"name"`
	Key   string    `json:"key"`
	Added time.Time `json:"added,omitzero"`
}

func (a *Approver) id() string { return rawjson.Digest("sluice/approver/v1", rawjson.Quote(a.Key)) }

type roster []Approver

func (d *Desk) readRoster(from store.Reader) (roster, error) {
	rows, err := store.All(from, unseal[Approver](d, approversTable), `SELECT id, sealed FROM approvers`)
	if err != nil {
		return nil, err
	}
	all := make(roster, len(rows))
	for i, row := range rows {
		all[i] = *row
	}
	slices.SortFunc(all, func(a, b Approver) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Added.Compare(b.Added)) })
	return all, nil
}

func (all roster) byKey(key string) (Approver, bool) {
	i := slices.IndexFunc(all, func(a Approver) bool { return a.Key == key })
	if i < 0 {
		return Approver{}, false
	}
	return all[i], true
}

// spelling returns a key's one spelling, or "" if the text is no key.
func spelling(text string) string {
	key, err := ParseKey(text)
	if err != nil {
		return ""
	}
	return key.String()
}

// eligible returns the keys whose signatures count for r.
func (all roster) eligible(r *Request) roster {
	var named roster
	if len(r.Approvers) == 0 {
		named = slices.Clone(all)
	}
	for _, text := range r.Approvers {
		if key := spelling(text); key != "" {
			enrolled, _ := all.byKey(key)
			named = append(named, Approver{Name: cmp.Or(enrolled.Name, key), Key: key})
		}
		for _, a := range all {
			if a.Name == text {
				named = append(named, a)
			}
		}
	}
	if !r.NotOwn {
		return named
	}
	key := spelling(r.CallerKey)
	holder, _ := all.byKey(key)
	own := []string{r.Caller, r.Owner, strings.TrimPrefix(r.Owner, "user:"), holder.Name, key}
	return slices.DeleteFunc(named, func(a Approver) bool {
		return slices.ContainsFunc(own, func(name string) bool { return strings.EqualFold(name, a.Name) })
	})
}

// verify returns the name of the approver who signed p.
func (all roster) verify(p *Proof) (string, error) {
	a, ok := all.byKey(p.Key)
	if !ok {
		return "", errors.New("the signing key is not that of an approver who may decide this")
	}
	_, err := p.Verify()
	return a.Name, err
}

// prove checks a person's word for s. A signature that is given is checked, needed or not.
func (all roster) prove(s *Statement, w Word, needed bool) (p Proof, err error) {
	p = Proof{Word: w, Statement: string(s.Bytes())}
	if w.Signature != "" {
		p.Key = spelling(w.Key)
		p.By, err = all.verify(&p)
	} else if p.Key = ""; needed {
		err = ErrUnsigned
	}
	return p, err
}

// Approvers lists the enrolled keys by name.
func (d *Desk) Approvers() ([]Approver, error) { return d.readRoster(d.store) }

// Eligible lists the keys whose signatures would still count for r.
func (d *Desk) Eligible(r *Request) ([]Approver, error) {
	all, err := d.readRoster(d.store)
	return slices.DeleteFunc(all.eligible(r), func(a Approver) bool { return slices.Contains(r.Signers, a.Name) }), err
}

// Propose returns the statement for an administrative change, such as "pins accept".
// Whoever proposes keeps the statement and uses it once: it must not come back from a client.
func (d *Desk) Propose(what string, subject rawjson.Value) *Statement {
	if len(subject) > maxSubject {
		subject = rawjson.Set(nil, rawjson.Quote(rawjson.Digest("sluice/subject/v1", subject)), "digest")
	}
	return &Statement{Type: statementType, What: what, ID: newID(), Subject: subject, Time: d.now().UTC().Truncate(time.Second)}
}

// Authorize checks a person's word for a proposal, in the transaction that makes
// the change. The proof belongs in the change's ledger entry.
func (d *Desk) Authorize(tx *store.Tx, s *Statement, w Word) (Proof, error) {
	all, err := d.readRoster(tx)
	if err != nil {
		return Proof{}, err
	}
	if d.now().Sub(s.Time) > proposalLife {
		return Proof{}, errors.New("the change was proposed too long ago; start again")
	}
	return all.prove(s, w, len(all) > 0)
}

// Signer gives a person's word for a statement. It may take as long as a person does.
type Signer func(*Statement) (Word, error)

// change makes an administrative change with a person's word, and records it.
func (d *Desk) change(s *Statement, sign Signer, status string, apply func(*store.Tx, Proof) error) error {
	w, err := sign(s)
	if err != nil {
		return err
	}
	_, err = d.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		proof, err := d.Authorize(tx, s, w)
		if err != nil {
			return nil, err
		}
		entry := s.entry()
		entry.Status, entry.Caller, entry.Data = status, proof.By, rawjson.From(entryData{Proof: &proof})
		if err := apply(tx, proof); err != nil {
			return nil, err
		}
		return []ledger.Entry{entry}, tx.Touch()
	})
	return err
}

// Enrol adds a key for a person. From the first one on, only signatures count.
func (d *Desk) Enrol(name string, key Key, sign Signer) error {
	if ok, _ := regexp.MatchString(`^[\pL\pN][\pL\pN._@+-]{0,127}$`, name); !ok || spelling(name) != "" {
		return fmt.Errorf("%q cannot name an approver; use up to 128 letters, digits and ._@+-", name)
	}
	a := Approver{Name: name, Key: key.String()}
	s := d.Propose(whatEnrol, rawjson.From(a))
	a.Added = d.now()
	return d.change(s, sign, statusEnrolled, func(tx *store.Tx, _ Proof) error {
		n, err := tx.Count(`INSERT INTO approvers (id, sealed) VALUES ($1, $2) ON CONFLICT DO NOTHING`, a.id(), seal(d, approversTable, a.id(), a))
		if err == nil && n == 0 {
			return errors.New("this key is already enrolled; see `sluice approver list`")
		}
		return err
	})
}

// Remove takes a key off the roster. What it signed stops counting.
func (d *Desk) Remove(a Approver, sign Signer) error {
	s := d.Propose(whatRemove, rawjson.From(Approver{Name: a.Name, Key: a.Key}))
	return d.change(s, sign, statusRemoved, func(tx *store.Tx, _ Proof) error {
		return tx.Exec(`DELETE FROM approvers WHERE id = $1`, a.id())
	})
}
