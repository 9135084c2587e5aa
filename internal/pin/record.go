package pin

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"sluice/internal/rawjson"
	"sluice/internal/signed"
	"sluice/internal/store"
)

// Version is one definition of an item. The zero Version is none.
type Version struct {
	Hash       string             `json:"hash"`
	Definition rawjson.Value      `json:"definition"`
	Provenance *signed.Provenance `json:"provenance,omitzero"`
}

func (v Version) claims() signed.Claims {
	if v.Provenance == nil {
		return signed.Claims{Hash: v.Hash}
	}
	return v.Provenance.Claims
}

func (v Version) provenance() rawjson.Value {
	if v.Provenance == nil {
		return nil
	}
	return rawjson.From(v.Provenance)
}

// terms tells apart the versions that a reviewer must tell apart.
func (v Version) terms() string { return string(rawjson.From(v.claims())) }

// covers reports whether trusting v means trusting an offer. A signature over
// the same definition can still ask for more, or be an older one played again.
func (v Version) covers(offer Version) bool {
	if v.Hash != offer.Hash || v.Provenance == nil || offer.Provenance == nil {
		return v.Hash == offer.Hash
	}
	was, now := v.claims(), offer.claims()
	return now.Server == was.Server && now.Compare(was) >= 0 && len(now.AddedScopes(was)) == 0
}

// offer is a version as a source offers it, with the reason if its signature was refused.
type offer struct {
	Version
	problem string
}

// record is a row of the pins table: one item, as one client profile sees it.
type record struct {
	key
	profile  string
	place    int
	founding bool
	pinnedAt int64
	pin      Version
	offer    offer
}

func (r *record) waits() bool { return r.offer.Hash != "" }

// siblings are the records of one item.
type siblings []*record

// of returns the record for a profile, or nil.
func (s siblings) of(profile string) *record {
	for _, r := range s {
		if r.profile == profile {
			return r
		}
	}
	return nil
}

// newest returns the last pinned of the records whose pin passes the test, or nil.
func (s siblings) newest(test func(Version) bool) (newest *record) {
	for _, r := range s {
		if r.pin.Hash != "" && test(r.pin) && (newest == nil || r.pinnedAt > newest.pinnedAt) {
			newest = r
		}
	}
	return newest
}

func anyVersion(Version) bool { return true }

// reachable returns the record with a pin that passes the test and counts for a profile, or nil.
// A profile follows another's pin forward, but not back to one older than its own.
func (s siblings) reachable(profile string, test func(Version) bool) *record {
	own := s.of(profile)
	if own != nil && own.pin.Hash != "" && test(own.pin) {
		return own
	}
	other := s.newest(test)
	if other != nil && own != nil && own.pinnedAt > other.pinnedAt {
		return nil
	}
	return other
}

// covering returns the record whose pin lets a profile use an offer, or nil.
func (s siblings) covering(profile string, offer Version) *record {
	return s.reachable(profile, func(pin Version) bool { return pin.covers(offer) })
}

// baseline returns the pin that an offer to a profile is compared with: the
// one that it claims to replace, or else the profile's own, or else the newest.
func (s siblings) baseline(profile string, offer Version) Version {
	named := func(pin Version) bool { return pin.Hash == offer.claims().Prior }
	if r := cmp.Or(s.reachable(profile, named), s.reachable(profile, anyVersion)); r != nil {
		return r.pin
	}
	return Version{}
}

// continuedBy reports whether a signed offer follows on from baseline with no more scopes, and is newer than every pin.
func (s siblings) continuedBy(baseline, offer Version) bool {
	was, now := baseline.claims(), offer.claims()
	return baseline.Hash != "" && now.Follows(was) == signed.Continuous && len(now.AddedScopes(was)) == 0 &&
		s.newest(func(pin Version) bool { return pin.claims().Compare(now) >= 0 }) == nil
}

func byItem(records []*record) map[key]siblings {
	items := make(map[key]siblings, len(records))
	for _, r := range records {
		items[r.key] = append(items[r.key], r)
	}
	return items
}

func loadProfiles(db store.Reader, source string) ([]string, error) {
	return store.All(db, scanText, `SELECT profile FROM pin_profiles WHERE source = $1 ORDER BY profile`, source)
}

func scanText(row store.Row) (text string, err error) {
	err = row.Scan(&text)
	return text, err
}

func (p *Pins) loadRecords(db store.Reader, source string) ([]*record, error) {
	records, err := store.All(db, p.scanRecord, `SELECT kind, name, profile, place, founding, pinned_at,
		pin_hash, pin_definition, pin_provenance, offer_hash, offer_definition, offer_provenance, offer_problem
		FROM pins WHERE source = $1 ORDER BY kind DESC, name, profile`, source)
	if err != nil {
		return nil, fmt.Errorf("the pins of %s cannot be read: %w", source, err)
	}
	return records, nil
}

func (p *Pins) scanRecord(row store.Row) (*record, error) {
	var r record
	var pinProvenance, offerProvenance []byte
	err := row.Scan(&r.kind, &r.name, &r.profile, &r.place, &r.founding, &r.pinnedAt,
		&r.pin.Hash, (*[]byte)(&r.pin.Definition), &pinProvenance,
		&r.offer.Hash, (*[]byte)(&r.offer.Definition), &offerProvenance, &r.offer.problem)
	err = errors.Join(err, p.unseal(&r.pin), p.unseal(&r.offer.Version))
	if len(pinProvenance) > 0 {
		err = errors.Join(err, json.Unmarshal(pinProvenance, &r.pin.Provenance))
	}
	if len(offerProvenance) > 0 {
		err = errors.Join(err, json.Unmarshal(offerProvenance, &r.offer.Provenance))
	}
	return &r, err
}

func (p *Pins) seal(v Version) []byte {
	if len(v.Definition) == 0 {
		return nil
	}
	return p.box.Seal(v.Definition, []byte(v.Hash))
}

func (p *Pins) unseal(v *Version) (err error) {
	if len(v.Definition) > 0 {
		v.Definition, err = p.box.Open(v.Definition, []byte(v.Hash))
	}
	return err
}

// save writes r, or deletes it if it holds neither a pin nor an offer.
func (p *Pins) save(tx *store.Tx, source string, r *record) error {
	err := tx.Exec(`DELETE FROM pins WHERE source = $1 AND kind = $2 AND name = $3 AND profile = $4`,
		source, string(r.kind), r.name, r.profile)
	if err != nil || r.pin.Hash == "" && !r.waits() {
		return err
	}
	founding := 0
	if r.founding {
		founding = 1
	}
	return tx.Exec(`INSERT INTO pins (source, kind, name, profile, place, founding, pinned_at,
		pin_hash, pin_definition, pin_provenance, offer_hash, offer_definition, offer_provenance, offer_problem)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`,
		source, string(r.kind), r.name, r.profile, r.place, founding, r.pinnedAt,
		r.pin.Hash, p.seal(r.pin), []byte(r.pin.provenance()),
		r.offer.Hash, p.seal(r.offer.Version), []byte(r.offer.provenance()), r.offer.problem)
}
