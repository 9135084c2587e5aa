package signed

import (
	"crypto/ecdsa"
	"errors"

	"sluice/internal/jws"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// KindTrust is the kind of ledger entry for a change to the trust store.
const KindTrust ledger.Kind = "trust"

// Key is a public key, and the publisher that an operator says it belongs to.
type Key struct {
	Publisher string `json:"publisher"`
	ID        string `json:"id"`
	PEM       string `json:"pem"`

	public *ecdsa.PublicKey
}

// PublisherKey reads a publisher's public key from PEM.
func PublisherKey(publisher string, text []byte) (Key, error) {
	public, err := ParsePublic(text)
	if err != nil {
		return Key{}, err
	}
	text, err = publicPEM(public)
	return Key{publisher, jws.Thumbprint(public), string(text), public}, err
}

// Trust is the keys whose signatures count.
type Trust []Key

// LoadTrust reads the trust store.
func LoadTrust(r store.Reader) (Trust, error) {
	return store.All(r, func(row store.Row) (Key, error) {
		var publisher, text string
		if err := row.Scan(&publisher, &text); err != nil {
			return Key{}, err
		}
		return PublisherKey(publisher, []byte(text))
	}, `SELECT publisher, pem FROM publisher_keys ORDER BY publisher, id`)
}

// Authority runs in the transaction of a change, and returns the proof, if any, that a person agreed to it.
type Authority func(*store.Tx) (proof rawjson.Value, err error)

// Add puts a key in the trust store. by names the person.
func Add(l *ledger.Ledger, k Key, by string, authority Authority) error {
	_, err := l.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		proof, err := authority(tx)
		if err != nil {
			return nil, err
		}
		added, err := tx.Count(`INSERT INTO publisher_keys (id, publisher, pem) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, k.ID, k.Publisher, k.PEM)
		if err == nil && added == 0 {
			err = errors.New("this key is already trusted; see `sluice trust list`")
		}
		if err != nil {
			return nil, err
		}
		return []ledger.Entry{k.entry("added", by, proof)}, tx.Touch()
	})
	return err
}

// Remove takes keys out of the trust store, and so quarantines what only they
// vouch for. It takes authority away, so it needs none.
func Remove(l *ledger.Ledger, keys []Key, by string) error {
	_, err := l.Change(func(tx *store.Tx) (entries []ledger.Entry, err error) {
		for _, k := range keys {
			if err := tx.Exec(`DELETE FROM publisher_keys WHERE id = $1`, k.ID); err != nil {
				return nil, err
			}
			entries = append(entries, k.entry("removed", by, nil))
		}
		return entries, tx.Touch()
	})
	return err
}

func (k Key) entry(status, by string, proof rawjson.Value) ledger.Entry {
	return ledger.Entry{Kind: KindTrust, Caller: by, Tool: k.Publisher, Status: status, Data: rawjson.Set(rawjson.From(k), proof, "proof")}
}
