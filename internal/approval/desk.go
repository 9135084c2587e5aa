// Package approval holds a call until a person answers.
//
// An approval covers one caller, one pinned definition and exact arguments,
// and is spent once, in the transaction that records the call. Silence and
// expiry count as no. Requests are in the store, so they outlive the process
// that made them, and any process can answer.
//
// No row says "approved". A request holds the answers given so far, and each
// reader counts them anew against the approvers enrolled now. A yes needs a
// signature once there is an approver; a no never does, as it grants nothing.
package approval

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
	"sluice/internal/store"
	"sluice/internal/web"
)

// Desk keeps requests, standing approvals and approvers. It is safe for
// concurrent use, also with other processes.
type Desk struct {
	// Secret, if set before use, fills in ${secret:…} in the webhook's address.
	Secret func(ref string) (string, error)

	store     *store.Store
	ledger    *ledger.Ledger
	box       keys.Box
	lookupKey []byte
	authority *store.Cache[*authority]
	drift     *store.Cache[[]pin.Summary]
	changed   atomic.Pointer[chan struct{}]
	now       func() time.Time

	announcing sync.WaitGroup
	popups     *web.Limiter
}

// Open returns the desk in s.
func Open(s *store.Store, l *ledger.Ledger, ring *keys.Ring) *Desk {
	d := &Desk{
		store: s, ledger: l, now: time.Now,
		box: ring.Box("approvals"), lookupKey: ring.Seed("approval lookup"),
		popups: web.NewLimiter(6, time.Minute),
	}
	d.authority = store.NewCache(s, d.loadAuthority)
	d.drift = store.NewCache(s, d.loadDrift)
	d.changed.Store(new(make(chan struct{})))
	return d
}

// authority is who may sign, and what may run unasked, in one epoch. A
// transaction may use it too, since beginning one brings the epoch up to date.
type authority struct {
	approvers roster
	standing  map[coverage]*liveStanding
}

func (d *Desk) loadAuthority() (*authority, error) {
	approvers, err := d.readRoster(d.store)
	if err != nil {
		return nil, err
	}
	standing, err := d.indexStanding()
	return &authority{approvers, standing}, err
}

// Close waits for announcements that are on their way, and drops the calls of expired requests.
func (d *Desk) Close() error {
	d.announcing.Wait()
	var expired int
	if d.store.Row(`SELECT COUNT(*) `+expiredCalls, d.now().Unix()).Scan(&expired) == nil && expired > 0 {
		return d.store.Write(func(tx *store.Tx) error { return tx.Exec(`DELETE `+expiredCalls, d.now().Unix()) })
	}
	return nil
}

// wake tells this process's waiters to look again. Others find out by polling.
func (d *Desk) wake() { close(*d.changed.Swap(new(make(chan struct{})))) }

// newID is short enough to type. An id is a name, not a secret.
func newID() string { return strings.ToLower(rand.Text()[:12]) }

func seal[T any](d *Desk, table, id string, v T) []byte {
	return d.box.Seal(rawjson.From(v), []byte(table+"/v1 "+id))
}

// unseal scans rows of (id, sealed) from a table.
func unseal[T any](d *Desk, table string) func(store.Row) (*T, error) {
	return func(row store.Row) (*T, error) {
		var id string
		var sealed []byte
		if err := row.Scan(&id, &sealed); err != nil {
			return nil, err
		}
		plain, err := d.box.Open(sealed, []byte(table+"/v1 "+id))
		if err != nil {
			return nil, fmt.Errorf("row %s of %s: %w", id, table, err)
		}
		v := new(T)
		return v, json.Unmarshal(plain, v)
	}
}
