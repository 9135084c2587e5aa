package approval

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/pin"
	"sluice/internal/store"
)

// AsPinned returns the scope of the tools that SOURCE[/TOOL] names, as they are
// pinned now, and those that it leaves out because they wait for review.
func (d *Desk) AsPinned(selector string) (scope Scope, held []pin.Summary, err error) {
	items, err := pin.Open(d.store, d.ledger).List(selector)
	if err != nil {
		return scope, nil, err
	}
	for _, item := range items {
		switch {
		case item.Kind != pin.Tool || !item.Offered:
		case item.State != pin.Pinned:
			held = append(held, item)
		default:
			for _, hash := range hashes(item) {
				scope.Tools = append(scope.Tools, Pinned{item.Name, hash})
			}
		}
	}
	if len(scope.Tools) == 0 {
		return scope, held, fmt.Errorf("%s names no pinned tool; see `sluice pins list`", selector)
	}
	scope.Source, _, _ = strings.Cut(selector, "/")
	if scope.Target, err = d.target(scope.Source); errors.Is(err, store.ErrNoRows) {
		err = fmt.Errorf("%s has not been started yet; let a host list its tools first", scope.Source)
	}
	return scope, held, err
}

// hashes returns an item's pins for all client profiles.
func hashes(item pin.Summary) []string { return append([]string{item.Hash}, item.Variants...) }

// Standing lists the standing approvals that have not run out or been revoked.
func (d *Desk) Standing() ([]Standing, error) {
	all, err := d.listStanding()
	if err != nil {
		return nil, err
	}
	items, err := pin.Open(d.store, d.ledger).List("")
	if err != nil {
		return nil, err
	}
	pinned := map[string]*pin.Summary{}
	for i, item := range items {
		if item.Kind == pin.Tool {
			pinned[item.Source+"/"+item.Name] = &items[i]
		}
	}
	for i, s := range all {
		target, err := d.target(s.Source)
		if err != nil && !errors.Is(err, store.ErrNoRows) {
			return nil, err
		}
		item := pinned[s.Source+"/"+s.Tool]
		changed := item != nil && (item.State != pin.Pinned || !slices.Contains(hashes(*item), s.Definition))
		switch {
		case s.Idle != "":
		case changed && s.Method == toolsCall:
			all[i].Idle = "the definition has changed"
		case err == nil && target != s.Target:
			all[i].Idle = "the source last ran with another command or URL"
		}
	}
	return all, nil
}

// Repinned ends the standing approvals of the definitions that changes replaced,
// and returns the scopes with which Allow would renew them. Each keeps its caller, target and end.
func (d *Desk) Repinned(by string, changes []pin.Change) ([]Scope, error) {
	successors := map[[3]string][]Pinned{}
	for _, c := range changes {
		if old := [3]string{c.Source, c.Name, c.Pinned.Hash}; c.Offered.Hash != c.Pinned.Hash {
			successors[old] = append(successors[old], Pinned{c.Name, c.Offered.Hash})
		}
	}
	next := func(s Standing) []Pinned { return successors[[3]string{s.Source, s.Tool, s.Definition}] }
	ended, err := d.Revoke(by, "the definition changed", func(s Standing) bool { return next(s) != nil })
	var scopes []Scope
	for _, s := range ended {
		if s.Idle != "" {
			continue
		}
		i := slices.IndexFunc(scopes, func(o Scope) bool {
			return o.Caller == s.Caller && o.Source == s.Source && o.Target == s.Target && o.Method == s.Method && o.Until.Equal(s.Until)
		})
		if i < 0 {
			i, scopes = len(scopes), append(scopes, Scope{Caller: s.Caller, Source: s.Source, Target: s.Target, Method: s.Method, Until: s.Until})
		}
		scopes[i].Tools = append(scopes[i].Tools, next(s)...)
	}
	return scopes, err
}

// Seen notes where a source leads, for a person who allows it from another process. It writes only on a change.
func (d *Desk) Seen(source, target string) error {
	if known, err := d.target(source); err == nil && known == target {
		return nil
	}
	return d.store.Write(func(tx *store.Tx) error { return setTarget(tx, source, target) })
}

// target returns where a source led when it was last started or had a call held, or store.ErrNoRows.
func (d *Desk) target(source string) (target string, err error) {
	err = d.store.Row(`SELECT target FROM approval_targets WHERE source = $1`, source).Scan(&target)
	return target, err
}

func setTarget(tx *store.Tx, source, target string) error {
	return tx.Exec(`INSERT INTO approval_targets (source, target) VALUES ($1, $2) ON CONFLICT (source) DO UPDATE SET target = excluded.target`, source, target)
}
