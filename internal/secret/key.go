package secret

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/keys"
	"sluice/internal/store"
)

// dueSoon is how long before its date a rotation is warned of.
const dueSoon = 7 * 24 * time.Hour

// Key is one named secret, without its value or notes.
type Key struct {
	ID       string    `json:"id"`
	Vault    string    `json:"vault"`
	Name     string    `json:"name"`
	Revision int64     `json:"revision"`
	Stored   time.Time `json:"stored_at"`
	Rotated  time.Time `json:"rotated_at"`
	Due      time.Time `json:"rotation_due_at,omitzero"`
	// Rotation is "ok", "due_soon" or "overdue".
	Rotation string `json:"rotation"`
	// Plain marks a setting, which is not masked.
	Plain bool `json:"plain,omitzero"`

	vaultID string
	sealed  []byte
}

// Content is what a key keeps encrypted.
type Content struct {
	Value string `json:"value"`
	Notes string `json:"notes,omitzero"`
}

// Ref returns VAULT/KEY.
func (k *Key) Ref() string { return k.Vault + "/" + k.Name }

// never is the due date in the store of a key that has none. It sorts last.
const never = 1 << 40

const selectKey = `SELECT id, vault, name, revision, stored, rotated, due, plain, sealed FROM vault_keys `

func scanKey(row store.Row) (*Key, error) {
	var k Key
	var stored, rotated, due int64
	err := row.Scan(&k.ID, &k.vaultID, &k.Name, &k.Revision, &stored, &rotated, &due, &k.Plain, &k.sealed)
	k.Stored, k.Rotated = time.Unix(stored, 0).UTC(), time.Unix(rotated, 0).UTC()
	k.setDue(due)
	return &k, err
}

func (k *Key) setDue(due int64) {
	k.Due, k.Rotation = time.Time{}, "ok"
	if due == never {
		return
	}
	k.Due = time.Unix(due, 0).UTC()
	if left := time.Until(k.Due); left <= 0 {
		k.Rotation = "overdue"
	} else if left <= dueSoon {
		k.Rotation = "due_soon"
	}
}

func (k *Key) due() int64 {
	if k.Due.IsZero() {
		return never
	}
	return k.Due.Unix()
}

// context ties sealed content to its row, so that it cannot be moved or renamed.
func (k *Key) context() []byte {
	return fmt.Appendf(nil, "%s %s %d %t %s", k.vaultID, k.ID, k.Revision, k.Plain, k.Name)
}

// unseal decrypts a key through a share that covers it.
func (v *Vault) unseal(s *Share, k *Key) (content Content, err error) {
	ring, err := v.keyRing(s, k.ID)
	if err != nil {
		return content, err
	}
	plain, err := ring.Box("content").Open(k.sealed, k.context())
	if err != nil || json.Unmarshal(plain, &content) != nil {
		return Content{}, Errorf(keys.ErrDamaged, "the secret %s/%s is damaged; restore the store from a backup, or remove it with `sluice secret rm` and set it again", s.Vault, k.Name)
	}
	return content, nil
}

// find returns a key: the owner's by name, and anyone else's by ID.
func (v *Vault) find(db store.Reader, a *Access, identity, key string) (*Key, error) {
	where, missing := `WHERE vault = $1 AND id = $2`, "no key with the ID %[2]q in %[1]s is shared with you; list_secrets shows those that are"
	if identity == Owner {
		where, missing = `WHERE vault = $1 AND name = $2`, "there is no secret %s/%s; store it with `sluice secret set`"
	}
	k, err := scanKey(db.Row(selectKey+where, a.ID, key))
	if errors.Is(err, store.ErrNoRows) || err == nil && a.covering(k.ID) == nil {
		return nil, Errorf(ErrNotFound, missing, a.Name, key)
	}
	k.Vault = a.Name
	return k, err
}

// Locate returns a vault, and one of its keys unless key is empty. The owner
// names both, and anyone else gives their IDs.
func (v *Vault) Locate(identity, vault, key string) (*Access, *Key, error) {
	a, err := v.access(v.store, identity, vault)
	if err != nil || key == "" {
		return a, nil, err
	}
	k, err := v.find(v.store, a, identity, key)
	return a, k, err
}

// Read returns a key with its content. vault and key are as for Locate.
func (v *Vault) Read(identity, vault, key string) (*Key, Content, error) {
	if key == "" {
		return nil, Content{}, Errorf(ErrInvalid, "a secret is named VAULT/KEY")
	}
	a, k, err := v.Locate(identity, vault, key)
	if err != nil {
		return nil, Content{}, err
	}
	content, err := v.unseal(a.covering(k.ID), k)
	return k, content, err
}

// Get returns the value and revision of VAULT/KEY, as the owner. A missing one is ErrNotFound.
func (v *Vault) Get(ref string) (value string, revision int64, err error) {
	vault, key := Split(ref)
	k, content, err := v.Read(Owner, vault, key)
	if err != nil {
		return "", 0, fmt.Errorf("${secret:%s}: %w", ref, err)
	}
	if !k.Plain {
		v.watch(content.Value) // whoever is given it may still echo it after a rotation
	}
	return content.Value, k.Revision, nil
}

// Value is Get without the revision.
func (v *Vault) Value(ref string) (string, error) {
	value, _, err := v.Get(ref)
	return value, err
}

// Query selects keys of one vault.
type Query struct {
	Vault string // as for Locate
	// NeedsRotation keeps those that are overdue or due soon, and puts the most urgent first.
	NeedsRotation bool
	// After is the ID of the last key of the page before.
	After string
	Limit int
}

// List returns the keys that an identity has a share of, by name.
func (v *Vault) List(identity string, q Query) ([]*Key, error) {
	a, err := v.access(v.store, identity, q.Vault)
	if err != nil {
		return nil, err
	}
	after := &Key{Due: time.Unix(0, 0)}
	if q.After != "" {
		if after, err = v.find(v.store, a, "", q.After); errors.Is(err, ErrNotFound) {
			return nil, Errorf(ErrInvalid, "that cursor is not valid for this vault; list again without one")
		} else if err != nil {
			return nil, err
		}
	}
	where, order, args := `WHERE vault = $1 AND name > $3`, ` ORDER BY name LIMIT $2`, []any{a.ID, q.Limit, after.Name}
	if q.NeedsRotation {
		where, order = `WHERE vault = $1 AND (due, name) > ($4, $3) AND due <= $5`, ` ORDER BY due, name LIMIT $2`
		args = append(args, after.due(), time.Now().Add(dueSoon).Unix())
	}
	if a.shares[""] == nil {
		where += fmt.Sprintf(` AND id IN (SELECT key_id FROM vault_shares WHERE holder = $%d AND vault = $1 AND (expires = 0 OR expires > $%d))`, len(args)+1, len(args)+2)
		args = append(args, identity, time.Now().Unix())
	}
	found, err := store.All(v.store, scanKey, selectKey+where+order, args...)
	for _, k := range found {
		k.Vault = a.Name
	}
	return found, err
}
