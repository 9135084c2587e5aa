// Package notebook is an evidence service's state, in Sluice's store: one
// namespace's log with its receipts, the part that a person has published, and projects.
//
// Signed bytes never change once admitted. Publishing and suppressing only
// change who may read them.
package notebook

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strconv"
	"time"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Notebook is safe for concurrent use, also with other processes.
type Notebook struct {
	store  *store.Store
	ledger *ledger.Ledger
	key    ed25519.PrivateKey
	// Namespace and ServerKey follow from the home's keys, and so never change.
	Namespace, ServerKey string
}

// Open returns the notebook in s.
func Open(s *store.Store, l *ledger.Ledger, ring *keys.Ring) *Notebook {
	key := ring.Ed25519("evidence notebook")
	return &Notebook{s, l, key, haidaa.UUID(ring.Seed("evidence namespace")), haidaa.KeyID(key)}
}

// Admit checks a signed event and appends it, unpublished. For one that is
// there already, it returns the first receipt, and fresh is false.
func (n *Notebook) Admit(envelope []byte) (r *haidaa.Record, fresh bool, err error) {
	if r, err = haidaa.ParseEvent(envelope); err != nil {
		return nil, false, err
	}
	err = n.store.Write(func(tx *store.Tx) (err error) {
		fresh, err = n.AdmitIn(tx, r)
		return err
	})
	return r, fresh, err
}

// AdmitIn is Admit for an event that has passed haidaa.ParseEvent. It sets the record's Receipt.
func (n *Notebook) AdmitIn(tx *store.Tx, r *haidaa.Record) (fresh bool, err error) {
	if rawjson.Text(rawjson.Get(r.Envelope, "body", "namespace_id")) != n.Namespace {
		return false, haidaa.Errorf(422, "namespace_mismatch", "the event is signed for another namespace than %s", n.Namespace)
	}
	if first, err := find(tx, r.ID); err == nil {
		*r = *first
		return false, nil
	} else if !errors.Is(err, haidaa.ErrNotFound) {
		return false, err
	}
	if err := checkDependencies(tx, r); err != nil {
		return false, err
	}
	var last []byte
	var previous *haidaa.Checkpoint
	if err := tx.Row(`SELECT seq, receipt FROM evidence_events ORDER BY seq DESC LIMIT 1`).Scan(&r.Sequence, &last); err == nil {
		previous = &haidaa.Checkpoint{Sequence: strconv.FormatInt(r.Sequence, 10), Hash: rawjson.Text(rawjson.Get(last, "receipt_hash"))}
	} else if !errors.Is(err, store.ErrNoRows) {
		return false, err
	}
	r.Sequence++
	r.Receipt = haidaa.NewReceipt(n.key, n.Namespace, previous, r.ID, time.Now())
	return true, tx.Exec(`INSERT INTO evidence_events (seq, id, published, receipt, envelope) VALUES ($1, $2, 0, $3, $4)`,
		r.Sequence, r.ID, []byte(r.Receipt), []byte(r.Envelope))
}

func checkDependencies(tx *store.Tx, r *haidaa.Record) error {
	for _, id := range r.Dependencies() {
		switch d, err := find(tx, id); {
		case errors.Is(err, haidaa.ErrNotFound):
			return haidaa.Errorf(422, "missing_dependency", "%s has not been admitted to this namespace", id)
		case err != nil:
			return err
		case d.Type == haidaa.Retraction:
			return haidaa.Errorf(422, "invalid_dependency", "%s is a retraction, which can be neither cited nor retracted", id)
		case id == r.Text("target") && (d.Key != r.Key || d.Actor != r.Actor):
			return haidaa.Errorf(403, "not_author", "only the key and actor that signed %s can retract it", id)
		}
	}
	return nil
}

const selectEvents = `SELECT seq, published, receipt, envelope FROM evidence_events `

func scanEvent(row store.Row) (*haidaa.Record, error) {
	var seq, published int64
	var receipt, envelope []byte
	if err := row.Scan(&seq, &published, &receipt, &envelope); err != nil {
		return nil, notFound(err)
	}
	r := haidaa.NewRecord(envelope)
	r.Sequence, r.Published, r.Receipt = seq, published == 1, receipt
	return r, nil
}

func notFound(err error) error {
	if errors.Is(err, store.ErrNoRows) {
		return haidaa.ErrNotFound
	}
	return err
}

func find(from store.Reader, id string) (*haidaa.Record, error) {
	if !haidaa.IsHash(id) {
		return nil, haidaa.ErrNotFound
	}
	return scanEvent(from.Row(selectEvents+`WHERE id = $1`, id))
}

func load(from store.Reader, seq uint32) (*haidaa.Record, error) {
	return scanEvent(from.Row(selectEvents+`WHERE seq = $1`, int64(seq)))
}

// Admitted returns an event of the private log, published or not.
func (n *Notebook) Admitted(id string) (*haidaa.Record, error) { return find(n.store, id) }

// Lookup is Admitted for a person, who may give a sequence number instead.
func (n *Notebook) Lookup(name string) (*haidaa.Record, error) {
	r, err := find(n.store, name)
	if seq, notNumber := strconv.ParseUint(name, 10, 32); notNumber == nil {
		r, err = load(n.store, uint32(seq))
	}
	if errors.Is(err, haidaa.ErrNotFound) {
		err = fmt.Errorf("the notebook has no event %q; `sluice evidence list` shows those it has", name)
	}
	return r, err
}

// Log returns the events after a sequence number, oldest first. A limit of 0 is all.
func (n *Notebook) Log(after int64, limit int, onlyUnpublished bool) ([]*haidaa.Record, error) {
	query := selectEvents + `WHERE seq > $1 ORDER BY seq LIMIT $2`
	if onlyUnpublished {
		query = selectEvents + `WHERE seq > $1 AND published = 0 ORDER BY seq LIMIT $2`
	}
	return store.All(n.store, scanEvent, query, after, cmp.Or(int64(limit), 1<<62))
}

// Receipts calls f with the whole chain, in order.
func (n *Notebook) Receipts(f func(rawjson.Value) error) error {
	for after := int64(0); ; {
		records, err := n.Log(after, 256, false)
		if err != nil || len(records) == 0 {
			return err
		}
		for _, r := range records {
			if after, err = r.Sequence, f(r.Receipt); err != nil {
				return err
			}
		}
	}
}
