package node

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// KindGrant is the kind of the ledger's entries for grants, delegations and revocations.
const KindGrant ledger.Kind = "grant"

// maxDelegated is how many delegations and revocations one key that is no admin may have in force.
const maxDelegated = 256

// Rights keeps a node's grants, delegations and revocations.
type Rights struct {
	state  *home.State
	events *relay.Store
	self   string
	cache  *store.Cache[operation.Rights]
	// verified holds what the last load read, by its stored bytes. Any change in the
	// store brings a load, which would otherwise check every signature again.
	verified map[string]*operation.Right
}

// OpenRights returns the rights on the node whose key is self.
func OpenRights(state *home.State, self string) *Rights {
	r := &Rights{state: state, events: relay.Open(state.Store, state.Keys), self: self}
	r.cache = store.NewCache(state.Store, r.load)
	return r
}

// Now returns who holds what. The node's own key counts as an admin's, so that its operator can grant.
func (r *Rights) Now(settings *config.Node) (operation.Rights, error) {
	rights, err := r.cache.Get()
	rights.Admins = append(config.Hex(settings.Admins), r.self)
	return rights, err
}

func (r *Rights) load() (operation.Rights, error) {
	rights := operation.Rights{Grants: map[string]*operation.Right{}, Delegations: map[string][]*operation.Right{}}
	var delegations []*operation.Right
	revoked := map[[2]string]bool{} // by delegation and revoker, who is "" for an admin
	verified := make(map[string]*operation.Right, len(r.verified))
	err := r.state.Store.Each(func(row store.Row) error {
		var byAdmin bool
		var data []byte
		err := row.Scan(&byAdmin, &data)
		right := r.verified[string(data)]
		if err == nil && right == nil {
			right, err = storedRight(data)
		}
		switch verified[string(data)] = right; {
		case err != nil:
			return err
		case right.Event.Kind == operation.Grant:
			rights.Grants[right.Subject] = right
		case right.Event.Kind == operation.Delegation:
			delegations = append(delegations, right)
		case byAdmin:
			revoked[[2]string{right.Subject}] = true
		default:
			revoked[[2]string{right.Subject, right.Event.PubKey}] = true
		}
		return nil
	}, `SELECT by_admin, event FROM nostr_rights`)
	r.verified = verified
	for _, d := range delegations {
		if !revoked[[2]string{d.Event.ID}] && !revoked[[2]string{d.Event.ID, d.Event.PubKey}] {
			rights.Delegations[d.Subject] = append(rights.Delegations[d.Subject], d)
		}
	}
	return rights, err
}

// storedRight verifies what it reads, so that writing to the store grants nothing.
func storedRight(data []byte) (*operation.Right, error) {
	e, err := nostr.ParseEvent(data)
	if err == nil {
		err = e.Verify()
	}
	if err != nil {
		return nil, fmt.Errorf("a stored grant is damaged: %w", err)
	}
	return operation.ParseRight(e)
}

// Grant replaces a key's scopes, in the name of the node's own key. authorize gives the person's proof.
func (r *Rights) Grant(key *nostr.Key, subject, name string, scopes []string, by string, authorize Authorize) error {
	last, err := inSlot(r.state.Store, subject)
	if err != nil {
		return err
	}
	if last != nil && name == "" {
		name = last.Name
	}
	e := operation.NewGrant(r.self, subject, name, scopes)
	if last != nil { // the newest wins, also within one second
		e.CreatedAt = max(e.CreatedAt, last.Event.CreatedAt+1)
	}
	right, err := operation.ParseRight(key.Sign(e))
	if err != nil {
		return err
	}
	_, err = r.save(right, true, by, authorize)
	return err
}

// Authorize checks a person's say-so inside the change that it is for.
type Authorize func(*store.Tx) (proof rawjson.Value, err error)

// take applies a verified event from the relay.
func (r *Rights) take(e *nostr.Event, rights operation.Rights) (relay.Record, error) {
	right, err := operation.ParseRight(e)
	if err != nil {
		return relay.Record{}, nostr.Rejection("invalid: " + err.Error())
	}
	admin, now := slices.Contains(rights.Admins, e.PubKey), time.Now()
	switch server := e.Tag("server"); {
	case server != "" && server != r.self:
		err = nostr.Rejection("restricted: this names another node")
	case len(e.JSON()) > 16<<10:
		err = nostr.Rejection("invalid: a grant or a delegation is at most 16 KiB")
	case e.Kind == operation.Grant && !admin:
		err = nostr.Rejection("restricted: only an admin grants scopes")
	case e.Kind == operation.Revocation && !admin && (rights.Grants[e.PubKey] == nil || r.anothers(right)):
		err = nostr.Rejection("restricted: only the delegator or an admin revokes")
	case e.Kind != operation.Delegation:
	case right.Expiry <= now.Unix() || e.CreatedAt < right.Expiry-int64(operation.MaxDelegation/time.Second):
		err = nostr.Rejection("invalid: the delegation has expired, or lasts over 30 days")
	case slices.ContainsFunc(right.Scopes, func(scope string) bool { return !rights.Direct(e.PubKey, scope) }):
		err = nostr.Rejection("restricted: only a scope that is held by a grant can be delegated")
	}
	if err != nil {
		return relay.Record{}, err
	}
	return r.save(right, admin, nostr.URI(e.PubKey), nil)
}

