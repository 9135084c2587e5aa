package pass

import (
	"fmt"
	"regexp"
	"time"

	"github.com/go-jose/go-jose/v4"

	"sluice/actionpass"
	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

// Kind marks the ledger's entries for rotations and revocations.
const Kind ledger.Kind = "pass"

func keyRange(r store.Reader) (oldest, signing int64, err error) {
	err = r.Row(`SELECT oldest, signing FROM pass_keys`).Scan(&oldest, &signing)
	return oldest, signing, err
}

func (i *Issuer) key(number int64) jose.JSONWebKey {
	key := jose.JSONWebKey{Key: i.ring.ES256(fmt.Sprint("pass ", number)), Algorithm: string(jose.ES256), Use: "sig"}
	key.KeyID = actionpass.Thumbprint(&key)
	return key
}

// Trust returns what servers need to verify passes. It includes the next key,
// so that a rotation does not have to reach them first.
func (i *Issuer) Trust() (*actionpass.Trust, error) {
	oldest, signing, err := keyRange(i.store)
	if err != nil {
		return nil, err
	}
	trust := new(actionpass.Trust)
	for number := oldest; number <= signing+1; number++ {
		key := i.key(number)
		trust.Keys = append(trust.Keys, key.Public())
	}
	trust.Revoked, err = store.All(i.store, scanID,
		`SELECT id FROM pass_revocations WHERE expires > $1 ORDER BY id`, time.Now().UnixMilli())
	return trust, err
}

// Rotate moves on to the next key, and returns its id. The key in use until
// now stays trusted up to the next rotation, unless it is dropped.
func (i *Issuer) Rotate(l *ledger.Ledger, person string, drop bool) (id string, err error) {
	_, err = l.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		_, signing, err := keyRange(tx)
		if err != nil {
			return nil, err
		}
		oldest := signing
		if drop {
			oldest++
		}
		if err := tx.Exec(`UPDATE pass_keys SET oldest = $1, signing = $2`, oldest, signing+1); err != nil {
			return nil, err
		}
		id = i.key(signing + 1).KeyID
		return []ledger.Entry{{Kind: Kind, Caller: person, Tool: id, Status: "rotated"}}, tx.Touch()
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
		until := now.Add(config.MaxPassLifetime + 2*actionpass.Leeway)
		return []ledger.Entry{{Kind: Kind, Caller: person, Pass: id, Status: "revoked"}},
			tx.Exec(`INSERT INTO pass_revocations (id, expires) VALUES ($1, $2)`, id, until.UnixMilli())
	})
	return err
}

func scanID(row store.Row) (id string, err error) {
	err = row.Scan(&id)
	return id, err
}
