package pin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/signed"
	"sluice/internal/store"
)

// Summary is where one item stands, over all client profiles.
type Summary struct {
	Source string `json:"source"`
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	State  State  `json:"state"`
	Reason string `json:"reason,omitzero"`
	// Offered is false for a pin that has outlived its item.
	Offered bool `json:"offered"`
	// Hash, Definition and Provenance are those of the newest pin, if there is one.
	Hash       string             `json:"hash,omitzero"`
	Definition rawjson.Value      `json:"-"`
	Provenance *signed.Provenance `json:"provenance,omitzero"`
	// Variants are the hashes that other profiles have pinned.
	Variants []string `json:"variants,omitzero"`
}

// Change is an offer that is held back, with all that a reviewer needs.
type Change struct {
	Source string `json:"source"`
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Profiles are those that were shown this offer. Partly says that others last saw something else.
	Profiles []string `json:"profiles"`
	Partly   bool     `json:"partly,omitzero"`
	Pinned   Version  `json:"pinned,omitzero"`
	Offered  Version  `json:"offered"`
	// Chain and AddedScopes are set where the offer has a verified signature.
	Chain       signed.Chain `json:"chain,omitzero"`
	AddedScopes []string     `json:"addedScopes,omitempty"`
	// Hints point at what deserves a second look. They do not detect injection.
	Hints []string `json:"hints,omitempty"`
}

// Label names the item as commands take it.
func (c Change) Label() string { return Label(c.Source, c.Kind, c.Name) }

// Sources returns the sources that have been listed.
func (p *Pins) Sources() ([]string, error) {
	return store.All(p.store, scanText, `SELECT source FROM pin_profiles UNION SELECT source FROM pins ORDER BY source`)
}

// each calls f for every item that a selector names: all for "", or SOURCE, or
// SOURCE/NAME, where * in NAME stands for any text. Naming nothing is an error.
func (p *Pins) each(selector string, f func(source string, item siblings)) error {
	sources, err := p.Sources()
	if err != nil {
		return err
	}
	source, pattern, _ := strings.Cut(selector, "/")
	if selector != "" {
		if !slices.Contains(sources, source) {
			hint := "`sluice tools` lists the configured servers, and a host lists a wrapped one"
			if len(sources) > 0 {
				hint = config.Suggest(source, sources)
			}
			return fmt.Errorf("no source named %q has been listed yet; %s", source, hint)
		}
		sources = []string{source}
	}
	for _, source := range sources {
		records, err := p.loadRecords(p.store, source)
		if err != nil {
			return err
		}
		items, found := byItem(records), false
		var names []string
		for _, r := range records {
			if r != items[r.key][0] {
				continue
			}
			if names = append(names, r.label()); pattern == "" || config.Match(pattern, r.label()) {
				found = true
				f(source, items[r.key])
			}
		}
		if pattern != "" && !found {
			return fmt.Errorf("%s has nothing named %q; %s", source, pattern, config.Suggest(pattern, names))
		}
	}
	return nil
}

// List returns the items that a selector names, with those that wait first.
// A selector is "" for all, SOURCE, or SOURCE/NAME with * for any text.
func (p *Pins) List(selector string) ([]Summary, error) {
	var all []Summary
	err := p.each(selector, func(source string, item siblings) {
		s := Summary{Source: source, Kind: item[0].kind, Name: item[0].name, State: Pinned}
		if r := item.newest(anyVersion); r != nil {
			s.Hash, s.Definition, s.Provenance = r.pin.Hash, r.pin.Definition, r.pin.Provenance
		}
		for _, r := range item {
			s.Offered = s.Offered || r.place > 0
			if r.pin.Hash != "" && r.pin.Hash != s.Hash && !slices.Contains(s.Variants, r.pin.Hash) {
				s.Variants = append(s.Variants, r.pin.Hash)
			}
			if item.holdsBack(r) {
				status := held(item.baseline(r.profile, r.offer.Version), r.offer)
				s.State, s.Reason = status.State, status.Reason
			}
		}
		all = append(all, s)
	})
	rank := map[State]int{Pinned: 1}
	slices.SortStableFunc(all, func(a, b Summary) int { return cmp.Compare(rank[a.State], rank[b.State]) })
	return all, err
}

