package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"

	"sluice/internal/secret"
	"sluice/internal/store"
)

// Logout forgets a person's login and keys for the source, or the shared login
// for "". It reports whether there were any. A provider that could not be told
// to revoke the tokens is named in the error.
func (s *Source) Logout(ctx context.Context, by, person string) (found bool, err error) {
	l := s.logins
	all, err := store.All(l.store, func(row store.Row) (*account, error) {
		a := &account{source: s, person: person}
		return a, row.Scan(&a.id)
	}, `SELECT id FROM logins WHERE source = $1 AND person = $2`, s.Name, person) // also those for its earlier URLs
	if err != nil {
		return false, err
	}
	found = len(all) > 0
	var unrevoked error
	for _, a := range all {
		err := a.leased(ctx, func(ctx context.Context) error {
			unrevoked = errors.Join(unrevoked, a.revoke(ctx))
			if _, err := l.remove(by, loginVault, a.id, a.id+refreshKey, a.id+clientKey); err != nil {
				return err
			}
			return l.store.Write(func(tx *store.Tx) error { return tx.Exec(`DELETE FROM logins WHERE id = $1`, a.id) })
		})
		if err != nil {
			return found, err
		}
	}
	for _, key := range s.Server.PersonalKeys() {
		had, err := l.remove(by, personalVault, personalKey(person, key))
		if found = found || had; err != nil {
			return found, err
		}
	}
	if unrevoked != nil {
		return found, fmt.Errorf("the login is gone from Sluice, but its tokens may still be valid; end it in the account's settings too: %w", unrevoked)
	}
	return found, nil
}

// Forget is Logout from every source, configured or not. source returns the one of a name.
func (l *Logins) Forget(ctx context.Context, by, person string, source func(name string) *Source) error {
	logins, err := l.list(`WHERE person = $1`, person)
	if err != nil {
		return err
	}
	for _, in := range logins {
		if _, err := source(in.Source).Logout(ctx, by, person); err != nil {
			return err
		}
	}
	keys, err := l.vault.List(secret.Owner, secret.Query{Vault: personalVault, Limit: math.MaxInt32})
	if errors.Is(err, secret.ErrNotFound) {
		return nil
	}
	for _, key := range keys {
		if err == nil && strings.HasPrefix(key.Name, personalKey(person, "")) {
			_, err = l.remove(by, personalVault, key.Name)
		}
	}
	return err
}

// revoke tells the provider, if it takes such news, that the account's tokens are no longer wanted.
func (a *account) revoke(ctx context.Context) error {
	l := a.source.logins
	in, err := l.read(a.id)
	if err != nil || in == nil || in.Provider.Revocation == "" || in.Ended {
		return err
	}
	refresh, err := l.part(a.id, refreshKey)
	if err != nil {
		return err
	}
	c, err := a.withProof(in)
	if err == nil { // a refresh token takes its access tokens with it
		_, err = l.post(ctx, &in.Provider, c, in.Provider.Revocation, url.Values{"token": {cmp.Or(refresh, in.access)}})
	}
	return err
}
