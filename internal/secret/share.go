package secret

import (
	"fmt"
	"strings"
	"time"

	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Share gives an identity one key, or a whole vault with its future keys.
type Share struct {
	Vault    string    `json:"vault"`
	Key      string    `json:"key,omitzero"`
	Holder   string    `json:"recipient"`
	Writable bool      `json:"writable"`
	Expires  time.Time `json:"expires_at,omitzero"`
	Giver    string    `json:"shared_by"`

	vaultID, keyID, creator string
	wrapped, tag            []byte
}

const selectShare = `SELECT v.name, COALESCE(k.name, ''), s.holder, s.writable, s.expires, s.giver, s.vault, s.key_id, v.creator, s.wrapped, s.tag
	FROM vault_shares s JOIN vaults v ON v.id = s.vault LEFT JOIN vault_keys k ON k.id = s.key_id `

func scanShare(row store.Row) (*Share, error) {
	var s Share
	var expires int64
	err := row.Scan(&s.Vault, &s.Key, &s.Holder, &s.Writable, &expires, &s.Giver, &s.vaultID, &s.keyID, &s.creator, &s.wrapped, &s.tag)
	if expires != 0 {
		s.Expires = time.Unix(expires, 0).UTC()
	}
	return &s, err
}

// Ref returns VAULT or VAULT/KEY.
func (s *Share) Ref() string { return strings.TrimSuffix(s.Vault+"/"+s.Key, "/") }

// Level returns "read" or "write".
func (s *Share) Level() string {
	if s.Writable {
		return "write"
	}
	return "read"
}

func (s *Share) expired() bool { return !s.Expires.IsZero() && !time.Now().Before(s.Expires) }

func (s *Share) outlasts(other *Share) bool {
	return !other.Expires.IsZero() && (s.Expires.IsZero() || s.Expires.After(other.Expires))
}

func (s *Share) expiry() int64 { return max(s.Expires.Unix(), 0) }

// row is what the tag covers.
func (s *Share) row() []byte {
	return fmt.Appendf(nil, "share %q %q %q %q %q %t %d %s", s.Vault, s.vaultID, s.keyID, s.Holder, s.Giver, s.Writable, s.expiry(), s.wrapped)
}

// Shares lists what is shared with anyone but the owner.
func (v *Vault) Shares() ([]*Share, error) {
	return store.All(v.store, scanShare, selectShare+`WHERE s.holder <> $1 ORDER BY v.name, 2, s.holder`, Owner)
}

// Share makes or replaces a share. Of s it reads Vault, Key, Holder, Writable and Expires.
// An agent shares only with identities that are known, read-only, and for no longer than it has itself.
func (v *Vault) Share(by Actor, s Share) (*Share, error) {
	return &s, v.change(by, func(c *change) error {
		a, err := v.access(c, by.Identity, s.Vault)
		if err != nil {
			return err
		}
		s.Vault, s.vaultID, s.Giver, s.Expires = a.Name, a.ID, by.Identity, s.Expires.UTC().Truncate(time.Second)
		if s.Key != "" {
			k, err := v.find(c, a, by.Identity, s.Key)
			if err != nil {
				return err
			}
			s.Key, s.keyID = k.Name, k.ID
		}
		own := a.covering(s.keyID)
		switch {
		case own == nil:
			return Errorf(ErrForbidden, "you hold single keys of this vault, and cannot share the whole of it")
		case s.Holder == Owner || s.Holder == by.Identity:
			return Errorf(ErrInvalid, "%s has access already", s.Holder)
		case by.Identity == Owner:
			err = v.pin(c, s.Holder)
		default:
			err = limitOnward(c, &s, own)
		}
		if err != nil {
			return err
		}
		ring, err := v.open(own)
		if s.keyID != "" {
			ring, err = v.keyRing(own, s.keyID)
		}
		if err != nil {
			return err
		}
		c.record("shared", s.Ref(), rawjson.From(s))
		if err := v.grant(c, &s, ring); err != nil {
			return err
		}
		return v.shortenOnward(c, &s)
	})
}

// limitOnward keeps an agent's share within its own, and off any that someone else gave.
func limitOnward(c *change, s, own *Share) error {
	if own.Giver != Owner {
		return Errorf(ErrForbidden, "%s shared this with you, and only what the owner shared or you made can be shared on", own.Giver)
	}
	if s.Writable = false; s.outlasts(own) {
		s.Expires = own.Expires
	}
	others, err := store.All(c, scanShare, selectShare+`WHERE s.holder = $1 AND s.vault = $2 AND s.key_id = $3 AND s.giver <> $4`,
		s.Holder, s.vaultID, s.keyID, s.Giver)
	if err == nil && len(others) > 0 && !others[0].expired() {
		return Errorf(ErrConflict, "someone else has shared this with %s already", s.Holder)
	}
	return err
}

// shortenOnward ends what a holder has shared on no later than own, which replaces the share that it had.
func (v *Vault) shortenOnward(c *change, own *Share) error {
	onward, err := store.All(c, scanShare, selectShare+`WHERE s.giver = $1 AND s.vault = $2`, own.Holder, own.vaultID)
	for _, s := range onward {
		if err != nil || own.keyID != "" && s.keyID != own.keyID || !s.outlasts(own) {
			continue
		}
		var ring *keys.Ring
		if ring, err = v.open(s); err == nil {
			s.Expires = own.Expires
			c.record("shared", s.Ref(), rawjson.From(s))
			err = v.grant(c, s, ring)
		}
	}
	return err
}

// grant stores a share that hands over ring.
func (v *Vault) grant(c *change, s *Share, ring *keys.Ring) error {
	holder, err := v.identity(c, s.Holder)
	if err != nil {
		return err
	}
	if s.wrapped, err = ring.EncryptTo(holder.Encryption.Recipient()); err != nil {
		return err
	}
	s.tag = v.tag(s.row())
	return c.Exec(`INSERT INTO vault_shares (holder, vault, key_id, writable, expires, giver, wrapped, tag) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (holder, vault, key_id) DO UPDATE SET writable = $4, expires = $5, giver = $6, wrapped = $7, tag = $8`,
		s.Holder, s.vaultID, s.keyID, flag(s.Writable), s.expiry(), s.Giver, s.wrapped, s.tag)
}

// Revoke ends an identity's share of a key, or all its shares in a vault, and
// what it shared on from them. It is the owner's to do.
func (v *Vault) Revoke(by Actor, ref, holder string) (ended []*Share, err error) {
	vault, key := Split(ref)
	err = v.change(by, func(c *change) error {
		shares, err := store.All(c, scanShare, selectShare+`WHERE v.name = $1 AND s.holder <> $2 AND (s.holder = $3 OR s.giver = $3)`, vault, Owner, holder)
		if err != nil {
			return err
		}
		for _, s := range shares {
			if key != "" && s.keyID == "" && s.Holder == holder && !s.expired() {
				return Errorf(ErrConflict, "%s holds the whole of %s; revoke that, and share single keys", holder, vault)
			}
			if key != "" && s.Key != key || holder == Owner {
				continue
			}
			if err := c.Exec(`DELETE FROM vault_shares WHERE holder = $1 AND vault = $2 AND key_id = $3`, s.Holder, s.vaultID, s.keyID); err != nil {
				return err
			}
			c.record("revoked", s.Ref(), rawjson.From(s))
			ended = append(ended, s)
		}
		if len(ended) == 0 {
			return Errorf(ErrNotFound, "%s is not shared with %s; `sluice secret shares` shows what is", ref, holder)
		}
		return nil
	})
	return ended, err
}

func flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
