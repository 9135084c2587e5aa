// Package oauth signs Sluice in to remote servers, and keeps each person's own credentials for them.
//
// A login belongs to one source name, one URL and, for a per_user source, one
// person. Only a person begins one: a call never opens a browser. Its tokens
// are vault keys, so the redactor knows them. A lease in the store lets one
// process at a time spend a refresh token, and only the provider's own
// invalid_grant ends a login.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/singleflight"

	"sluice/internal/keys"
	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/store"
)

// loginVault holds, for each login, the key ID (the access token, with the login in its notes) and these two.
const (
	loginVault = "logins"
	refreshKey = ".refresh"
	clientKey  = ".client"
)

// Logins are all the logins of a store. They are safe for concurrent use, also with other processes.
type Logins struct {
	store   *store.Store
	vault   *secret.Vault
	ring    *keys.Ring
	network network

	renewals singleflight.Group
	// Each renewal holds open for reading, because an exit in the middle would lose a single-use token.
	open   sync.RWMutex
	closed bool
}

// Open returns the logins in a store. It reads nothing yet.
func Open(s *store.Store, v *secret.Vault, ring *keys.Ring) *Logins {
	return &Logins{store: s, vault: v, ring: ring, network: systemNetwork()}
}

// Close waits for renewals under way.
func (l *Logins) Close() error {
	l.open.Lock()
	defer l.open.Unlock()
	l.closed = true
	return nil
}

// Redact returns err with the vault's secrets masked, for text that does not pass the gate.
func (l *Logins) Redact(err error) error {
	if err == nil {
		return nil
	}
	redactor, unknown := l.vault.Redactor()
	if unknown != nil {
		return unknown
	} else if text, masks := redactor.Text([]byte(err.Error())); masks > 0 {
		return errors.New(string(text))
	}
	return err
}

// login is a grant from a provider. It never changes once cached.
type login struct {
	// Grant tells one sign-in by a person from the next.
	Grant    string   `json:"grant,omitzero"`
	Provider provider `json:"provider"`
	Client   client   `json:"client"`
	// Scopes are those that were asked for.
	Scopes []string `json:"scopes"`
	// Due is when to renew, a little before Expires. Both are zero if the provider did not say.
	Due       time.Time `json:"due,omitzero"`
	Expires   time.Time `json:"expires,omitzero"`
	Renewable bool      `json:"renewable"`
	// Forced is when this token replaced one that the server had refused.
	Forced time.Time `json:"forced,omitzero"`
	// Ended means that the provider will renew it no more.
	Ended bool `json:"ended,omitzero"`

	access   string
	revision int64
}

func past(t time.Time) bool { return !t.IsZero() && time.Now().After(t) }

