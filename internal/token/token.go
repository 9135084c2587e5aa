// Package token keeps the bearer tokens of HTTP callers. Only their hashes are stored.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Prefix begins every token, so that scanners and the redactor can spot one.
const Prefix = "sluice_"

// Token is what is known of a token. A caller may have several.
type Token struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked time.Time `json:"revoked,omitzero"`
	// Sources are the only ones that it reaches; nil reaches all.
	Sources []string `json:"sources,omitzero"`
	Owner   string   `json:"owner,omitzero"`
	Runtime string   `json:"runtime,omitzero"`
	Tenant  string   `json:"tenant,omitzero"`
	// Released means that its name is free for a person at the identity provider.
	Released bool `json:"released,omitzero"`

	hash Digest
}

// State is "active", "expired" or "revoked".
func (t *Token) State() string {
	switch {
	case !t.Revoked.IsZero():
		return "revoked"
	case !t.Expires.IsZero() && time.Now().After(t.Expires):
		return "expired"
	}
	return "active"
}

// Digest is a token's hash. A token has 256 random bits, so a fast hash is enough.
type Digest [sha256.Size]byte

// Hash returns the Digest of a token.
func Hash(secret string) Digest { return sha256.Sum256([]byte(secret)) }

// Tokens is the tokens in a store.
type Tokens struct {
	store  *store.Store
	ledger *ledger.Ledger
	known  *store.Cache[index]
}

type index struct {
	byHash map[Digest]*Token
	people map[string]bool
}

// Open returns the tokens in s.
func Open(s *store.Store, l *ledger.Ledger) *Tokens {
	return &Tokens{s, l, store.NewCache(s, func() (index, error) {
		all, err := list(s)
		known := index{make(map[Digest]*Token, len(all)), map[string]bool{}}
		for _, t := range all {
			if known.byHash[t.hash] = t; t.Owner == "" && !t.Released {
				known.people[t.Name] = true
			}
		}
		return known, err
	})}
}

// Find returns the active token with this hash, or nil.
func (ts *Tokens) Find(hash Digest) (*Token, error) {
	known, err := ts.known.Get()
	if err == nil && known.byHash[hash] == nil { // another process may have made it a moment ago
		if err = ts.store.Refresh(); err == nil {
			known, err = ts.known.Get()
		}
	}
	if t := known.byHash[hash]; t != nil && t.State() == "active" {
		return t, err
	}
	return nil, err
}

// IsPerson reports whether a caller with no owner has this name, and so the personal
// logins and keys that go by it. Those outlast its tokens, until the name is released.
func (ts *Tokens) IsPerson(name string) (bool, error) {
	known, err := ts.known.Get()
	return known.people[name], err
}

// List returns every token, oldest first.
func (ts *Tokens) List() ([]*Token, error) { return list(ts.store) }

func list(r store.Reader) ([]*Token, error) {
	return store.All(r, func(row store.Row) (*Token, error) {
		var hash, facts []byte
		if err := row.Scan(&hash, &facts); err != nil {
			return nil, err
		}
		t := new(Token)
		copy(t.hash[:], hash)
		return t, json.Unmarshal(facts, t)
	}, `SELECT hash, facts FROM tokens ORDER BY created, hash`)
}

// Create stores a token with t's settings, and returns its secret. by names the person.
func (ts *Tokens) Create(t Token, by string) (string, error) {
	random := make([]byte, 32)
	rand.Read(random)
	secret := Prefix + hex.EncodeToString(random)
	t.hash, t.Created = Hash(secret), time.Now().Truncate(time.Second)
	t.ID = hex.EncodeToString(t.hash[:6])
	_, err := ts.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		if err := t.checkName(tx); err != nil {
			return nil, err
		}
		err := tx.Exec(`INSERT INTO tokens (hash, created, facts) VALUES ($1, $2, $3)`, t.hash[:], time.Now().UnixMicro(), []byte(rawjson.From(&t)))
		return []ledger.Entry{t.entry("created", by)}, errors.Join(err, tx.Touch())
	})
	return secret, err
}

// checkName keeps a name to one owner and tenant. Approvals, tasks, vaults and sessions
// go by the name alone and outlast a token, so those that have ended count too.
func (t *Token) checkName(r store.Reader) error {
	all, err := list(r)
	for _, old := range all {
		if old.Name == t.Name && (old.Owner != t.Owner || old.Tenant != t.Tenant) {
			return fmt.Errorf("the caller %q has the owner %q and the tenant %q, and a token of that name gets its approvals and vaults; give the same --owner and --tenant, or choose another name", t.Name, old.Owner, old.Tenant)
		}
	}
	return err
}

// Revoke revokes the token with this id, or all of the caller with this name, and returns how many.
func (ts *Tokens) Revoke(nameOrID, by string) (int, error) {
	n, err := ts.change("revoked", by, func(t *Token) bool {
		if t.ID != nameOrID && t.Name != nameOrID || !t.Revoked.IsZero() {
			return false
		}
		t.Revoked = time.Now().Truncate(time.Second)
		return true
	})
	if err == nil && n == 0 {
		err = fmt.Errorf("%w %q; see `sluice token list`", ErrNone, nameOrID)
	}
	return n, err
}

// ErrNone is in Revoke's error when there was nothing to revoke.
var ErrNone = errors.New("no token that still stands has the name or id")

// Release ends IsPerson for a name whose tokens are revoked, and whose logins and keys are gone.
func (ts *Tokens) Release(name, by string) error {
	_, err := ts.change("released", by, func(t *Token) bool {
		held := t.Name == name && !t.Released && !t.Revoked.IsZero()
		t.Released = t.Released || held
		return held
	})
	return err
}

// change stores and records each token that edit says it has changed.
func (ts *Tokens) change(status, by string, edit func(*Token) bool) (int, error) {
	records, err := ts.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		all, err := list(tx)
		var entries []ledger.Entry
		for _, t := range all {
			if err == nil && edit(t) {
				err = tx.Exec(`UPDATE tokens SET facts = $1 WHERE hash = $2`, []byte(rawjson.From(t)), t.hash[:])
				entries = append(entries, t.entry(status, by))
			}
		}
		return entries, errors.Join(err, tx.Touch())
	})
	return len(records), err
}

func (t *Token) entry(status, by string) ledger.Entry {
	return ledger.Entry{Kind: ledger.KindToken, Caller: by, Tool: t.Name, Status: status, Data: rawjson.From(t)}
}
