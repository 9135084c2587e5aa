// Package chat keeps conversations between the vault's identities.
//
// A chat's creator signs its charter, which names the members and holds the
// chat's key as an age file for them. Each message is encrypted under that key
// and signed by its sender, together with its place in the chat.
package chat

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/go-json-experiment/json"

	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/store"
)

// Kind is that of the chats' ledger entries.
const Kind ledger.Kind = "chat"

// The kinds of chat.
const (
	Direct = "direct"
	Group  = "group"
)

// MaxMembers is the size of the largest group.
const MaxMembers = 100

// Chats holds all the chats of a store. It is safe for concurrent use.
type Chats struct {
	store  *store.Store
	ledger *ledger.Ledger
	vault  *secret.Vault
	opened sync.Map // *opened by member, signature and charter
}

// Open returns the chats in a store.
func Open(s *store.Store, l *ledger.Ledger, v *secret.Vault) *Chats {
	return &Chats{store: s, ledger: l, vault: v}
}

// Chat describes a conversation.
type Chat struct {
	ID      string    `json:"id"`
	Kind    string    `json:"type"`
	Name    string    `json:"name,omitzero"`
	Creator string    `json:"creator"`
	Members []string  `json:"members"`
	Created time.Time `json:"created_at"`
}

type charter struct {
	Chat
	Key []byte `json:"key"`
}

type opened struct {
	Chat
	box keys.Box
}

func signedCharter(text []byte) []byte { return append([]byte("sluice/chat/charter/v1\x00"), text...) }

// Create starts a chat between its creator and others, who must be known.
// If kind is empty, it is direct for one other and no name.
func (c *Chats) Create(by secret.Actor, kind, name string, others []string) (*Chat, error) {
	members := slices.Compact(slices.Sorted(slices.Values(append([]string{by.Identity}, others...))))
	if kind == "" && len(members) == 2 && name == "" {
		kind = Direct
	}
	switch {
	case len(members) < 2 || len(members) > MaxMembers:
		return nil, secret.Errorf(secret.ErrInvalid, "a chat has 1 to %d members besides you", MaxMembers-1)
	case kind == Direct && len(members) != 2:
		return nil, secret.Errorf(secret.ErrInvalid, "a direct chat has one member besides you; make a group for more")
	case name != "":
		if err := secret.CheckName("chat", name); err != nil {
			return nil, err
		}
	}
	ch := charter{Chat: Chat{secret.NewID("chat"), cmp.Or(kind, Group), name, by.Identity, members, time.Now().UTC().Truncate(time.Second)}}
	text, signature, err := c.sign(&ch)
	if err != nil {
		return nil, err
	}
	_, err = c.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		var rows []any
		for _, member := range members {
			rows = append(rows, member, ch.ID)
		}
		if err := tx.Insert("chat_members (member, chat)", 2, rows); err != nil {
			return nil, err
		}
		return entry(by, "created", ch.ID, members), tx.Exec(`INSERT INTO chats (id, charter, signature) VALUES ($1, $2, $3)`, ch.ID, text, signature)
	})
	return &ch.Chat, err
}

// sign gives a charter its key, and signs it as its creator.
func (c *Chats) sign(ch *charter) (text, signature []byte, err error) {
	var recipients []age.Recipient
	var signer ed25519.PrivateKey
	for _, member := range ch.Members {
		id, err := c.vault.Identity(member)
		if err != nil {
			return nil, nil, err
		}
		if recipients = append(recipients, id.Encryption.Recipient()); member == ch.Creator {
			signer = id.Signing
		}
	}
	if ch.Key, err = keys.New().EncryptTo(recipients...); err != nil {
		return nil, nil, err
	}
	text = rawjson.From(ch)
	return text, ed25519.Sign(signer, signedCharter(text)), nil
}

func entry(by secret.Actor, status, id string, members []string) []ledger.Entry {
	data := rawjson.Set(nil, rawjson.From(members), "members")
	return []ledger.Entry{{Kind: Kind, Caller: by.Name(), Source: "vault", Tool: id, Status: status, Data: data}}
}

