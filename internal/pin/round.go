package pin

import (
	"bytes"
	"slices"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/signed"
	"sluice/internal/store"
)

// The rules by which a definition comes to be pinned, as the ledger names them.
const (
	byFirstUse   = "first-use"
	byCapability = "client-capability"
	byBinary     = "built-in"
	byUpdate     = "signed-update"
	bySignature  = "signature"
	byReturn     = "matches-pin"
	byReview     = "review"
)

// round compares one listing with the store.
type round struct {
	pins    *Pins
	listing *Listing
	offers  []offer
	strict  bool
	// dependent are the items that only a client of a new profile is shown.
	dependent    map[key]bool
	relistFailed bool

	judgement
}

// judgement is what judge finds, and what save would write.
type judgement struct {
	profiles []string
	items    map[key]siblings
	statuses []Status
	verdicts []verdict
	dirty    []*record
	entries  []ledger.Entry
}

// verdict is as much of a status as is worth recording again when it changes.
type verdict struct {
	state         State
	terms, reason string
}

func (r *round) judge(db store.Reader) error {
	l := r.listing
	// Profiles come first: if another process's first use commits between the
	// two reads, this round finds news and is judged again in a transaction.
	profiles, err := loadProfiles(db, l.Source)
	if err != nil {
		return err
	}
	records, err := r.pins.loadRecords(db, l.Source)
	if err != nil {
		return err
	}
	r.judgement = judgement{profiles: profiles, items: byItem(records), verdicts: make([]verdict, 0, len(l.Items))}
	listed := make(map[key]bool, len(l.Items))
	for i, item := range l.Items {
		listed[item.key()] = true
		r.judgeItem(i)
	}
	if l.Partial || l.told != nil {
		return nil
	}
	for _, gone := range records {
		if gone.profile == l.Profile && gone.place > 0 && gone.kind != App && !listed[gone.key] {
			gone.place, gone.offer = 0, offer{}
			r.dirty = append(r.dirty, gone)
		}
	}
	return nil
}

func (r *round) judgeItem(i int) {
	l, k, o := r.listing, r.listing.Items[i].key(), r.offers[i]
	others := r.items[k]
	was := others.of(l.Profile)
	if was == nil {
		was = &record{key: k, profile: l.Profile}
	}
	now, rule := r.decide(*was, others, o)
	if !l.Partial || now.place == 0 {
		now.place = i + 1
	}

	status := Status{State: Pinned, Definition: o.Definition, Provenance: o.provenance()}
	if now.waits() {
		status = held(others.baseline(l.Profile, o.Version), o)
	} else if !l.Builtin && !bytes.Equal(now.pin.Definition, o.Definition) {
		status.Definition = now.pin.Definition
	}
	if l.Partial && l.Signing != nil && !now.waits() {
		status.Provenance = now.pin.provenance()
	}
	v := verdict{status.State, o.terms(), status.Reason}
	r.statuses, r.verdicts = append(r.statuses, status), append(r.verdicts, v)

	// Two processes may see different definitions. Each says so once, and
	// again only if its own is held back and nothing is on record for review.
	if i < len(l.told) && l.told[i] == v && (!now.waits() || was.waits()) {
		return
	}
	offerChanged := now.offer.terms() != was.offer.terms() || now.offer.problem != was.offer.problem
	if !offerChanged && now.pin.terms() == was.pin.terms() && now.place == was.place {
		return
	}
	if rule != "" || offerChanged {
		r.entries = append(r.entries, entry(l.Source, &now, status.State, rule, others.baseline(l.Profile, o.Version).Hash))
	}
	if others.of(l.Profile) == nil {
		r.items[k] = append(others, was)
	}
	*was = now
	r.dirty = append(r.dirty, was)
}