// read returns a login, or nil if there is none.
func (l *Logins) read(id string) (*login, error) {
	key, content, err := l.vault.Read(secret.Owner, loginVault, id)
	if errors.Is(err, secret.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	in := &login{access: content.Value, revision: key.Revision}
	if json.Unmarshal([]byte(content.Notes), in) != nil {
		return nil, fmt.Errorf("the login %s has been edited; remove it with `sluice secret rm`, and sign in again", key.Ref())
	}
	return in, nil
}

// part returns one of a login's other keys, or "".
func (l *Logins) part(id, suffix string) (string, error) {
	_, content, err := l.vault.Read(secret.Owner, loginVault, id+suffix)
	if errors.Is(err, secret.ErrNotFound) {
		err = nil
	}
	return content.Value, err
}

// save stores a login and those of its parts that are not empty, all or none. revision is as in secret.Item.
func (l *Logins) save(by, id string, in *login, revision *int64, parts map[string]string) error {
	items := []secret.Item{{Vault: loginVault, Name: id, Value: in.access, Notes: new(string(rawjson.From(in))), Rotation: secret.NoRotation, Revision: revision}}
	for suffix, value := range parts {
		if value != "" {
			items = append(items, secret.Item{Vault: loginVault, Name: id + suffix, Value: value, Rotation: secret.NoRotation})
		}
	}
	_, err := l.vault.Set(secret.AsOwner(by), items...)
	return err
}

// remove deletes keys of a vault, and reports whether there were any.
func (l *Logins) remove(by, vault string, names ...string) (found bool, err error) {
	for _, name := range names {
		if err := l.vault.Remove(secret.AsOwner(by), vault+"/"+name); err == nil {
			found = true
		} else if !errors.Is(err, secret.ErrNotFound) {
			return found, err
		}
	}
	return found, nil
}

const (
	// leaseTime outlasts a renewal, and is the longest wait for a process that died in one.
	leaseTime = requestTimeout + 10*time.Second
	leasePoll = 25 * time.Millisecond
)

// leased runs f while no other process changes the account's tokens.
func (a *account) leased(ctx context.Context, f func(context.Context) error) error {
	s := a.source.logins.store
	for pause := leasePoll; ; pause = min(2*pause, 10*leasePoll) {
		var taken int64
		until := time.Now().Add(leaseTime)
		err := s.Write(func(tx *store.Tx) (err error) {
			taken, err = tx.Count(`INSERT INTO logins (id, source, person, challenge, lease) VALUES ($1, $2, $3, '', $4)
				ON CONFLICT (id) DO UPDATE SET lease = $4 WHERE logins.lease NOT BETWEEN $5 AND $6`, // one beyond $6 is from a clock that was set back
				a.id, a.source.Name, a.person, until.UnixMilli(), time.Now().UnixMilli(), until.Add(time.Hour).UnixMilli())
			return err
		})
		if err != nil {
			return err
		} else if taken == 1 {
			held, cancel := context.WithDeadline(ctx, until)
			defer cancel()
			err = f(held)
			_ = s.Write(func(tx *store.Tx) error { // if this fails, the lease lapses
				return tx.Exec(`UPDATE logins SET lease = 0 WHERE id = $1 AND lease = $2`, a.id, until.UnixMilli())
			})
			return err
		} else if err := process.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// The states of a login.
const (
	SignedIn    = "signed in"
	NeedsSignIn = "needs sign-in"
	NeedsScopes = "needs more scopes"
)

// Status describes a login, or a server's wish for one, without its tokens.
type Status struct {
	Source   string    `json:"source"`
	Person   string    `json:"user,omitzero"`
	State    string    `json:"state"`
	Resource string    `json:"resource,omitzero"`
	Issuer   string    `json:"issuer,omitzero"`
	Scopes   []string  `json:"scopes"`
	Expires  time.Time `json:"token_expires_at,omitzero"`

	id string
}

// List returns every login, by source and person.
func (l *Logins) List() ([]*Status, error) { return l.list(`ORDER BY source, person`) }

func (l *Logins) list(where string, args ...any) ([]*Status, error) {
	asked := map[string]challenge{}
	all, err := store.All(l.store, func(row store.Row) (*Status, error) {
		s, text := &Status{State: NeedsSignIn}, ""
		err := row.Scan(&s.id, &s.Source, &s.Person, &text)
		asked[s.id] = storedChallenge(text)
		return s, err
	}, `SELECT id, source, person, challenge FROM logins `+where, args...)
	if err != nil {
		return nil, err
	}
	for _, s := range all {
		in, err := l.read(s.id)
		if err != nil {
			return nil, err
		} else if in == nil {
			continue
		}
		s.Resource, s.Issuer, s.Scopes, s.Expires = in.Provider.Resource, in.Provider.Issuer, in.Scopes, in.Expires
		switch c := asked[s.id]; {
		case in.Ended || c.Refused && c.Revision == in.revision || past(in.Expires) && !in.Renewable:
		case len(c.More) > 0:
			s.State = NeedsScopes
		default:
			s.State = SignedIn
		}
	}
	return all, nil
}

// loginID names a login in the store and the vault. It begins with the source, for those who read the ledger.
func loginID(source, address, person string, unattended bool) string {
	digest := rawjson.Digest("sluice/login/v1", rawjson.From([]string{source, address, person, strconv.FormatBool(unattended)}))
	return strings.NewReplacer("{", "_", "}", "_", "=", "_").Replace(source) + "." + digest[len(digest)-32:]
}
