package approval

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"time"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const (
	// maxHeld bounds the bytes of one caller's open requests. A first one always fits.
	maxHeld = 256 << 20
	// keptFor is how long after its expiry a request can still be looked up.
	keptFor = 7 * 24 * time.Hour
)

var (
	// ErrTooMany reports a caller whose open requests are at their cap.
	ErrTooMany = errors.New("too many calls of this caller are already waiting for approval")
	// ErrSpent reports an approval that was used or withdrawn after Cover saw it.
	// The call has to be decided again.
	ErrSpent = errors.New("the approval is no longer there to spend")

	errJoined = errors.New("an identical call is already held")
)

// Ask is a call that the policy wants a person to see.
type Ask struct {
	Action  *policy.Action
	Verdict policy.Verdict
	// Detail is what the tool adds for the person. The approval covers it.
	Detail rawjson.Value
	// Params is the whole request, for op_resume.
	Params rawjson.Value
	// Shown is Action.Args with secrets masked.
	Shown rawjson.Value
	// Ref, if set, is an outside name for the request. Calls join only under
	// the same Ref, and once that request is closed the Ref opens no other.
	Ref string
}

func (a *Ask) shown() rawjson.Value {
	if a.Shown == nil {
		return a.Action.Args
	}
	return a.Shown
}

func (a *Ask) terms() Terms {
	v := &a.Verdict
	t := Terms{Rule: v.Rule, Reason: v.Reason, Quorum: max(v.Quorum, 1), NotOwn: v.NotOwn}
	t.Approvers = append(t.Approvers, v.Approvers...)
	t.Firm = v.Firm || t.strict()
	return t
}

// lookup is keyed, so that the store alone cannot confirm a guess at the arguments.
func (d *Desk) lookup(a *Ask, digest string) string {
	mac := hmac.New(sha256.New, d.lookupKey)
	mac.Write(rawjson.From([]string{digest, a.Ref}))
	return hex.EncodeToString(mac.Sum(nil))
}

// Grant lets a call run.
type Grant struct {
	ID string
	// Spend uses the approval up, in the transaction that records the call, or
	// fails with ErrSpent. It is nil for a standing approval.
	Spend func(*store.Tx) error
}

// Cover returns the approval that lets this call run, or nil.
func (d *Desk) Cover(a *Ask) (*Grant, error) {
	terms := a.terms()
	if !terms.Firm {
		index, err := d.standing.Get()
		if err != nil {
			return nil, err
		}
		if s := index.find(a.Action, d.now); s != nil {
			return &Grant{ID: s.ID}, nil
		}
	}
	lookup := d.lookup(a, a.Action.Digest(a.Detail))
	// The yeses have to meet today's terms, whatever those were when they were given.
	approved := func(from store.Reader) (*record, error) {
		rec, err := d.read(from, byLookup, lookup)
		if errors.Is(err, ErrNotFound) {
			return nil, ErrSpent
		} else if err != nil {
			return nil, err
		}
		approvers, err := d.rosterIn(from)
		if err != nil {
			return nil, err
		}
		rec.Request.Terms = terms
		if rec.tally(approvers, d.now()); rec.Lookup != lookup || rec.Request.State != Approved {
			return nil, ErrSpent
		}
		return rec, nil
	}
	seen, err := approved(d.store)
	if errors.Is(err, ErrSpent) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &Grant{ID: seen.Request.ID, Spend: func(tx *store.Tx) error {
		rec, err := approved(tx)
		if err != nil {
			return err
		}
		if rec.Request.ID != seen.Request.ID {
			return ErrSpent
		}
		rec.Request.State = Spent
		return d.save(tx, rec)
	}}, nil
}

// Hold stores and announces a request for the call, or joins the one that an
// identical call made. That one may be approved by now, or be Denied: a no
// that nobody was waiting for goes to the next repeat.
func (d *Desk) Hold(cfg config.Approvals, a *Ask) (*Request, error) {
	terms, digest := a.terms(), a.Action.Digest(a.Detail)
	terms.HostForm = formAllowed(cfg, a.Action.Caller)
	lookup := d.lookup(a, digest)
	for {
		rec, err := d.read(d.store, byLookup, lookup)
		switch {
		case err == nil && joinable(rec):
			err = d.join(rec, terms)
		case err == nil, errors.Is(err, ErrNotFound):
			if rec, err = d.create(cfg, a, terms, digest, lookup); errors.Is(err, errJoined) {
				continue
			} else if err == nil {
				d.announce(cfg, rec.Request)
			}
		}
		if err != nil {
			return nil, err
		}
		r := &rec.Request
		r.Params, r.Args, r.Detail, r.Intent = a.Params, a.shown(), a.Detail, a.Action.Intent
		return r, d.told(r)
	}
}

