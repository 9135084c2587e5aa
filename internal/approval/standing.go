package approval

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const standingTable = "approval_standing"

// Scope is what a standing approval lets run.
type Scope struct {
	// Caller is empty for every caller.
	Caller string `json:"caller,omitzero"`
	Source string `json:"source"`
	Target string `json:"target"`
	Method string `json:"method"`
	// Tools maps names to the hashes of their definitions.
	Tools map[string]string `json:"tools"`
	Until time.Time         `json:"until,omitzero"`
}

// Standing is the standing approval of one tool. Those given together share an ID.
type Standing struct {
	ID         string    `json:"id"`
	Caller     string    `json:"caller,omitzero"`
	Source     string    `json:"source"`
	Target     string    `json:"target"`
	Method     string    `json:"method"`
	Tool       string    `json:"tool"`
	Definition string    `json:"definition"`
	Until      time.Time `json:"until,omitzero"`
	By         string    `json:"by"`
	// Void marks one that lacks the signature of an approver who is enrolled now.
	Void bool `json:"void,omitzero"`
}

// standingRecord is one act of allowing, as stored. The scope is inside the signed statement.
type standingRecord struct {
	ID    string   `json:"id"`
	Proof Proof    `json:"proof"`
	Ended []string `json:"ended,omitzero"` // tools that were revoked since
}

func (d *Desk) readStanding(from store.Reader) ([]*standingRecord, error) {
	return store.All(from, unseal[standingRecord](d, standingTable), `SELECT id, sealed FROM approval_standing`)
}

// tools returns what is left of a record at this time.
func (rec *standingRecord) tools(now time.Time) (left []Standing) {
	s, err := parseStatement(rec.Proof.Statement)
	if err != nil || s.Standing == nil || lapsed(s.Standing.Until, now) {
		return nil
	}
	scope := s.Standing
	for _, tool := range slices.Sorted(maps.Keys(scope.Tools)) {
		if !slices.Contains(rec.Ended, tool) {
			left = append(left, Standing{
				ID: rec.ID, Caller: scope.Caller, Source: scope.Source, Target: scope.Target, Method: scope.Method,
				Tool: tool, Definition: scope.Tools[tool], Until: scope.Until, By: rec.Proof.By,
			})
		}
	}
	return left
}

func lapsed(until, now time.Time) bool { return !until.IsZero() && !now.Before(until) }

// Standing lists the standing approvals that have not run out or been revoked.
func (d *Desk) Standing() ([]Standing, error) {
	approvers, err := d.readRoster(d.store)
	if err != nil {
		return nil, err
	}
	records, err := d.readStanding(d.store)
	if err != nil {
		return nil, err
	}
	var all []Standing
	for _, rec := range records {
		// A signed one stays void after the last approver has gone.
		void := len(approvers) > 0 || rec.Proof.Signature != ""
		if _, err := approvers.verify(&rec.Proof); err == nil {
			void = false
		}
		for _, s := range rec.tools(d.now()) {
			s.Void = void
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b Standing) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.ID, b.ID))
	})
	return all, nil
}

// coverage is everything that a standing approval is bound to.
type coverage struct{ caller, source, target, method, tool, definition string }

func (s *Standing) coverage() coverage {
	return coverage{s.Caller, s.Source, s.Target, s.Method, s.Tool, s.Definition}
}

func (r *Request) coverage() coverage {
	return coverage{r.Caller, r.Source, r.Target, r.Method, r.Tool, r.Definition}
}

// liveStanding is a standing approval as the gate uses it.
type liveStanding struct {
	grant Grant
	until time.Time
	// held has the lookups of the requests that it released. Each is still
	// spent by its call, so that it cannot be resumed afterwards.
	held  sync.Map
	holds atomic.Int64
}

func (d *Desk) indexStanding() (map[coverage]*liveStanding, error) {
	all, err := d.Standing()
	if err != nil || len(all) == 0 {
		return nil, err
	}
	auth := authority{standing: map[coverage]*liveStanding{}}
	for _, s := range all {
		if !s.Void {
			auth.standing[s.coverage()] = &liveStanding{grant: Grant{ID: s.ID}, until: s.Until}
		}
	}
	open, err := store.All(d.store, unseal[record](d, requestsTable), selectRequest+withCall)
	if err != nil {
		return nil, err
	}
	for _, rec := range open {
		if s := auth.covering(rec.Request.coverage(), d.now()); s != nil {
			if _, known := s.held.LoadOrStore(rec.Lookup, true); !known {
				s.holds.Add(1)
			}
		}
	}
	return auth.standing, nil
}

// covering returns the standing approval for every caller, or else for this one, or nil.
func (auth *authority) covering(c coverage, now time.Time) *liveStanding {
	for _, c.caller = range [...]string{"", c.caller} {
		if s := auth.standing[c]; s != nil && !lapsed(s.until, now) {
			return s
		}
	}
	return nil
}

