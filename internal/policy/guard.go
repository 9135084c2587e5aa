package policy

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

const (
	// FlowWindow is how long a read is remembered, and a destination stays open.
	FlowWindow = time.Hour
	// markSlack is how much longer a mark is written for, so that it is
	// written once a minute instead of on every call.
	markSlack = time.Minute
	// maxRemembered bounds a map of what can be worked out again.
	maxRemembered = 10_000
)

// Guard enforces the parts of policy that depend on a caller's earlier calls:
// data flow and rate limits. Their state is in the store, for every process to see.
type Guard struct {
	store *store.Store

	mu sync.RWMutex
	// stored holds when each mark ends, as last read from the store. Marks
	// are only ever extended, so the store's is never earlier.
	stored map[markKey]int64
}

type markKey struct {
	caller string
	label  config.Label
}

// OpenGuard returns the Guard whose state is in s.
func OpenGuard(s *store.Store) *Guard { return &Guard{store: s, stored: map[markKey]int64{}} }

// Flow raises v to a firm Ask if the action could carry private data out at
// the bidding of untrusted text.
func (g *Guard) Flow(a *Action, v Verdict) (Verdict, error) {
	if v.Effect == Deny || !goesOut(a) {
		return v, nil
	}
	private, untrusted, err := exposure(g.store, a)
	if err != nil || private == "" {
		return v, err
	}
	return holdFlow(v, private, untrusted), nil
}

func holdFlow(v Verdict, private, untrusted string) Verdict {
	reason := fmt.Sprintf("within the last hour this caller has read private data from %q and untrusted content from %q, and this call can send data out", private, untrusted)
	return Stricter(Verdict{Effect: Ask, Rule: RuleFlow, Reason: reason, Firm: true, Flow: true}, v)
}

func goesOut(a *Action) bool {
	kind := kindOf(a.Method)
	return a.Tool.has(config.Outbound) && kind != task && kind != sampling
}

// exposure names the sources whose reading holds an outbound action, if there are such.
func exposure(r store.Reader, a *Action) (private, untrusted string, err error) {
	err = r.Row(`
		SELECT p.origin, u.origin FROM flow_marks p, flow_marks u
		WHERE p.caller = $1 AND p.label = 'private' AND p.expires > $2
		  AND u.caller = $1 AND u.label = 'untrusted' AND u.expires > $2
		  AND NOT EXISTS (SELECT 1 FROM flow_openings WHERE caller = $1 AND destination IN ($3, $4) AND expires > $2)`,
		a.Caller.Name, a.Time.UnixMilli(), a.Tool.Source.Name, a.Tool.String()).Scan(&private, &untrusted)
	if errors.Is(err, store.ErrNoRows) {
		err = nil
	}
	return private, untrusted, err
}

// Check returns what must happen in the transaction that admits the action, or
// nil if nothing must. v is the verdict that Flow returned, also where a person
// has since approved. The function fails with ledger.ErrStale if a read by
// another call has changed that verdict, and with a *RateError.
func (g *Guard) Check(a *Action, v Verdict) func(*store.Tx) error {
	var due []config.Label
	for _, label := range a.Tool.Labels {
		if label != config.Outbound && !g.marked(markKey{a.Caller.Name, label}, a.Time.Add(FlowWindow).UnixMilli()) {
			due = append(due, label)
		}
	}
	recheck, rates := goesOut(a) && !v.Flow, v.rates
	if due == nil && !recheck && rates == nil {
		return nil
	}
	return admit(a, recheck, rates, due)
}

func admit(a *Action, recheck bool, rates []*rule, marks []config.Label) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		if recheck {
			if private, _, err := exposure(tx, a); err != nil {
				return err
			} else if private != "" {
				return ledger.ErrStale
			}
		}
		for _, r := range rates {
			if err := r.count(tx, a); err != nil {
				return err
			}
		}
		for _, label := range marks {
			err := tx.Exec(`
				INSERT INTO flow_marks (caller, label, origin, expires) VALUES ($1, $2, $3, $4)
				ON CONFLICT (caller, label) DO UPDATE SET origin = $3, expires = $4 WHERE flow_marks.expires < $4`,
				a.Caller.Name, string(label), a.Tool.Source.Name, a.Time.Add(FlowWindow+markSlack).UnixMilli())
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// marked reports whether a mark is in the store and lasts until then. It
// trusts only what it reads back, since a transaction may fail after its part.
func (g *Guard) marked(key markKey, until int64) bool {
	g.mu.RLock()
	expires := g.stored[key]
	g.mu.RUnlock()
	if expires >= until {
		return true
	}
	err := g.store.Row(`SELECT expires FROM flow_marks WHERE caller = $1 AND label = $2`, key.caller, string(key.label)).Scan(&expires)
	if err != nil {
		return false // so the mark is written, or the call fails with the store
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.stored) >= maxRemembered {
		clear(g.stored)
	}
	g.stored[key] = expires
	return expires >= until
}

// RateError refuses a call that is over a rule's rate.
type RateError struct {
	Rule string
	Rate config.Rate
	// Wait is how long it is until a call would pass.
	Wait time.Duration
}

func (e *RateError) Error() string {
	return fmt.Sprintf("rule %q allows %d calls in %s, and they are used up; try again in %s",
		e.Rule, e.Rate.Calls, e.Rate.Per, (e.Wait + time.Second - 1).Truncate(time.Second))
}

// count uses up one call of the rule's rate. The window slides exactly: a call
// passes once the call that came Rate.Calls before it has expired.
func (r *rule) count(tx *store.Tx, a *Action) error {
	now, caller := a.Time.UnixMilli(), a.Caller.Name
	if err := tx.Exec(`DELETE FROM rate_calls WHERE expires <= $1`, now); err != nil {
		return err
	}
	var last, expires int64
	if err := tx.Row(`SELECT COALESCE(MAX(n), 0) FROM rate_calls WHERE rule = $1 AND caller = $2`, r.Name, caller).Scan(&last); err != nil {
		return err
	}
	err := tx.Row(`SELECT expires FROM rate_calls WHERE rule = $1 AND caller = $2 AND n = $3`, r.Name, caller, last+1-r.Rate.Calls).Scan(&expires)
	if err == nil {
		return &RateError{r.Name, r.Rate, time.Duration(expires-now) * time.Millisecond}
	} else if !errors.Is(err, store.ErrNoRows) {
		return err
	}
	return tx.Exec(`INSERT INTO rate_calls (rule, caller, n, expires) VALUES ($1, $2, $3, $4)`, r.Name, caller, last+1, a.Time.Add(r.Rate.Per.D()).UnixMilli())
}
