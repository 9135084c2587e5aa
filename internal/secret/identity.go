package secret

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"time"

	"filippo.io/age"

	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Owner is the identity of whoever holds Sluice's keys. No caller can take it.
const Owner = "owner"

// Identity is a person's or an agent's private keys, which never leave Sluice.
type Identity struct {
	Signing    ed25519.PrivateKey
	Encryption *age.X25519Identity

	recipient string
}

// Pin is an identity's public keys, as first seen.
type Pin struct {
	Name       string            `json:"name"`
	Signing    ed25519.PublicKey `json:"signing_key"`
	Encryption string            `json:"encryption_key"`
	Seen       time.Time         `json:"first_seen"`
}

const selectPin = `SELECT name, signing, encryption, seen FROM identities`

func scanPin(row store.Row) (p Pin, err error) {
	var seen int64
	err = row.Scan(&p.Name, (*[]byte)(&p.Signing), &p.Encryption, &seen)
	p.Seen = time.Unix(seen, 0).UTC()
	return p, err
}

// Pins lists the identities seen so far.
func (v *Vault) Pins() ([]Pin, error) { return store.All(v.store, scanPin, selectPin+` ORDER BY name`) }

func (v *Vault) keysOf(name string) *Identity {
	if id, ok := v.identities.Load(name); ok {
		return id.(*Identity)
	}
	ring := v.ring.Child("identity " + name)
	id := &Identity{Signing: ring.Ed25519("signing"), Encryption: ring.Age("encryption")}
	id.recipient = id.Encryption.Recipient().String()
	v.identities.Store(name, id)
	return id
}

// Identity returns the keys of a known identity, if they are the ones pinned for it.
func (v *Vault) Identity(name string) (*Identity, error) { return v.identity(v.store, name) }

func (v *Vault) identity(db store.Reader, name string) (*Identity, error) {
	pin, err := scanPin(db.Row(selectPin+` WHERE name = $1`, name))
	switch {
	case errors.Is(err, store.ErrNoRows) && name == Owner:
		return v.keysOf(name), nil
	case errors.Is(err, store.ErrNoRows):
		return nil, Errorf(ErrNotFound, "nobody named %q is known here; a name is known once it has used the vault, or the owner has shared or chatted with it", name)
	case err != nil:
		return nil, err
	}
	id := v.keysOf(name)
	if !bytes.Equal(pin.Signing, id.Signing[ed25519.SeedSize:]) || pin.Encryption != id.recipient {
		return nil, Errorf(keys.ErrDamaged, "the keys pinned for %q have changed; restore the store from a backup", name)
	}
	return id, nil
}

// Introduce pins those of the identities that are new.
func (v *Vault) Introduce(by Actor, names ...string) error {
	for _, name := range names {
		if _, err := v.Identity(name); !errors.Is(err, ErrNotFound) {
			if err != nil {
				return err
			}
		} else if err := v.change(Actor{Identity: by.Identity, Person: by.Person}, func(c *change) error { return v.pin(c, name) }); err != nil {
			return err
		}
	}
	return nil
}

func (v *Vault) pin(c *change, name string) error {
	if name == "" {
		return Errorf(ErrInvalid, "an identity needs a name")
	}
	id := v.keysOf(name)
	pin := Pin{name, id.Signing.Public().(ed25519.PublicKey), id.recipient, time.Now().UTC().Truncate(time.Second)}
	added, err := c.Count(`INSERT INTO identities (name, signing, encryption, seen) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		name, []byte(pin.Signing), pin.Encryption, pin.Seen.Unix())
	if added > 0 {
		c.record("pinned", name, rawjson.From(pin))
	}
	return err
}
