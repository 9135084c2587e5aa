package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// State is the phase that a request is in.
type State string

// A request is Pending or Approved while it is open. The other states are final.
const (
	Pending  State = "pending"
	Approved State = "approved"
	Denied   State = "denied"
	Spent    State = "spent"
	Expired  State = "expired"
)

// ErrNotFound reports an id that names no request, or another caller's.
var ErrNotFound = errors.New("there is no such request")

// Request is a held call. Its JSON form is the plain view of it, and holds no secret.
type Request struct {
	ID    string `json:"id"`
	State State  `json:"status"`
	// Named says that the ID came from outside, as a Nostr event's does.
	Named      bool   `json:"named,omitzero"`
	Front      string `json:"front,omitzero"`
	Caller     string `json:"caller"`
	Owner      string `json:"owner,omitzero"`
	CallerKey  string `json:"caller_key,omitzero"`
	Source     string `json:"source"`
	Target     string `json:"target"`
	Method     string `json:"method"`
	Tool       string `json:"tool"`
	Definition string `json:"definition"`
	// Digest is what signatures cover: the action's digest, salted as in the
	// request's ledger entry, so that a signature gives no short value away.
	Digest  string    `json:"digest"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Terms

	// Signed says that only signatures count, and Signers who has given one that does.
	Signed  bool     `json:"needs_signature,omitzero"`
	Signers []string `json:"signers,omitzero"`
	// Proofs are all the answers given so far, whether or not they count.
	Proofs []Proof `json:"proofs,omitzero"`
	// Denial is the person's reason for a no, if they gave one.
	Denial string `json:"denial,omitzero"`

	// The call itself is kept only while the request is open.
	Args   rawjson.Value `json:"arguments,omitzero"` // with secrets masked
	Detail rawjson.Value `json:"detail,omitzero"`
	Intent rawjson.Value `json:"intent,omitzero"`
	Params rawjson.Value `json:"-"` // as sent, for op_resume
}

// Terms say why a call is held, and whose yes releases it.
type Terms struct {
	Rule   string `json:"rule,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Firm means that the only yes is for this one call.
	Firm bool `json:"firm,omitzero"`
	// Flow means that the data-flow rule holds it, so that opening its destination is an answer too.
	Flow bool `json:"flow,omitzero"`
	// Approvers are names of enrolled approvers, or keys. None means anyone enrolled.
	Approvers []string `json:"approvers,omitzero"`
	Quorum    int      `json:"quorum"`
	NotOwn    bool     `json:"not_own,omitzero"`
	// HostForm lets the caller's host answer in a form of its own.
	HostForm bool `json:"host_form,omitzero"`
}

// strict terms need signatures even while nobody is enrolled.
func (t *Terms) strict() bool { return len(t.Approvers) > 0 || t.Quorum > 1 || t.NotOwn }

// Open reports whether the call may yet run.
func (r *Request) Open() bool { return r.State == Pending || r.State == Approved }

// Name is the tool as a person types it.
func (r *Request) Name() string { return r.Source + "/" + r.Tool }

func (r *Request) entry(who, status string) ledger.Entry {
	e := ledger.Entry{
		Kind: ledger.KindApproval, Caller: who, Status: status, Approval: r.ID,
		Source: r.Source, Tool: r.Tool, Definition: r.Definition, Rule: r.Rule,
	}
	if r.Method != toolsCall {
		e.Method = r.Method
	}
	return e
}

const (
	toolsCall     = "tools/call"
	requestsTable = "approval_requests"
	selectRequest = `SELECT id, sealed FROM approval_requests `
)

// record is a request as stored.
type record struct {
	Request   Request `json:"request"`
	Lookup    string  `json:"lookup"`
	UseWithin int64   `json:"use_within"` // seconds
}

// tally sets the state of an open request from the clock and from what counts now.
func (auth *authority) tally(r *Request, now time.Time) {
	if !r.Open() {
		return
	}
	r.Signed, r.Signers = len(auth.approvers) > 0 || r.strict(), nil
	approved := !r.Firm && auth.covering(r.coverage(), now) != nil
	for _, p := range r.Proofs {
		if !r.approvedBy(p.Statement) {
			continue
		}
		if p.Signature == "" {
			approved = approved || !r.Signed
		} else if name, err := auth.approvers.eligible(r).verify(&p); err == nil && !slices.Contains(r.Signers, name) {
			r.Signers = append(r.Signers, name)
		}
	}
	switch {
	case !now.Before(r.Expires):
		r.State = Expired
	case approved || len(r.Signers) >= r.Quorum:
		r.State = Approved
	default:
		r.State = Pending
	}
}

func (d *Desk) tally(r *Request) error {
	auth, err := d.authority.Get()
	if err == nil {
		auth.tally(r, d.now())
	}
	return err
}