func joinable(rec *record) bool {
	return rec.Request.Open() || rec.Request.State == Denied || rec.Request.Ref != ""
}

// join brings an open request up to date with the policy.
func (d *Desk) join(rec *record, terms Terms) error {
	if !rec.Request.Open() || reflect.DeepEqual(rec.Request.Terms, terms) {
		return nil
	}
	return d.store.Write(func(tx *store.Tx) error {
		fresh, err := d.read(tx, byID, rec.Request.ID)
		if err != nil {
			return err
		}
		approvers, err := d.readRoster(tx)
		if err != nil {
			return err
		}
		*rec = *fresh
		rec.Request.Terms = terms
		rec.tally(approvers, d.now())
		return d.save(tx, rec)
	})
}

// told notes that the caller has heard a no, so that it may ask again.
func (d *Desk) told(r *Request) error {
	if r.State != Denied || r.Ref != "" {
		return nil
	}
	return d.store.Write(func(tx *store.Tx) error {
		return tx.Exec(`UPDATE approval_requests SET lookup = NULL WHERE id = $1`, r.ID)
	})
}

func (d *Desk) create(cfg config.Approvals, a *Ask, terms Terms, digest, lookup string) (*record, error) {
	now, caller, tool := d.now(), a.Action.Caller, a.Action.Tool
	rec := &record{Lookup: lookup, UseWithin: int64(cfg.UseWithin.D().Seconds()), Request: Request{
		ID: newID(), State: Pending, Ref: a.Ref, Terms: terms,
		Caller: caller.Name, Owner: caller.Owner, CallerKey: caller.Key,
		Source: tool.Source.Name, Target: tool.Source.Target, Method: a.Action.Method, Tool: tool.Name, Definition: tool.Hash,
		Created: now, Expires: now.Add(cfg.Expire.D()),
	}}
	r := &rec.Request
	call := d.sealCall(r.ID, a)
	entry := &ledger.Record{Entry: r.entry(r.Caller, "requested"), Payload: rawjson.Quote(digest)}
	entry.Keep = entry.Payload
	entry.Check = func(tx *store.Tx) error {
		if other, err := d.read(tx, byLookup, lookup); err == nil && joinable(other) {
			return errJoined
		} else if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if err := makeRoom(tx, cfg, r, len(call)); err != nil {
			return err
		}
		approvers, err := d.readRoster(tx)
		if err != nil {
			return err
		}
		r.Digest = entry.Digest
		rec.tally(approvers, now)
		if err := tx.Exec(`UPDATE approval_requests SET lookup = NULL WHERE lookup = $1`, lookup); err != nil {
			return err
		}
		if err := tx.Exec(`INSERT INTO approval_calls (id, bytes, sealed) VALUES ($1, $2, $3)`, r.ID, len(call), call); err != nil {
			return err
		}
		return tx.Exec(`INSERT INTO approval_requests (id, caller, lookup, ref, created, expires, sealed) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			r.ID, r.Caller, lookup, r.Ref, now.UnixMicro(), r.Expires.Unix(), seal(d, requestsTable, r.ID, rec))
	}
	return rec, d.ledger.Append(entry)
}

// makeRoom clears out what has expired, and checks the caller's caps.
func makeRoom(tx *store.Tx, cfg config.Approvals, r *Request, size int) error {
	if err := tx.Exec(`DELETE FROM approval_calls WHERE id IN (SELECT id FROM approval_requests WHERE expires < $1)`, r.Created.Unix()); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM approval_requests WHERE expires < $1`, r.Created.Add(-keptFor).Unix()); err != nil {
		return err
	}
	var count, held int64
	err := tx.Row(`SELECT COUNT(*), COALESCE(SUM(bytes), 0) FROM approval_calls JOIN approval_requests USING (id) WHERE caller = $1`, r.Caller).Scan(&count, &held)
	if err != nil {
		return err
	}
	if count >= int64(cfg.PerCaller) || count > 0 && held+int64(size) > maxHeld {
		return fmt.Errorf("%w (%d); a person must answer some with `sluice approvals`", ErrTooMany, count)
	}
	return setTarget(tx, r.Source, r.Target)
}

// formAllowed keeps a remote client, which any token holder can write, from answering for itself.
func formAllowed(cfg config.Approvals, c *policy.Caller) bool {
	if cfg.Form != "local" {
		return cfg.Form == "all"
	}
	addr, _ := netip.ParseAddr(c.Address)
	if withPort, err := netip.ParseAddrPort(c.Address); err == nil {
		addr = withPort.Addr()
	}
	return c.Front == "stdio" || c.Front == "http" && addr.IsLoopback()
}