// Remove ends a member's access to a chat. It is the owner's to do.
func (c *Chats) Remove(by secret.Actor, id, member string) error {
	_, err := c.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		n, err := tx.Count(`DELETE FROM chat_members WHERE member = $1 AND chat = $2`, member, id)
		if err == nil && n == 0 {
			err = secret.Errorf(secret.ErrNotFound, "%s is not in the chat %s", member, id)
		}
		return entry(by, "removed", id, []string{member}), err
	})
	return err
}

// Summary is a chat as a listing shows it.
type Summary struct {
	Chat
	Messages int64 `json:"messages"`
	// Problem says why nothing but the ID can be trusted.
	Problem string `json:"problem,omitzero"`
}

// List returns a member's chats, oldest first.
func (c *Chats) List(member string) ([]Summary, error) {
	all, err := store.All(c.store, func(row store.Row) (s Summary, err error) {
		err = row.Scan(&s.ID, &s.Messages)
		return s, err
	}, `SELECT m.chat, COALESCE((SELECT MAX(seq) FROM chat_messages WHERE chat = m.chat), 0) FROM chat_members m WHERE m.member = $1`, member)
	if err != nil {
		return nil, err
	}
	for i := range all {
		s := &all[i]
		o, err := c.open(member, s.ID)
		if errors.Is(err, keys.ErrDamaged) {
			s.Problem = err.Error()
			continue
		} else if err != nil {
			return nil, err
		}
		s.Chat = o.Chat
		s.Members, err = store.All(c.store, func(row store.Row) (name string, err error) {
			err = row.Scan(&name)
			return name, err
		}, `SELECT member FROM chat_members WHERE chat = $1 ORDER BY member`, s.ID)
		if err != nil {
			return nil, err
		}
		s.Members = slices.DeleteFunc(s.Members, func(name string) bool { return !slices.Contains(o.Members, name) })
	}
	slices.SortFunc(all, func(a, b Summary) int { return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID)) })
	return all, nil
}

// Find returns the ID of a member's chat from its ID, its name, or the other member of a direct chat.
func (c *Chats) Find(member, name string) (string, error) {
	if strings.HasPrefix(name, "chat_") {
		return name, nil
	}
	all, err := c.List(member)
	all = slices.DeleteFunc(all, func(s Summary) bool {
		return s.Name != name && (s.Kind != Direct || name == member || !slices.Contains(s.Members, name))
	})
	switch {
	case err != nil:
		return "", err
	case len(all) == 0:
		return "", secret.Errorf(secret.ErrNotFound, "there is no chat %q; `sluice chat list` shows them, and `sluice chat create` starts one", name)
	case len(all) > 1:
		return "", secret.Errorf(secret.ErrInvalid, "%d chats go by %q; give an ID from `sluice chat list`", len(all), name)
	}
	return all[0].ID, nil
}

// open verifies a chat's charter, and decrypts its key as a member.
func (c *Chats) open(member, id string) (*opened, error) {
	var text, signature []byte
	err := c.store.Row(`SELECT c.charter, c.signature FROM chat_members m JOIN chats c ON c.id = m.chat WHERE m.member = $1 AND m.chat = $2`,
		member, id).Scan(&text, &signature)
	if errors.Is(err, store.ErrNoRows) {
		return nil, secret.Errorf(secret.ErrNotFound, "you are in no chat with the ID %q", id)
	} else if err != nil {
		return nil, err
	}
	seen := [...]string{member, id, string(signature), string(text)}
	if o, ok := c.opened.Load(seen); ok {
		return o.(*opened), nil
	}
	self, err := c.vault.Identity(member)
	if err != nil {
		return nil, err
	}
	var ch charter
	forged := secret.Errorf(keys.ErrDamaged, "the chat %s, or your place in it, was forged or altered", id)
	if json.Unmarshal(text, &ch) != nil || ch.ID != id || !c.verify(ch.Creator, signedCharter(text), signature) {
		return nil, forged
	}
	ring, err := keys.DecryptRing(ch.Key, self.Encryption)
	if err != nil {
		return nil, forged
	}
	o := &opened{ch.Chat, ring.Box("messages")}
	c.opened.Store(seen, o)
	return o, nil
}

// verify reports whether a signature is by the key pinned for an identity.
func (c *Chats) verify(signer string, message, signature []byte) bool {
	id, err := c.vault.Identity(signer)
	return err == nil && ed25519.Verify(id.Signing.Public().(ed25519.PublicKey), message, signature)
}