// decide returns what becomes of a record given an offer, and the rule if that pins something.
func (r *round) decide(rec record, others siblings, o offer) (_ record, rule string) {
	l := r.listing
	baseline, covering := others.baseline(l.Profile, o.Version), others.covering(l.Profile, o.Version)
	trusted := ""
	if baseline.Hash == "" && !r.strict {
		trusted = r.firstUse(&rec, others)
	}
	switch {
	case o.problem != "":
		rec.offer, rec.founding = o, trusted != ""
		return rec, ""
	case covering != nil:
		if rec.waits() {
			rule = byReturn
		}
		rec.pin, rec.pinnedAt, rec.offer = covering.pin, covering.pinnedAt, offer{}
		if o.claims().Compare(rec.pin.claims()) > 0 {
			rec.pin, rule = withSignatureOf(rec.pin, o.Version), bySignature
		}
		return rec, rule
	case l.Builtin:
		rule = byBinary
	case trusted != "":
		rule = trusted
	case o.Provenance != nil && l.Signing.AutoUpdate && others.continuedBy(baseline, o.Version):
		rule = byUpdate
	default:
		rec.offer = o
		return rec, ""
	}
	rec.setPin(o.Version, others)
	return rec, rule
}

// withSignatureOf keeps the pinned bytes, and takes the signature of an offer with the same hash.
func withSignatureOf(pin, offer Version) Version {
	pin.Provenance = offer.Provenance
	if signed.Embedded(offer.Definition) != "" {
		pin.Definition = rawjson.Set(pin.Definition, rawjson.Get(offer.Definition, "_meta", signed.MetaKey), "_meta", signed.MetaKey)
	}
	return pin
}

// firstUse returns the rule that trusts an item with no pin, if there is one.
func (r *round) firstUse(rec *record, others siblings) string {
	l := r.listing
	switch {
	case slices.ContainsFunc(others, func(o *record) bool { return o.founding }),
		rec.kind == App && len(others) == 0,
		!l.Partial && len(r.profiles) == 0:
		return byFirstUse
	case r.dependent[rec.key] && !slices.ContainsFunc(others, func(o *record) bool { return slices.Contains(r.profiles, o.profile) }):
		return byCapability
	}
	return ""
}

func (r *record) setPin(v Version, others siblings) {
	at := time.Now().UnixMicro()
	for _, other := range others { // the order of pins must not depend on whose clock is right
		at = max(at, other.pinnedAt+1)
	}
	r.pin, r.pinnedAt, r.offer, r.founding = v, at, offer{}, false
}

// held is the status of an offer that no pin covers.
func held(baseline Version, o offer) Status {
	switch {
	case o.problem != "":
		return Status{State: Unverified, Reason: o.problem}
	case baseline.Hash == "":
		return Status{State: New, Reason: "it has not been reviewed"}
	case baseline.Hash == o.Hash:
		return Status{State: Drifted, Reason: "the terms of its signature changed after it was pinned"}
	}
	return Status{State: Drifted, Reason: "its definition changed after it was pinned"}
}

func entry(source string, r *record, state State, rule, previous string) ledger.Entry {
	v := r.pin
	if r.waits() {
		v = r.offer.Version
	}
	if previous == v.Hash {
		previous = ""
	}
	data := rawjson.From(struct {
		Kind     Kind   `json:"kind"`
		Profile  string `json:"profile,omitzero"`
		Previous string `json:"previous,omitzero"`
		Problem  string `json:"problem,omitzero"`
	}{r.kind, r.profile, previous, r.offer.problem})
	return ledger.Entry{
		Kind: ledger.KindPin, Source: source, Tool: r.label(), Status: string(state), Rule: rule,
		Definition: v.Hash, Provenance: v.provenance(), Data: data,
	}
}

// newProfile reports whether the listing is the first whole one of its profile.
// After a failed Relist it does not count, so that the next one tries again.
func (r *round) newProfile() bool {
	l := r.listing
	return !l.Partial && l.told == nil && !r.relistFailed && !slices.Contains(r.profiles, l.Profile)
}

func (r *round) hasNews() bool { return len(r.dirty) > 0 || r.newProfile() }

func (r *round) save(tx *store.Tx) error {
	l := r.listing
	if r.newProfile() {
		if err := tx.Exec(`INSERT INTO pin_profiles (source, profile) VALUES ($1, $2)`, l.Source, l.Profile); err != nil {
			return err
		}
	}
	for _, rec := range r.dirty {
		if err := r.pins.save(tx, l.Source, rec); err != nil {
			return err
		}
	}
	if len(r.entries) == 0 || l.Builtin { // no other process's verdict can have changed
		return nil
	}
	return tx.Touch()
}