// Allow lets the tools in scope run without asking, in place of any standing approval of just the same.
func (d *Desk) Allow(scope Scope, sign Signer) error {
	scope.Method = cmp.Or(scope.Method, toolsCall)
	s := d.Propose("allow", nil)
	s.Standing = &scope
	entry := ledger.Entry{Status: "standing", Source: scope.Source, Approval: s.ID}
	if len(scope.Tools) == 1 {
		for entry.Tool, entry.Definition = range scope.Tools {
			break
		}
	}
	return d.change(s, sign, entry, func(tx *store.Tx, proof Proof) error { return d.addStanding(tx, s.ID, proof) })
}

func (d *Desk) addStanding(tx *store.Tx, id string, proof Proof) error {
	rec := &standingRecord{ID: id, Proof: proof}
	covered := map[coverage]bool{}
	for _, s := range rec.tools(d.now()) {
		covered[s.coverage()] = true
	}
	if len(covered) == 0 {
		return errors.New("the standing approval would cover nothing")
	}
	if _, err := d.endStanding(tx, func(s Standing) bool { return covered[s.coverage()] }); err != nil {
		return err
	}
	if err := tx.Exec(`INSERT INTO approval_standing (id, sealed) VALUES ($1, $2)`, id, seal(d, standingTable, id, rec)); err != nil {
		return err
	}
	return tx.Touch()
}

// endStanding ends those that match, and clears out those that have run out.
func (d *Desk) endStanding(tx *store.Tx, match func(Standing) bool) (ended []Standing, err error) {
	records, err := d.readStanding(tx)
	if err != nil {
		return nil, err
	}
	for _, rec := range records {
		tools, before := rec.tools(d.now()), len(ended)
		for _, s := range tools {
			if match(s) {
				ended, rec.Ended = append(ended, s), append(rec.Ended, s.Tool)
			}
		}
		if n := len(ended) - before; n == len(tools) {
			err = tx.Exec(`DELETE FROM approval_standing WHERE id = $1`, rec.ID)
		} else if n > 0 {
			err = tx.Exec(`UPDATE approval_standing SET sealed = $1 WHERE id = $2`, seal(d, standingTable, rec.ID, rec), rec.ID)
		}
		if err != nil {
			return nil, err
		}
	}
	return ended, nil
}

// Revoke ends the standing approvals that match, and returns them. It takes
// authority away, so it needs no signature.
func (d *Desk) Revoke(by, reason string, match func(Standing) bool) (ended []Standing, err error) {
	_, err = d.ledger.Change(func(tx *store.Tx) (entries []ledger.Entry, err error) {
		if ended, err = d.endStanding(tx, match); err != nil || len(ended) == 0 {
			return nil, err
		}
		for _, s := range ended {
			entries = append(entries, ledger.Entry{
				Kind: ledger.KindApproval, Caller: by, Status: "revoked", Approval: s.ID,
				Source: s.Source, Tool: s.Tool, Definition: s.Definition, Data: rawjson.From(entryData{Reason: reason}),
			})
		}
		return entries, tx.Touch()
	})
	return ended, err
}

// Renewals returns the scopes that would carry ended approvals over to new definitions,
// given as hashes by tool. Each keeps its caller, its target and its end.
func Renewals(ended []Standing, pinned map[string]string) []Scope {
	var scopes []Scope
	for _, s := range ended {
		i := slices.IndexFunc(scopes, func(o Scope) bool {
			return o.Caller == s.Caller && o.Source == s.Source && o.Target == s.Target && o.Until.Equal(s.Until)
		})
		if i < 0 {
			i, scopes = len(scopes), append(scopes, Scope{Caller: s.Caller, Source: s.Source, Target: s.Target, Until: s.Until, Tools: map[string]string{}})
		}
		scopes[i].Tools[s.Tool] = pinned[s.Tool]
	}
	return scopes
}

// Seen notes where a source leads, so that Target can tell another process. It writes only on a change.
func (d *Desk) Seen(source, target string) error {
	if known, err := d.Target(source); err == nil && known == target {
		return nil
	}
	return d.store.Write(func(tx *store.Tx) error { return setTarget(tx, source, target) })
}

// Target returns where a source led when it was last started or had a call held, or store.ErrNoRows.
func (d *Desk) Target(source string) (target string, err error) {
	err = d.store.Row(`SELECT target FROM approval_targets WHERE source = $1`, source).Scan(&target)
	return target, err
}

func setTarget(tx *store.Tx, source, target string) error {
	return tx.Exec(`INSERT INTO approval_targets (source, target) VALUES ($1, $2) ON CONFLICT (source) DO UPDATE SET target = excluded.target`, source, target)
}
