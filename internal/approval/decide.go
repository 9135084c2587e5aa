package approval

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// maxReason is how many characters of a person's reason are accepted.
const maxReason = 4000

// ErrClosed reports an answer to a request that needs none any more.
var ErrClosed = errors.New("it takes no further answer")

// Decision is a person's answer to a request.
type Decision struct {
	Approve bool
	// Standing also lets this caller use this tool with any arguments, until
	// Until or, if that is zero, always.
	Standing bool
	Until    time.Time
	// Reason goes in the ledger and, with a no, to the model.
	Reason string
}

// Accepts returns why the request cannot take this decision, whoever gives it.
// An approval can be withdrawn by a no until it is spent.
func (r *Request) Accepts(dec Decision) error {
	switch {
	case !r.Open(), r.State == Approved && dec.Approve:
		return fmt.Errorf("request %s is already %s: %w", r.ID, r.State, ErrClosed)
	case dec.Approve && dec.Standing && r.Firm:
		return fmt.Errorf("request %s can be approved only once: no standing approval lifts what holds it", r.ID)
	case len([]rune(dec.Reason)) > maxReason:
		return fmt.Errorf("the reason is longer than %d characters", maxReason)
	}
	return nil
}

// Decide records an answer. w.Signature, if any, is over Request.Statement(dec).
// The request stays Pending while its quorum is short.
func (d *Desk) Decide(id string, dec Decision, w Word) (*Request, error) {
	var r *Request
	_, err := d.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		rec, err := d.read(tx, byID, id)
		if err != nil {
			return nil, err
		}
		r = &rec.Request
		entry, err := d.decide(tx, rec, dec, w)
		if err != nil {
			return nil, err
		}
		return []ledger.Entry{entry}, d.save(tx, rec)
	})
	if err != nil {
		return nil, err
	}
	d.wake()
	return r, nil
}

func (d *Desk) decide(tx *store.Tx, rec *record, dec Decision, w Word) (entry ledger.Entry, err error) {
	r := &rec.Request
	if err := r.Accepts(dec); err != nil {
		return entry, err
	}
	auth, err := d.authority.Get()
	if err != nil {
		return entry, err
	}
	statement := r.Statement(dec)
	proof, err := auth.approvers.eligible(r).prove(statement, w, dec.Approve && r.Signed)
	if err != nil {
		return entry, err
	}

	status := string(Denied)
	r.Proofs = append(r.Proofs, proof)
	if dec.Approve {
		if slices.Contains(r.Signers, proof.By) {
			return entry, fmt.Errorf("%s has already signed request %s, which needs %d approvers", proof.By, r.ID, r.Quorum)
		}
		auth.tally(r, d.now())
		if status = statusSigned; r.State == Approved {
			status = string(Approved)
		}
	} else {
		r.State, r.Denial = Denied, dec.Reason
	}
	if r.State != Pending {
		r.Expires = d.now().Add(time.Duration(rec.UseWithin) * time.Second)
	}
	if statement.Standing != nil {
		if err := d.addStanding(tx, r.ID, proof); err != nil {
			return entry, err
		}
	}
	entry = r.entry(proof.By, status)
	entry.Data = rawjson.From(entryData{Reason: dec.Reason, Proof: &proof})
	return entry, nil
}

// entryData is the data of this package's ledger entries.
type entryData struct {
	Reason string `json:"reason,omitzero"`
	Proof  *Proof `json:"proof,omitzero"`
}
