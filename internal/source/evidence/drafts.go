package evidence

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/evidence/reader"
	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const (
	draftLife = 10 * time.Minute
	maxDrafts = 1000
)

// draft is all that a person sees and approves.
type draft struct {
	ID          string        `json:"draft_id"`
	Destination destination   `json:"destination"`
	EventID     string        `json:"event_id"`
	Body        rawjson.Value `json:"body"`
	// Discloses spells out the ledger proof in the body, if there is one.
	Discloses *reader.ProvenCall `json:"discloses_ledger_call,omitzero"`
	// Resend marks bytes from the outbox, which may have arrived before.
	Resend bool `json:"resend,omitzero"`
}

type destination struct {
	Service   string `json:"service"`
	Namespace string `json:"namespace_id"`
}

var errNoDraft = errors.New("you have no draft with that id; a draft lasts ten minutes, so make a new one with haidaa_draft_event")

// drafts are in the store, so that one outlives the process while it waits for a person. Each opens only for its caller.
type drafts struct {
	store *store.Store
	box   keys.Box
}

// put keeps a draft, unless there is one with its id.
func (ds drafts) put(caller string, d *draft, now time.Time) error {
	return ds.store.Write(func(tx *store.Tx) error {
		var count int
		tx.Queue(`DELETE FROM evidence_drafts WHERE expires <= $1`, now.UnixMilli())
		if err := tx.Row(`SELECT count(*) FROM evidence_drafts`).Scan(&count); err != nil {
			return err
		} else if count >= maxDrafts {
			return fmt.Errorf("there are %d drafts already; each expires after ten minutes", maxDrafts)
		}
		return tx.Exec(`INSERT INTO evidence_drafts (id, expires, draft) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			d.ID, now.Add(draftLife).UnixMilli(), ds.box.Seal(rawjson.From(d), []byte(d.ID+caller)))
	})
}

func (ds drafts) get(caller, id string, now time.Time) (*draft, error) {
	var sealed []byte
	err := ds.store.Row(`SELECT draft FROM evidence_drafts WHERE id = $1 AND expires > $2`, id, now.UnixMilli()).Scan(&sealed)
	if err != nil && !errors.Is(err, store.ErrNoRows) {
		return nil, err
	}
	plain, err := ds.box.Open(sealed, []byte(id+caller))
	if err != nil {
		return nil, errNoDraft
	}
	d := new(draft)
	return d, json.Unmarshal(plain, d)
}
