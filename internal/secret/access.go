package secret

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"sluice/internal/keys"
	"sluice/internal/store"
)

// Access is one identity's way into one vault, at one moment.
type Access struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Creator string `json:"creator"`
	// Level is "write", "read", or "keys" for shares of single keys only.
	Level   string    `json:"access"`
	Expires time.Time `json:"expires_at,omitzero"`

	shares map[string]*Share // by key, and "" for the whole vault
}

// covering returns the share through which a key is reached, or nil.
func (a *Access) covering(keyID string) *Share {
	whole, one := a.shares[""], a.shares[keyID]
	if whole == nil || one != nil && one.Writable {
		return one
	}
	return whole
}

// Vaults lists the vaults that an identity has a share in, by name.
func (v *Vault) Vaults(identity string) ([]*Access, error) {
	return v.accesses(v.store, `WHERE s.holder = $1 ORDER BY v.name`, identity)
}

func (v *Vault) accesses(db store.Reader, where string, args ...any) ([]*Access, error) {
	shares, err := store.All(db, scanShare, selectShare+where, args...)
	if err != nil {
		return nil, err
	}
	var all []*Access
	for _, s := range shares {
		if s.expired() {
			continue
		}
		if len(all) == 0 || all[len(all)-1].ID != s.vaultID {
			all = append(all, &Access{ID: s.vaultID, Name: s.Vault, Creator: s.creator, Level: "keys", shares: map[string]*Share{}})
		}
		a := all[len(all)-1]
		if a.shares[s.keyID] = s; s.keyID == "" {
			a.Level, a.Expires = s.Level(), s.Expires
		}
	}
	return all, nil
}

// access finds a vault: the owner's by name, and anyone else's by ID. One that
// is not shared reads the same as one that does not exist.
func (v *Vault) access(db store.Reader, identity, vault string) (*Access, error) {
	where, missing := `WHERE s.holder = $1 AND v.id = $2`, "no vault with the ID %q is shared with you; list_vaults shows those that are"
	if identity == Owner {
		where, missing = `WHERE s.holder = $1 AND v.name = $2`, "there is no vault %q; `sluice secret list` shows what there is"
	}
	found, err := v.accesses(db, where, identity, vault)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, Errorf(ErrNotFound, missing, vault)
	}
	return found[0], nil
}

// open returns the key that a share hands over.
func (v *Vault) open(s *Share) (*keys.Ring, error) {
	row := s.row()
	if ring, ok := v.opened.Load(string(row)); ok {
		return ring.(*keys.Ring), nil
	}
	ring, err := keys.DecryptRing(s.wrapped, v.keysOf(s.Holder).Encryption)
	if err != nil || !v.tagged(row, s.tag) {
		return nil, Errorf(keys.ErrDamaged, "the share of %s with %s is damaged; restore the store from a backup", s.Ref(), s.Holder)
	}
	v.opened.Store(string(row), ring)
	return ring, nil
}

// keyRing returns the ring that seals one key.
func (v *Vault) keyRing(s *Share, keyID string) (*keys.Ring, error) {
	ring, err := v.open(s)
	if err != nil || s.keyID != "" {
		return ring, err
	}
	return ring.Child(keyID), nil
}

// Create makes a vault, which its maker and the owner can write to.
func (v *Vault) Create(by Actor, name string) (a *Access, err error) {
	err = v.change(by, func(c *change) error {
		a, err = v.create(c, by.Identity, name)
		return err
	})
	return a, err
}

func (v *Vault) create(c *change, creator, name string) (*Access, error) {
	if err := CheckName("vault", name); err != nil {
		return nil, err
	}
	if strings.HasPrefix(name, "@") {
		return nil, Errorf(ErrInvalid, "a vault's name cannot start with @, which marks those that agents make")
	}
	// An agent must not take a name under which the owner might later store something.
	if creator != Owner {
		name = "@" + url.QueryEscape(creator) + ":" + name
	}
	id := NewID("vault")
	added, err := c.Count(`INSERT INTO vaults (id, name, creator) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, id, name, creator)
	if err != nil {
		return nil, err
	}
	if added == 0 {
		return nil, Errorf(ErrConflict, "the vault %q exists already", name)
	}
	c.record("created", name, nil)
	ring := keys.New()
	var s *Share
	for _, holder := range []string{Owner, creator} {
		s = &Share{Vault: name, Holder: holder, Giver: Owner, Writable: true, vaultID: id}
		if err := v.pin(c, holder); err != nil {
			return nil, err
		}
		if err := v.grant(c, s, ring); err != nil {
			return nil, err
		}
	}
	return &Access{ID: id, Name: name, Creator: creator, Level: s.Level(), shares: map[string]*Share{"": s}}, nil
}

// accessOrCreate is access, except that the owner's missing vault is made.
func (v *Vault) accessOrCreate(c *change, identity, vault string) (*Access, error) {
	a, err := v.access(c, identity, vault)
	if identity == Owner && errors.Is(err, ErrNotFound) {
		return v.create(c, Owner, vault)
	}
	return a, err
}
