package gate

import (
	"context"
	"fmt"
	"slices"

	"sluice/internal/pin"
	"sluice/internal/rawjson"
)

// The administrator's lock file only takes away: what it holds must still be pinned in the user's home.

const reasonLocked = "this machine's lock file does not hold its definition"

// locks reports whether the lock file has a say over a source.
func (s *setup) locks(m *Mount) bool { return s.lock != nil && (!m.Builtin || m.Foreign) }

// applyLock reads the lock file, and shuts the sources that it lacks, so that they never start.
func (s *setup) applyLock() (err error) {
	path := s.config.Managed.Lock
	if path == "" {
		return nil
	}
	if s.lock, err = pin.ReadLock(path); err != nil {
		return err
	}
	for _, m := range s.mounts {
		if _, held := s.lock.Sources[m.Name]; !held && s.locks(m) {
			m.Tools = shut{fmt.Errorf("%s lists the sources that this machine's administrator allows, and %q is not among them", path, m.Name)}
		}
	}
	return nil
}

// holdToLock holds back the items that the lock file lacks, whatever the user has accepted.
func (v *view) holdToLock(statuses []pin.Status) {
	if !v.setup.locks(v.mount) {
		return
	}
	hashes := map[offerKey][]string{}
	for _, item := range v.setup.lock.Sources[v.mount.Name].Items {
		key := offerKey{item.Kind, item.Name}
		hashes[key] = append(hashes[key], item.Hash)
	}
	for i, item := range v.listing.Items {
		if locked := hashes[offerKey{item.Kind, item.Name}]; locked == nil {
			statuses[i] = pin.Status{State: pin.New, Reason: reasonLocked}
		} else if !slices.Contains(locked, item.Hash) {
			statuses[i] = pin.Status{State: pin.Drifted, Reason: reasonLocked}
		}
	}
}

// shut stands in for a source that must not be used.
type shut struct{ why error }

func (s shut) Catalog(context.Context, *Peer, Need) (*Catalog, error) { return nil, s.why }

func (s shut) Call(context.Context, *Admitted) (rawjson.Value, error) { return nil, s.why }

func (shut) Close() error { return nil }
