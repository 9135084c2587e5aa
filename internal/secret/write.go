package secret

import (
	"cmp"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/internal/rawjson"
)

const (
	// MaxValue is the most bytes in a value, and in notes.
	MaxValue = 256 << 10
	// DefaultRotation is how long a value is kept before it is due.
	DefaultRotation = 90 * 24 * time.Hour
	// NoRotation is the Item.Rotation that gives a key no due date.
	NoRotation time.Duration = -1
)

// Item is a secret to store.
type Item struct {
	// The owner gives Vault and Name, and whichever is missing is made. Anyone
	// else gives the vault's ID, and the Name of a new key or the ID of one to change.
	Vault, Name, ID string
	Value           string
	// Notes, if nil, stay as they are.
	Notes *string
	// Plain marks a setting, which is not masked and never due.
	Plain bool
	// Rotation, if zero, stays as it is, or is DefaultRotation for a new key.
	Rotation time.Duration
	// Revision, if set, must be the key's, or 0 for no key yet. Otherwise Set fails with ErrConflict.
	Revision *int64
}

// Set stores all the items or none. An item that changes nothing keeps its revision.
func (v *Vault) Set(by Actor, items ...Item) (stored []*Key, err error) {
	err = v.change(by, func(c *change) (err error) {
		var a *Access
		for i, item := range items {
			if i == 0 || item.Vault != items[i-1].Vault {
				if a, err = v.accessOrCreate(c, by.Identity, item.Vault); err != nil {
					return err
				}
			}
			k, err := v.set(c, a, by.Identity, &item)
			if err != nil {
				return err
			}
			stored = append(stored, k)
		}
		return nil
	})
	return stored, err
}

func (item *Item) check() error {
	notes := *cmp.Or(item.Notes, new(string))
	switch {
	case item.Value == "" && !item.Plain:
		return Errorf(ErrInvalid, "the value is empty")
	case len(item.Value) > MaxValue || len(notes) > MaxValue:
		return Errorf(ErrInvalid, "a value or its notes may have at most %d KiB", MaxValue>>10)
	case !utf8.ValidString(item.Value) || strings.ContainsRune(item.Value, 0) || !utf8.ValidString(notes):
		return Errorf(ErrInvalid, "the value is not UTF-8 text; store binary data as base64")
	case item.ID == "":
		return CheckName("key", item.Name)
	}
	return nil
}

// existing returns the key that an item is for, which has revision 0 if it is new.
func (v *Vault) existing(c *change, a *Access, identity string, item *Item) (*Key, error) {
	if item.ID != "" {
		k, err := v.find(c, a, identity, item.ID)
		if err == nil && item.Name != "" && item.Name != k.Name {
			return nil, Errorf(ErrInvalid, "that key is named %q, and cannot be renamed", k.Name)
		}
		return k, err
	}
	if a.shares[""] == nil {
		return nil, Errorf(ErrForbidden, "you hold single keys of this vault, and cannot add to it")
	}
	k, err := v.find(c, a, Owner, item.Name)
	if errors.Is(err, ErrNotFound) {
		return &Key{ID: NewID("key"), Vault: a.Name, Name: item.Name, vaultID: a.ID}, nil
	}
	return k, err
}

// Expect returns ErrConflict unless the key is at a revision, where 0 stands for no key yet.
func (k *Key) Expect(revision int64) error {
	switch revision {
	case k.Revision:
		return nil
	case 0:
		return Errorf(ErrConflict, "%s exists already, as %s at revision %d, so nothing was saved", k.Ref(), k.ID, k.Revision)
	}
	return Errorf(ErrConflict, "%s is at revision %d, not %d, so nothing was saved; read it again before changing it", k.Ref(), k.Revision, revision)
}

func (v *Vault) set(c *change, a *Access, identity string, item *Item) (*Key, error) {
	if err := item.check(); err != nil {
		return nil, err
	}
	k, err := v.existing(c, a, identity, item)
	if err != nil {
		return nil, err
	}
	share := a.covering(k.ID)
	if !share.Writable {
		return nil, Errorf(ErrForbidden, "%s is shared with you read-only; the owner can share it with --write", share.Ref())
	}
	if err := k.Expect(*cmp.Or(item.Revision, &k.Revision)); err != nil {
		return nil, err
	}

	now := time.Now().UTC().Truncate(time.Second)
	old, rotation := Content{}, DefaultRotation
	if k.Revision == 0 {
		k.Stored, k.Rotated = now, now
	} else if old, err = v.unseal(share, k); err != nil {
		return nil, err
	} else if !k.Plain {
		rotation = k.Due.Sub(k.Rotated) // negative for none
	}
	content := Content{item.Value, *cmp.Or(item.Notes, &old.Notes)}
	if content.Value != old.Value {
		k.Rotated = now
	}
	due := int64(never)
	if rotation = cmp.Or(item.Rotation, rotation); rotation > 0 && !item.Plain {
		due = k.Rotated.Add(rotation).Unix()
	}
	if k.Revision > 0 && content == old && due == k.due() && item.Plain == k.Plain {
		return k, nil
	}

	ring, err := v.keyRing(share, k.ID)
	if err != nil {
		return nil, err
	}
	k.Revision, k.Plain = k.Revision+1, item.Plain
	k.setDue(due)
	k.sealed = ring.Box("content").Seal(rawjson.From(content), k.context())
	c.record("set", k.Ref(), rawjson.Set(nil, rawjson.Number(k.Revision), "revision"))
	return k, c.Exec(`INSERT INTO vault_keys (id, vault, name, revision, stored, rotated, due, plain, version, sealed) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
		ON CONFLICT (id) DO UPDATE SET revision = $4, rotated = $6, due = $7, plain = $8, version = $9, sealed = $10`,
		k.ID, k.vaultID, k.Name, k.Revision, k.Stored.Unix(), k.Rotated.Unix(), due, flag(k.Plain), c.version, k.sealed)
}

// Remove deletes VAULT/KEY, or a whole VAULT, with its shares and bindings. It is the owner's to do.
func (v *Vault) Remove(by Actor, ref string) error {
	vault, key := Split(ref)
	return v.change(by, func(c *change) error {
		a, err := v.access(c, Owner, vault)
		if err != nil {
			return err
		}
		id, deletes := a.ID, []string{
			`DELETE FROM vault_bindings WHERE ref IN (SELECT v.name || '/' || k.name FROM vault_keys k JOIN vaults v ON v.id = k.vault WHERE $1 IN (k.id, v.id))`,
			`DELETE FROM vault_shares WHERE $1 IN (key_id, vault)`,
			`DELETE FROM vault_keys WHERE $1 IN (id, vault)`,
			`DELETE FROM vaults WHERE id = $1`,
		}
		if ref != vault {
			k, err := v.find(c, a, Owner, key)
			if err != nil {
				return err
			}
			id = k.ID
		}
		for _, statement := range deletes {
			if err := c.Exec(statement, id); err != nil {
				return err
			}
		}
		c.record("removed", ref, nil)
		return c.Exec(`UPDATE vault_state SET removed = $1`, c.version)
	})
}

// Show is Read for the owner, once the ledger says that the secret was shown.
func (v *Vault) Show(by Actor, ref string) (k *Key, content Content, err error) {
	vault, key := Split(ref)
	if k, content, err = v.Read(Owner, vault, key); err != nil {
		return nil, Content{}, err
	}
	return k, content, v.change(by, func(c *change) error {
		c.record("shown", ref, nil)
		return nil
	})
}
