// Package pin remembers the definitions that were trusted, and holds back any other.
//
// A pin is keyed by source and item. It outlives its item, and only a person,
// or a publisher that the person has opted in to, moves it. Because servers
// tailor their lists to the client, an item has one pin for each client profile.
package pin

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"sluice/internal/config"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/signed"
	"sluice/internal/store"
)

// State says whether an item may be used. Only a Pinned one may.
type State string

// The states.
const (
	Pinned     State = "pinned"
	New        State = "new"
	Drifted    State = "drifted"
	Unverified State = "unverified" // it lacks the signature that the configuration demands
)

// Status is the verdict on one item.
type Status struct {
	State State
	// Definition is the pinned bytes, if State is Pinned. They are what must be
	// served and judged: an offer with the same hash may spell its hints otherwise.
	Definition rawjson.Value
	// Provenance is a signed.Provenance, if a signature was verified.
	Provenance rawjson.Value
	// Reason says why the item is held back, and quotes nothing of the source's.
	Reason string
}

// Listing is what a source offered at one moment. Pass the same pointer to
// Reconcile for as long as the offer stands: it remembers what is on record.
type Listing struct {
	Source  string
	Items   []Item
	Builtin bool
	Signing *config.Signing
	// Profile is the client capabilities that it was listed with: sorted and comma-separated.
	Profile string
	// Relist, if set, lists the source afresh as a client of another profile.
	Relist func(profile string) ([]Item, error)
	// Partial says nothing about other items. It is for an App's page, which
	// is read on demand, and for items that came from Pins.Pinned. Those may be
	// older than the registry, so their signatures are not checked: they may be
	// listed, but a call needs a whole listing.
	Partial bool

	mu   sync.Mutex
	told []verdict // by item, as of the last Reconcile
}

// Pins is the pins in a store. It is safe for concurrent use, also with other processes.
type Pins struct {
	store  *store.Store
	ledger *ledger.Ledger
	// box encrypts definitions, in which a server may repeat a secret that it was given.
	box keys.Box
}

// Open returns the pins in s.
func Open(s *store.Store, l *ledger.Ledger) *Pins { return &Pins{s, l, l.Box("pinned definitions")} }

// Reconcile returns the status of each item, having pinned what first use
// covers and recorded what waits for review. It writes only if there is news.
func (p *Pins) Reconcile(cfg config.Pins, l *Listing) ([]Status, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	offers, err := p.verify(l)
	if err != nil {
		return nil, err
	}
	r := round{pins: p, listing: l, offers: offers, strict: cfg.Strict()}
	if err := r.judge(p.store); err != nil {
		return nil, err
	}
	if r.needsRelist() {
		r.relist()
	}
	if r.hasNews() {
		_, err = p.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
			if err := r.judge(tx); err != nil { // another process may have come first
				return nil, err
			}
			return r.entries, r.save(tx)
		})
		if err != nil {
			return nil, err
		}
	}
	l.told = r.verdicts
	return r.statuses, nil
}

// Pinned returns, in order, the pinned items that a source last offered to a
// profile, so that it can be listed without being started.
func (p *Pins) Pinned(source, profile string) ([]Item, error) {
	records, err := p.loadRecords(p.store, source)
	records = slices.DeleteFunc(records, func(r *record) bool {
		return r.profile != profile || r.place == 0 || r.kind == App || r.waits()
	})
	slices.SortFunc(records, func(a, b *record) int { return a.place - b.place })
	items := make([]Item, len(records))
	for i, r := range records {
		items[i] = Item{r.kind, r.name, r.pin.Definition, r.pin.Hash}
	}
	return items, err
}

// Profiles returns the client profiles that a source has been listed with.
func (p *Pins) Profiles(source string) ([]string, error) { return loadProfiles(p.store, source) }

// verify checks the signatures that the listing's configuration demands.
func (p *Pins) verify(l *Listing) (offers []offer, err error) {
	var trust signed.Trust
	registry := signed.NewRegistry()
	if l.Signing != nil {
		if trust, err = signed.LoadTrust(p.store); err == nil && l.Signing.Registry != "" {
			registry, err = signed.ReadRegistry(string(l.Signing.Registry))
		}
		if err != nil {
			return nil, err
		}
	}
	offers = make([]offer, len(l.Items))
	for i, item := range l.Items {
		offers[i].Version = Version{Hash: item.Hash, Definition: item.Definition}
		publisher := l.Signing.Expected(item.Name)
		if publisher == "" || item.Kind != Tool || l.Partial {
			continue
		}
		want := signed.Want{Publisher: publisher, Server: l.Signing.Server, Tool: item.Name, Hash: item.Hash}
		provenance, err := trust.Verify(registry.Signatures[item.Name], want)
		if own := rawjson.Get(item.Definition, "_meta", signed.MetaKey); own != nil && err != nil {
			if provenance, err = trust.Verify(rawjson.Text(own), want); errors.Is(err, signed.ErrUnsigned) {
				err = signed.ErrBadSignature
			}
		}
		if offers[i].Provenance = provenance; err != nil {
			offers[i].problem = err.Error()
		}
	}
	return offers, nil
}

// needsRelist reports whether unknown items may be there only because the client can do something new.
func (r *round) needsRelist() bool {
	l := r.listing
	if r.strict || l.Relist == nil || l.Partial || l.told != nil ||
		!slices.ContainsFunc(r.statuses, func(s Status) bool { return s.State == New || s.State == Unverified }) {
		return false
	}
	return len(r.profiles) > 0 && len(missing(l.Profile, strings.Join(r.profiles, ","))) > 0
}

// relist finds the items that the nearest profile seen before is not shown.
func (r *round) relist() {
	l := r.listing
	nearest := slices.MinFunc(r.profiles, func(a, b string) int { return len(missing(l.Profile, a)) - len(missing(l.Profile, b)) })
	items, err := l.Relist(nearest)
	if err != nil {
		slog.Warn("cannot tell whether new tools depend on the client, so they wait for review", "source", l.Source, "error", err)
		r.relistFailed = true
		return
	}
	r.dependent = map[key]bool{}
	for _, item := range l.Items {
		r.dependent[item.key()] = true
	}
	for _, item := range items {
		delete(r.dependent, item.key())
	}
}

// missing returns the capabilities of profile that other lacks.
func missing(profile, other string) []string {
	has := strings.Split(other, ",")
	return slices.DeleteFunc(strings.Split(profile, ","), func(c string) bool { return c == "" || slices.Contains(has, c) })
}
