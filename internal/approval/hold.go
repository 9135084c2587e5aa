package approval

import (
	"cmp"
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
	"sluice/internal/visible"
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
	// ID, if set, is an outside name to use as the request's id. Calls join only
	// under the same ID, and once that request is closed the ID opens no other.
	ID string
}

func (a *Ask) shown() rawjson.Value {
	if a.Shown == nil {
		return a.Action.Args
	}
	return a.Shown
}

func (a *Ask) terms() Terms {
	v := &a.Verdict
	t := Terms{Rule: v.Rule, Reason: v.Reason, Quorum: max(v.Quorum, 1), NotOwn: v.NotOwn, Flow: v.Flow}
	t.Approvers = append(t.Approvers, v.Approvers...)
	t.Firm = v.Firm || t.strict()
	return t
}

// lookup is keyed, so that the store alone cannot confirm a guess at the arguments.
func (d *Desk) lookup(a *Ask, digest string) string {
	mac := hmac.New(sha256.New, d.lookupKey)
	mac.Write(rawjson.From([]string{digest, a.ID}))
	return hex.EncodeToString(mac.Sum(nil))
}

// Grant lets a call run. It may be shared, so callers do not change it.
type Grant struct {
	ID string
	// Spend uses the approval up, in the transaction that records the call, or
	// fails with ErrSpent. It is nil for a standing approval.
	Spend func(*store.Tx) error
}

// Cover returns the approval that lets this call run, or nil.
func (d *Desk) Cover(a *Ask) (*Grant, error) {
	auth, err := d.authority.Get()
	if err != nil {
		return nil, err
	}
	terms, tool := a.terms(), a.Action.Tool
	standing := auth.covering(coverage{a.Action.Caller.Name, tool.Source.Name, tool.Source.Target, a.Action.Method, tool.Name, tool.Hash}, d.now())
	if standing == nil || terms.Firm {
		return d.approval(d.lookup(a, a.Action.Digest(a.Detail)), terms)
	}
	if standing.holds.Load() > 0 {
		lookup := d.lookup(a, a.Action.Digest(a.Detail))
		if _, held := standing.held.Load(lookup); held {
			if grant, err := d.approval(lookup, terms); grant != nil || err != nil {
				return grant, err
			}
			if _, held := standing.held.LoadAndDelete(lookup); held {
				standing.holds.Add(-1)
			}
		}
	}
	return &standing.grant, nil
}

// approval returns the grant of an approved request, or nil. Its yeses have to
// meet today's terms, whatever those were when they were given.
func (d *Desk) approval(lookup string, terms Terms) (*Grant, error) {
	approved := func(from store.Reader, where, arg string) (*record, error) {
		rec, err := d.read(from, where, arg)
		if err != nil {
			return nil, err
		}
		rec.Request.Terms = terms
		if err := d.tally(&rec.Request); err != nil {
			return nil, err
		}
		if rec.Lookup != lookup || rec.Request.State != Approved {
			return nil, ErrSpent
		}
		return rec, nil
	}
	seen, err := approved(d.store, byLookup, lookup)
	if errors.Is(err, ErrSpent) || errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &Grant{ID: seen.Request.ID, Spend: func(tx *store.Tx) error {
		rec, err := approved(tx, byID, seen.Request.ID)
		if err != nil {
			return err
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
		case err == nil && d.joinable(&rec.Request):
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

func (d *Desk) joinable(r *Request) bool {
	return r.Open() || r.Named || r.State == Denied && d.now().Before(r.Expires)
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
		*rec = *fresh
		rec.Request.Terms = terms
		if err := d.tally(&rec.Request); err != nil {
			return err
		}
		return d.save(tx, rec)
	})
}

// told notes that the caller has heard a no, so that it may ask again.
func (d *Desk) told(r *Request) error {
	if r.State != Denied || r.Named {
		return nil
	}
	return d.store.Write(func(tx *store.Tx) error {
		return tx.Exec(`UPDATE approval_requests SET lookup = NULL WHERE id = $1`, r.ID)
	})
}

func (d *Desk) create(cfg config.Approvals, a *Ask, terms Terms, digest, lookup string) (*record, error) {
	now, caller, tool := d.now(), a.Action.Caller, a.Action.Tool
	rec := &record{Lookup: lookup, UseWithin: int64(cfg.UseWithin.D().Seconds()), Request: Request{
		ID: cmp.Or(a.ID, newID()), Named: a.ID != "", State: Pending, Front: caller.Front, Terms: terms,
		Caller: caller.Name, Owner: caller.Owner, CallerKey: caller.Key,
		Source: tool.Source.Name, Target: tool.Source.Target, Method: a.Action.Method, Tool: tool.Name, Definition: tool.Hash,
		Created: now, Expires: now.Add(cfg.Expire.D()),
	}}
	r := &rec.Request
	call := d.sealCall(r.ID, a)
	entry := &ledger.Record{Entry: r.entry(r.Caller, statusRequested), Payload: rawjson.Quote(digest)}
	entry.Keep = entry.Payload
	entry.Check = func(tx *store.Tx) error {
		if other, err := d.read(tx, byLookup, lookup); err == nil && d.joinable(&other.Request) {
			return errJoined
		} else if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if err := makeRoom(tx, cfg, r, len(call)); err != nil {
			return err
		}
		if _, err := d.read(tx, byID, r.ID); !errors.Is(err, ErrNotFound) {
			return cmp.Or(err, fmt.Errorf("request %s was made for another action, or the tool has changed since", r.ID))
		}
		r.Digest = entry.Digest
		if err := d.tally(r); err != nil {
			return err
		}
		if err := tx.Exec(`UPDATE approval_requests SET lookup = NULL WHERE lookup = $1`, lookup); err != nil {
			return err
		}
		if err := tx.Exec(`INSERT INTO approval_calls (id, bytes, sealed) VALUES ($1, $2, $3)`, r.ID, len(call), call); err != nil {
			return err
		}
		return tx.Exec(`INSERT INTO approval_requests (id, caller, lookup, created, expires, sealed) VALUES ($1, $2, $3, $4, $5, $6)`,
			r.ID, r.Caller, lookup, now.UnixMicro(), r.Expires.Unix(), seal(d, requestsTable, r.ID, rec))
	}
	return rec, d.ledger.Append(entry)
}

const expiredCalls = `FROM approval_calls WHERE id IN (SELECT id FROM approval_requests WHERE expires < $1)`

// makeRoom clears out what has expired, and checks the caller's caps.
func makeRoom(tx *store.Tx, cfg config.Approvals, r *Request, size int) error {
	if err := tx.Exec(`DELETE `+expiredCalls, r.Created.Unix()); err != nil {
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
	const remedy = "a person must answer some with `sluice approvals`"
	if count >= int64(cfg.PerCaller) {
		return fmt.Errorf("%w (approvals.per_caller is %d); %s", ErrTooMany, cfg.PerCaller, remedy)
	} else if count > 0 && held+int64(size) > maxHeld {
		return fmt.Errorf("%w (with this one they would be over %s); %s", ErrTooMany, visible.Size(maxHeld), remedy)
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
