package pass

import (
	"crypto/ecdsa"
	"fmt"
	"regexp"
	"time"

	"github.com/go-jose/go-jose/v4"

	"sluice/actionpass"
	"sluice/internal/config"
	"sluice/internal/jws"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

// Kind marks the ledger's entries for rotations and revocations.
const Kind ledger.Kind = "pass"

const (
	purpose = "pass"
	// longest is the most time for which a server could accept a pass.
	longest = config.MaxPassLifetime + 2*actionpass.Leeway
)

// keySet is the key that signs, and all that servers should trust.
type keySet struct {
	signing   *ecdsa.PrivateKey
	signingID string
	trusted   []jose.JSONWebKey
}

// keys signs one generation behind. The newest is only published, so that a
// rotation does not have to reach the servers first.
func (i *Issuer) keys(db store.Reader) (keySet, error) {
	generations, err := i.ring.Generations(db, purpose)
	if err != nil {
		return keySet{}, err
	}
	all := []*ecdsa.PrivateKey{i.ring.ES256("first " + purpose)}
	for _, g := range generations {
		all = append(all, g.ES256(purpose))
	}
	live := 2
	if time.Since(generations[len(generations)-1].Created) < longest {
		live = 3 // with the one that signed until just now
	}
	var set keySet
	for n, private := range all[len(all)-live:] {
		key := jose.JSONWebKey{Key: private.Public(), KeyID: jws.Thumbprint(private.Public()), Algorithm: string(jose.ES256), Use: "sig"}
		if set.trusted = append(set.trusted, key); n == live-2 {
			set.signing, set.signingID = private, key.KeyID
		}
	}
	return set, nil
}

// Trust returns what servers need to verify passes.
func (i *Issuer) Trust() (*actionpass.Trust, error) {
	set, err := i.keys(i.store)
	if err != nil {
		return nil, err
	}
	revoked, err := store.All(i.store, scanID, `SELECT id FROM pass_revocations WHERE expires > $1 ORDER BY id`, time.Now().UnixMilli())
	return &actionpass.Trust{Keys: set.trusted, Revoked: revoked}, err
}

// Rotate moves on to the next key, and returns its id.
func (i *Issuer) Rotate(l *ledger.Ledger, person string) (id string, err error) {
	_, err = l.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		if _, err := i.ring.Rotate(tx, purpose); err != nil {
			return nil, err
		}
		set, err := i.keys(tx)
		id = set.signingID
		return []ledger.Entry{{Kind: Kind, Caller: person, Tool: id, Status: "rotated"}}, err
	})
	return id, err
}

// Revoke lists a pass as revoked for as long as it could be valid.
func Revoke(l *ledger.Ledger, person, id string) error {
	if !regexp.MustCompile(`^` + idPrefix + `[A-Z2-7]{26}$`).MatchString(id) {
		return fmt.Errorf("%.40q is not the id of a pass; `sluice ledger list --json` shows each call's", id)
	}
	_, err := l.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		now := time.Now()
		if err := tx.Exec(`DELETE FROM pass_revocations WHERE expires <= $1 OR id = $2`, now.UnixMilli(), id); err != nil {
			return nil, err
		}
		return []ledger.Entry{{Kind: Kind, Caller: person, Pass: id, Status: "revoked"}},
			tx.Exec(`INSERT INTO pass_revocations (id, expires) VALUES ($1, $2)`, id, now.Add(longest).UnixMilli())
	})
	return err
}

func scanID(row store.Row) (id string, err error) {
	err = row.Scan(&id)
	return id, err
}