// anothers reports whether a revocation names a delegation that another key made, which it would not end.
func (r *Rights) anothers(revocation *operation.Right) bool {
	delegation, err := r.events.Get(revocation.Subject)
	return err == nil && delegation.PubKey != revocation.Event.PubKey
}

func (r *Rights) save(right *operation.Right, byAdmin bool, by string, authorize Authorize) (relay.Record, error) {
	e, now := right.Event, time.Now()
	record := relay.Record{Event: e, Readers: []string{right.Subject}, Expires: right.Expiry}
	entry := ledger.Entry{Kind: KindGrant, Caller: by, Tool: right.Subject, Status: "granted", Data: rawjson.Set(nil, e.JSON(), "event")}
	slot := right.Subject
	switch {
	case e.Kind == operation.Delegation:
		slot, entry.Status = e.PubKey+" "+e.ID, "delegated"
	case e.Kind == operation.Revocation:
		// It is kept even if its delegation has not arrived, for as long as that could last.
		slot, entry.Status = e.PubKey+" revokes "+right.Subject, "revoked"
		record.Expires = now.Add(operation.MaxDelegation + 2*operation.Window).Unix()
	case len(right.Scopes) == 0:
		entry.Status = "revoked"
	}

	_, err := r.state.Ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		if authorize != nil {
			proof, err := authorize(tx)
			if err != nil {
				return nil, err
			}
			entry.Data = rawjson.Set(entry.Data, proof, "proof")
		}
		if err := r.vacate(tx, slot, e); err != nil {
			return nil, err
		}
		if err := tx.Exec(`DELETE FROM nostr_rights WHERE expires BETWEEN 1 AND $1`, now.Unix()); err != nil {
			return nil, err
		}
		if !byAdmin && !hasRoom(tx, e) {
			return nil, nostr.Rejection(fmt.Sprintf("rate-limited: this key has %d delegations and revocations that have not expired", maxDelegated))
		}
		if err := tx.Exec(`INSERT INTO nostr_rights (slot, by_admin, expires, event) VALUES ($1, $2, $3, $4)`, slot, flag(byAdmin), record.Expires, []byte(e.JSON())); err != nil {
			return nil, err
		}
		if err := r.events.Add(tx, record); err != nil {
			return nil, err
		}
		return []ledger.Entry{entry}, tx.Touch()
	})
	return record, err
}

// hasRoom never stands in the way of revoking one's own delegation.
func hasRoom(tx *store.Tx, e *nostr.Event) bool {
	var held, revoked int
	return tx.Row(`SELECT COUNT(*) FROM nostr_rights WHERE slot LIKE $1`, e.PubKey+" %").Scan(&held) == nil && held < maxDelegated ||
		e.Kind == operation.Revocation && tx.Row(`SELECT 1 FROM nostr_rights WHERE slot = $1`, e.PubKey+" "+e.Tag("e")).Scan(&revoked) == nil
}

// inSlot returns what a slot holds, or nil.
func inSlot(from store.Reader, slot string) (*operation.Right, error) {
	var data []byte
	if err := from.Row(`SELECT event FROM nostr_rights WHERE slot = $1`, slot).Scan(&data); errors.Is(err, store.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return storedRight(data)
}

// vacate empties a slot for e, unless what is in it is newer. Of two in one second the lower id stays, as in NIP-01.
func (r *Rights) vacate(tx *store.Tx, slot string, e *nostr.Event) error {
	last, err := inSlot(tx, slot)
	switch {
	case last == nil:
		return err
	case last.Event.ID == e.ID:
		return relay.ErrDuplicate
	case last.Event.CreatedAt > e.CreatedAt || last.Event.CreatedAt == e.CreatedAt && last.Event.ID < e.ID:
		return nostr.Rejection("invalid: a newer event has replaced this one")
	}
	if err := r.events.Remove(tx, last.Event.ID); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM nostr_rights WHERE slot = $1`, slot)
}
