package pin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/rawjson"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

const lockFormat = "sluice/lock/v1"

// Removed is the state of an item that a lock file holds and its source no longer offers.
const Removed State = "removed"

// Lock is a file of pins for a team to commit. It holds whole definitions, so
// that a change to it can be reviewed like any other.
type Lock struct {
	Format  string                  `json:"format"`
	Sources map[string]LockedSource `json:"sources"`
}

// LockedSource is what one source is expected to offer.
type LockedSource struct {
	Profiles []string     `json:"profiles"`
	Items    []LockedItem `json:"items"`
}

// LockedItem is one pinned definition.
type LockedItem struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Profiles are those that are offered it. Nil stands for all of the source's.
	Profiles []string `json:"profiles,omitzero"`
	Hash     string   `json:"hash"`
	// Definition is left out if it holds a secret.
	Definition rawjson.Value `json:"definition,omitzero"`
}

// verbatim keeps half a surrogate pair as written, and with it the hash.
func verbatim() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true), json.Deterministic(true))
}

// Export returns a lock file of the pins whose items the sources still offer.
func (p *Pins) Export(sources []string, holdsSecret func(rawjson.Value) bool) ([]byte, error) {
	lock := Lock{lockFormat, map[string]LockedSource{}}
	for _, source := range sources {
		profiles, err := p.Profiles(source)
		if err != nil {
			return nil, err
		}
		var items []LockedItem
		err = p.each(source, func(_ string, item siblings) { items = append(items, lockItem(item, profiles)...) })
		if err != nil {
			return nil, err
		}
		for i := range items {
			if holdsSecret(items[i].Definition) {
				items[i].Definition = nil
			}
		}
		lock.Sources[source] = LockedSource{profiles, items}
	}
	text, err := json.Marshal(lock, verbatim())
	return []byte(visible.JSON(text) + "\n"), err
}

func lockItem(item siblings, profiles []string) (variants []LockedItem) {
	for _, r := range item {
		pin := item.baseline(r.profile, Version{})
		if r.place == 0 || r.kind == App || pin.Hash == "" || !slices.Contains(profiles, r.profile) {
			continue
		}
		i := slices.IndexFunc(variants, func(v LockedItem) bool { return v.Hash == pin.Hash })
		if i < 0 {
			i = len(variants)
			variants = append(variants, LockedItem{Kind: r.kind, Name: r.name, Hash: pin.Hash, Definition: rawjson.Canonical(pin.Definition)})
		}
		if variants[i].Profiles = append(variants[i].Profiles, r.profile); len(variants[i].Profiles) == len(profiles) {
			variants[i].Profiles = nil
		}
	}
	return variants
}

// ReadLock reads a lock file, and checks each hash against its definition.
func ReadLock(path string) (*Lock, error) {
	text, err := textfile.Read(path, 64<<20)
	if err != nil {
		return nil, err
	}
	lock := &Lock{}
	if err = rawjson.CheckLoose(text); err == nil {
		err = json.Unmarshal(text, lock, verbatim(), json.RejectUnknownMembers(true))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a lock file as `sluice pins export` writes it: %w", path, err)
	}
	if lock.Format != lockFormat || len(lock.Sources) == 0 {
		return nil, fmt.Errorf("%s is not a %s file with at least one source; `sluice pins export` writes one", path, lockFormat)
	}
	for name, source := range lock.Sources {
		if len(source.Profiles) == 0 {
			return nil, fmt.Errorf("%s: %s has no profiles to check; export the file again", path, name)
		}
		for _, item := range source.Items {
			if item.Hash == "" || item.Definition != nil && NewItem(item.Kind, item.Name, item.Definition).Hash != item.Hash {
				return nil, fmt.Errorf("%s: the definition of %s does not match its hash; keep the file as UTF-8 and unedited, or export it again",
					path, Label(name, item.Kind, item.Name))
			}
		}
	}
	return lock, nil
}

// Check lists a source under each of its profiles, and returns how it differs from the lock.
func (l *Lock) Check(source string, list func(profile string) ([]Item, error)) ([]Change, error) {
	var order []key
	found := map[key][]Change{}
	for _, profile := range l.Sources[source].Profiles {
		live, err := list(profile)
		if err != nil {
			return nil, err
		}
		locked := map[key]Version{}
		for _, item := range l.Sources[source].Items {
			if item.Profiles == nil || slices.Contains(item.Profiles, profile) {
				locked[key{item.Kind, item.Name}] = Version{Hash: item.Hash, Definition: item.Definition}
			}
		}
		differs := func(k key, state State, reason string, now Version) {
			c := Change{Source: source, Kind: k.kind, Name: k.name, State: state, Reason: reason, Pinned: locked[k], Offered: now}
			c.Profiles, c.Hints = []string{profile}, hints(c, nil)
			if found[k] == nil {
				order = append(order, k)
			}
			found[k] = merge(found[k], c)
		}
		gone := maps.Clone(locked)
		for _, item := range live {
			k, now := item.key(), Version{Hash: item.Hash, Definition: item.Definition}
			if delete(gone, k); locked[k].Hash == "" {
				differs(k, New, "the lock file does not hold it", now)
			} else if locked[k].Hash != item.Hash {
				differs(k, Drifted, "its definition differs from the lock file's", now)
			}
		}
		for _, item := range l.Sources[source].Items {
			if k := (key{item.Kind, item.Name}); gone[k].Hash == item.Hash {
				differs(k, Removed, "the source no longer offers it", Version{})
			}
		}
	}
	var changes []Change
	for _, k := range order {
		for _, c := range found[k] {
			c.Partly = len(c.Profiles) < len(l.Sources[source].Profiles)
			changes = append(changes, c)
		}
	}
	return changes, nil
}