// read returns the one record that a condition selects, tallied.
func (d *Desk) read(from store.Reader, where, arg string) (*record, error) {
	rec, err := unseal[record](d, requestsTable)(from.Row(selectRequest+where, arg))
	if errors.Is(err, store.ErrNoRows) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, err
	}
	return rec, d.tally(&rec.Request)
}

const (
	byID     = `WHERE id = $1`
	byLookup = `WHERE lookup = $1`
	withCall = `WHERE id IN (SELECT id FROM approval_calls) `
)

// save writes a record back, and drops the call once it can no longer run.
func (d *Desk) save(tx *store.Tx, rec *record) error {
	r := &rec.Request
	if !r.Open() {
		if err := tx.Exec(`DELETE FROM approval_calls WHERE id = $1`, r.ID); err != nil {
			return err
		}
	}
	return tx.Exec(`UPDATE approval_requests SET expires = $1, sealed = $2 WHERE id = $3`,
		r.Expires.Unix(), seal(d, requestsTable, r.ID, rec), r.ID)
}

// sealCall splices rather than encodes, so that the bytes stay as they were sent.
func (d *Desk) sealCall(id string, a *Ask) []byte {
	call := rawjson.Set(rawjson.Set(nil, a.Action.Intent, "intent"), a.Detail, "detail")
	if shown := a.shown(); !slices.Equal(shown, rawjson.Get(a.Params, "arguments")) {
		call = rawjson.Set(call, shown, "shown")
	}
	return d.box.Seal(rawjson.Set(call, a.Params, "params"), []byte("approval_calls/v1 "+id))
}

// load fills in the call of an open request.
func (d *Desk) load(r *Request) error {
	if !r.Open() {
		return nil
	}
	var sealed []byte
	if err := d.store.Row(`SELECT sealed FROM approval_calls WHERE id = $1`, r.ID).Scan(&sealed); err != nil {
		return fmt.Errorf("read the call of request %s: %w", r.ID, err)
	}
	call, err := d.box.Open(sealed, []byte("approval_calls/v1 "+r.ID))
	if err != nil {
		return fmt.Errorf("read the call of request %s: %w", r.ID, err)
	}
	r.Params, r.Detail, r.Intent = rawjson.Get(call, "params"), rawjson.Get(call, "detail"), rawjson.Get(call, "intent")
	if r.Args = rawjson.Get(call, "shown"); r.Args == nil {
		r.Args = rawjson.Get(r.Params, "arguments")
	}
	return nil
}

// Status returns a request without its call.
func (d *Desk) Status(id string) (*Request, error) {
	rec, err := d.read(d.store, byID, id)
	if err != nil {
		return nil, err
	}
	return &rec.Request, nil
}

// Get returns a request with its call, for a person.
func (d *Desk) Get(id string) (*Request, error) {
	r, err := d.Status(id)
	if err != nil {
		return nil, err
	}
	if err = d.load(r); errors.Is(err, store.ErrNoRows) {
		// It was closed between the two reads.
		if r, err = d.Status(id); err == nil {
			err = d.load(r)
		}
	}
	return r, err
}

// Find is Get for the caller that made the request. Another caller's is not found.
func (d *Desk) Find(caller, id string) (*Request, error) {
	r, err := d.Get(id)
	if err == nil && r.Caller != caller {
		return nil, ErrNotFound
	}
	return r, err
}

// Filter selects requests.
type Filter struct {
	// Closed includes those that are denied, spent or expired.
	Closed bool
	// Front, if set, keeps only those that came through it.
	Front string
}

// Requests lists requests without their calls, oldest first.
func (d *Desk) Requests(f Filter) ([]*Request, error) {
	query := selectRequest
	if !f.Closed {
		query += withCall
	}
	records, err := store.All(d.store, unseal[record](d, requestsTable), query+`ORDER BY created`)
	if err != nil {
		return nil, err
	}
	var requests []*Request
	for _, rec := range records {
		r := &rec.Request
		if err := d.tally(r); err != nil {
			return nil, err
		}
		if (f.Closed || r.Open()) && (f.Front == "" || f.Front == r.Front) {
			requests = append(requests, r)
		}
	}
	return requests, nil
}

// pollInterval is how often a waiter looks for an answer given in another process.
const pollInterval = 50 * time.Millisecond

// Wait returns the request, without its call, once it is no longer pending. If
// ctx ends first, it returns the pending request and no error.
func (d *Desk) Wait(ctx context.Context, id string) (*Request, error) {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		changed, epoch := *d.changed.Load(), d.store.Changed()
		r, err := d.Status(id)
		if err != nil {
			return nil, err
		}
		if r.State != Pending || ctx.Err() != nil {
			return r, d.told(r)
		}
		select {
		case <-changed:
		case <-epoch:
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}
