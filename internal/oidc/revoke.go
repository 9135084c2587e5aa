package oidc

import (
	"errors"
	"time"

	"sluice/internal/console"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

// Revoke refuses the tokens that the provider has issued to a caller so far, in
// every process, and ends that person's console sessions. by names who asked.
func Revoke(state *home.State, name, by string) error {
	_, err := state.Ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		err := tx.Exec(`INSERT INTO revoked_callers (name, revoked) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET revoked = $2`, name, time.Now().Unix())
		entry := ledger.Entry{Kind: ledger.KindToken, Caller: by, Tool: name, Status: "revoked"}
		return []ledger.Entry{entry}, errors.Join(err, console.OpenSessions(state).EndAll(tx, name), tx.Touch())
	})
	return err
}

func revocations(s *store.Store) *store.Cache[map[string]time.Time] {
	return store.NewCache(s, func() (map[string]time.Time, error) {
		all := map[string]time.Time{}
		return all, s.Each(func(row store.Row) error {
			var name string
			var at int64
			err := row.Scan(&name, &at)
			all[name] = time.Unix(at, 0)
			return err
		}, `SELECT name, revoked FROM revoked_callers`)
	})
}
