package approval

import (
	"cmp"
	"errors"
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
	Caller string    `json:"caller,omitzero"`
	Source string    `json:"source"`
	Target string    `json:"target"`
	Method string    `json:"method"`
	Tools  []Pinned  `json:"tools"`
	Until  time.Time `json:"until,omitzero"`
}

// Pinned is a tool and the hash of one definition of it.
type Pinned struct {
	Tool       string `json:"tool"`
	Definition string `json:"definition"`
}

// Standing is the standing approval of one tool. Those given together share an ID.
type Standing struct {
	ID     string `json:"id"`
	Caller string `json:"caller,omitzero"`
	Source string `json:"source"`
	Target string `json:"target"`
	Method string `json:"method"`
	Pinned
	Until time.Time `json:"until,omitzero"`
	By    string    `json:"by"`
	// Idle, if set, says why it lets nothing run at present.
	Idle string `json:"idle,omitzero"`
}

// standingRecord is one act of allowing, as stored. The scope is inside the signed statement.
type standingRecord struct {
	ID    string   `json:"id"`
	Proof Proof    `json:"proof"`
	Ended []Pinned `json:"ended,omitzero"` // tools that were revoked since
}

func (d *Desk) readStanding(from store.Reader) ([]*standingRecord, error) {
	return store.All(from, unseal[standingRecord](d, standingTable), `SELECT id, sealed FROM approval_standing`)
}

// tools returns what is left of a record at this time.
func (rec *standingRecord) tools(approvers roster, now time.Time) (left []Standing) {
	s, err := parseStatement(rec.Proof.Statement)
	if err != nil || s.Standing == nil || lapsed(s.Standing.Until, now) {
		return nil
	}
	// A signed one stays void after the last approver has gone.
	scope, idle := s.Standing, ""
	if rec.Proof.Signature != "" || len(approvers) > 0 {
		if _, err := approvers.verify(&rec.Proof); err != nil {
			idle = "void: not signed by an approver"
		}
	}
	for _, tool := range scope.Tools {
		if !slices.Contains(rec.Ended, tool) {
			left = append(left, Standing{
				ID: rec.ID, Caller: scope.Caller, Source: scope.Source, Target: scope.Target, Method: scope.Method,
				Pinned: tool, Until: scope.Until, By: rec.Proof.By, Idle: idle,
			})
		}
	}
	return left
}

func lapsed(until, now time.Time) bool { return !until.IsZero() && !now.Before(until) }

// listStanding lists the standing approvals that have not run out or been revoked.
func (d *Desk) listStanding() ([]Standing, error) {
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
		all = append(all, rec.tools(approvers, d.now())...)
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
	all, err := d.listStanding()
	if err != nil || len(all) == 0 {
		return nil, err
	}
	auth := authority{standing: map[coverage]*liveStanding{}}
	for _, s := range all {
		if s.Idle == "" {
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
	if all := scope.Tools; len(all) > 1 && len(rawjson.From(all)) > maxSubject {
		rest := scope
		scope.Tools, rest.Tools = all[:len(all)/2], all[len(all)/2:]
		if err := d.Allow(scope, sign); err != nil {
			return err
		}
		return d.Allow(rest, sign)
	}
	s := d.Propose(whatAllow, nil)
	s.Standing = &scope
	return d.change(s, sign, statusStanding, func(tx *store.Tx, proof Proof) error { return d.addStanding(tx, s.ID, proof) })
}

func (d *Desk) addStanding(tx *store.Tx, id string, proof Proof) error {
	rec := &standingRecord{ID: id, Proof: proof}
	covered := map[coverage]bool{}
	for _, s := range rec.tools(nil, d.now()) {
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
	approvers, err := d.readRoster(tx)
	if err != nil {
		return nil, err
	}
	records, err := d.readStanding(tx)
	if err != nil {
		return nil, err
	}
	for _, rec := range records {
		tools, before := rec.tools(approvers, d.now()), len(ended)
		for _, s := range tools {
			if match(s) {
				ended, rec.Ended = append(ended, s), append(rec.Ended, s.Pinned)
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
				Kind: ledger.KindApproval, Caller: by, Status: statusRevoked, Approval: s.ID,
				Source: s.Source, Tool: s.Tool, Definition: s.Definition, Data: rawjson.From(entryData{Reason: reason}),
			})
		}
		return entries, tx.Touch()
	})
	return ended, err
}
