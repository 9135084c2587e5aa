package console

import (
	"slices"

	"sluice/internal/chat"
	"sluice/internal/secret"
)

const keysPage, messagesPage = 100, 50

// vaultPage has names and dates. Nothing in the console reads a value.
type vaultPage struct {
	Vaults []*secret.Access
	Vault  *secret.Access
	Keys   []*secret.Key
	// After starts the next page, and Due keeps the keys that need rotating.
	After string
	Due   bool
}

func (v *visit) vaults() (p vaultPage, err error) {
	me := v.me.identity()
	if p.Vaults, err = v.vault.Vaults(me); err != nil || len(p.Vaults) == 0 && v.field("id") == "" {
		return p, err
	}
	i := slices.IndexFunc(p.Vaults, func(a *secret.Access) bool { return a.ID == v.field("id") || v.field("id") == "" })
	if i < 0 {
		return p, errAbsent
	}
	p.Vault, p.Due = p.Vaults[i], v.field("due") != ""
	q := secret.Query{Vault: p.Vault.ID, NeedsRotation: p.Due, After: v.field("after"), Limit: keysPage + 1}
	if me == secret.Owner {
		q.Vault = p.Vault.Name
	}
	if p.Keys, err = v.vault.List(me, q); len(p.Keys) > keysPage {
		p.Keys, p.After = p.Keys[:keysPage], p.Keys[keysPage-1].ID
	}
	return p, err
}

type chatsPage struct {
	Identity string
	Chats    []chat.Summary
	Chat     *chat.Summary
	*chat.Page
	// Older says that this is not the newest page.
	Older bool
}

func (v *visit) conversations() (p chatsPage, err error) {
	p.Identity, p.Older = v.me.identity(), v.field("cursor") != ""
	if p.Chats, err = v.chats.List(p.Identity); err != nil || len(p.Chats) == 0 && v.field("id") == "" {
		return p, err
	}
	slices.Reverse(p.Chats)
	i := slices.IndexFunc(p.Chats, func(c chat.Summary) bool { return c.ID == v.field("id") || v.field("id") == "" })
	if i < 0 {
		return p, errAbsent
	}
	if p.Chat, p.Page = &p.Chats[i], new(chat.Page); p.Chat.Problem == "" {
		p.Page, err = v.chats.Read(p.Identity, p.Chat.ID, v.field("cursor"), messagesPage)
	}
	return p, err
}

func (v *visit) send() (reply, error) {
	_, err := v.chats.Send(v.me.identity(), v.field("id"), v.field("text"))
	return reply{}, err
}