// holdsBack reports whether r's offer still waits: another profile may have pinned it since.
func (s siblings) holdsBack(r *record) bool {
	return r.waits() && (r.offer.problem != "" || s.covering(r.profile, r.offer.Version) == nil)
}

// Changes returns what waits for review among the items that a selector names.
func (p *Pins) Changes(selector string) ([]Change, error) {
	var changes []Change
	err := p.each(selector, func(source string, item siblings) {
		var own []Change
		for _, r := range item {
			if item.holdsBack(r) {
				own = merge(own, change(source, r, item.baseline(r.profile, r.offer.Version)))
			}
		}
		for _, c := range own {
			c.Partly = len(c.Profiles) < len(item)
			changes = append(changes, c)
		}
	})
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	all, err := p.List("")
	known := mentionsOf(all)
	for i := range changes {
		changes[i].Hints = hints(changes[i], known)
	}
	return changes, err
}

// merge adds c to the changes of its item, or only its profiles if others were shown the same.
func merge(changes []Change, c Change) []Change {
	for i, o := range changes {
		if o.Reason == c.Reason && o.Offered.terms() == c.Offered.terms() && o.Pinned.terms() == c.Pinned.terms() {
			changes[i].Profiles = append(changes[i].Profiles, c.Profiles...)
			return changes
		}
	}
	return append(changes, c)
}

func change(source string, r *record, baseline Version) Change {
	status := held(baseline, r.offer)
	c := Change{
		Source: source, Kind: r.kind, Name: r.name, State: status.State, Reason: status.Reason,
		Profiles: []string{r.profile}, Pinned: baseline, Offered: r.offer.Version,
	}
	if now := r.offer.Provenance; now != nil {
		c.AddedScopes = now.AddedScopes(baseline.claims())
		if baseline.Hash != "" {
			c.Chain = now.Follows(baseline.claims())
		}
	}
	return c
}

// ErrMoved reports that what was reviewed is no longer what waits.
var ErrMoved = errors.New("it changed again after it was shown; nothing was accepted, so review it anew")

// Subject is what a person agrees to in accepting changes.
func Subject(changes []Change) rawjson.Value {
	type move struct {
		Item   string   `json:"item"`
		From   string   `json:"from,omitzero"`
		To     string   `json:"to"`
		Scopes []string `json:"scopes,omitempty"`
	}
	moves := make([]move, len(changes))
	for i, c := range changes {
		moves[i] = move{c.Label(), c.Pinned.Hash, c.Offered.Hash, c.Offered.claims().Scopes}
	}
	return rawjson.Set(nil, rawjson.From(moves), "accept")
}

// Accept pins exactly the definitions in changes, or none of them. by names the person.
func (p *Pins) Accept(changes []Change, by string, authority signed.Authority) error {
	_, err := p.ledger.Change(func(tx *store.Tx) (entries []ledger.Entry, err error) {
		proof, err := authority(tx)
		if err != nil {
			return nil, err
		}
		sources := map[string]map[key]siblings{}
		for _, c := range changes {
			if sources[c.Source] == nil {
				records, err := p.loadRecords(tx, c.Source)
				if err != nil {
					return nil, err
				}
				sources[c.Source] = byItem(records)
			}
			item := sources[c.Source][key{c.Kind, c.Name}]
			for _, profile := range c.Profiles {
				r := item.of(profile)
				switch {
				case r == nil || r.offer.terms() != c.Offered.terms():
					return nil, fmt.Errorf("%s: %w", c.Label(), ErrMoved)
				case r.offer.problem != "":
					return nil, fmt.Errorf("%s cannot be accepted, because %s; see `sluice trust list` and signing in sluice.yaml", c.Label(), r.offer.problem)
				}
				r.setPin(c.Offered, item)
				if err := p.save(tx, c.Source, r); err != nil {
					return nil, err
				}
				e := entry(c.Source, r, Pinned, byReview, c.Pinned.Hash)
				// One proof covers them all, so only the first entry holds it.
				e.Caller, e.Data, proof = by, rawjson.Set(e.Data, proof, "proof"), nil
				entries = append(entries, e)
			}
		}
		return entries, tx.Touch()
	})
	return err
}
