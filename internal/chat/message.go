package chat

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/internal/secret"
	"sluice/internal/store"
)

// MaxText is the most bytes in a message.
const MaxText = 64 << 10

// Message is one message, as read.
type Message struct {
	// Seq is its place in the chat, from 1.
	Seq      int64     `json:"seq"`
	Sender   string    `json:"sender,omitzero"`
	Sent     time.Time `json:"sent_at,omitzero"`
	Text     string    `json:"text,omitzero"`
	Verified bool      `json:"verified"`
	// Problem says why it is not verified. It then has no sender, time or text.
	Problem string `json:"problem,omitzero"`
}

// envelope is a message as stored.
type envelope struct {
	seq, sent         int64
	sender            string
	sealed, signature []byte
}

func (e *envelope) header(chat string) []byte {
	return fmt.Appendf(nil, "sluice/chat/message/v1 %q %d %q %d\x00", chat, e.seq, e.sender, e.sent)
}

// Send adds a message from a member.
func (c *Chats) Send(sender, id, text string) (*Message, error) {
	if strings.TrimSpace(text) == "" || len(text) > MaxText || !utf8.ValidString(text) {
		return nil, secret.Errorf(secret.ErrInvalid, "a message is UTF-8 text of 1 byte to %d KiB", MaxText>>10)
	}
	o, err := c.open(sender, id)
	if err != nil {
		return nil, err
	}
	self, err := c.vault.Identity(sender)
	if err != nil {
		return nil, err
	}
	e := envelope{sender: sender}
	err = c.store.Write(func(tx *store.Tx) error {
		if err := tx.Row(`SELECT COALESCE(MAX(seq), 0) + 1 FROM chat_messages WHERE chat = $1`, id).Scan(&e.seq); err != nil {
			return err
		}
		e.sent = time.Now().Unix()
		e.sealed = o.box.Seal([]byte(text), e.header(id))
		return tx.Exec(`INSERT INTO chat_messages (chat, seq, sender, sent, sealed, signature) VALUES ($1, $2, $3, $4, $5, $6)`,
			id, e.seq, sender, e.sent, e.sealed, ed25519.Sign(self.Signing, append(e.header(id), e.sealed...)))
	})
	return &Message{Seq: e.seq, Sender: sender, Sent: time.Unix(e.sent, 0).UTC(), Verified: true}, err
}

// Page is some of a chat's messages, oldest first.
type Page struct {
	Messages []Message `json:"messages"`
	// Next is the cursor of the page of older messages, if there are any.
	Next string `json:"next_cursor,omitzero"`
}

// Read returns the newest messages, or those before a cursor. A limit of 0 is all.
func (c *Chats) Read(member, id, cursor string, limit int) (*Page, error) {
	before := int64(math.MaxInt64)
	if cursor != "" {
		var err error
		if before, err = strconv.ParseInt(strings.TrimPrefix(cursor, id+":"), 10, 64); err != nil || before < 1 {
			return nil, secret.Errorf(secret.ErrInvalid, "that cursor is not valid for this chat; read again without one")
		}
	}
	o, err := c.open(member, id)
	if err != nil {
		return nil, err
	}
	envelopes, err := store.All(c.store, func(row store.Row) (e envelope, err error) {
		err = row.Scan(&e.seq, &e.sender, &e.sent, &e.sealed, &e.signature)
		return e, err
	}, `SELECT seq, sender, sent, sealed, signature FROM chat_messages WHERE chat = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3`,
		id, before, cmp.Or(limit, math.MaxInt32))
	if err != nil {
		return nil, err
	}
	page := new(Page)
	missing := func(from, to int64) {
		if from <= to && to < math.MaxInt64-1 {
			page.Messages = append(page.Messages, Message{Seq: to, Problem: fmt.Sprintf("missing: messages %d to %d were deleted", from, to)})
		}
	}
	for _, e := range envelopes {
		missing(e.seq+1, before-1)
		page.Messages, before = append(page.Messages, c.read(o, &e)), e.seq
	}
	if limit == 0 || len(envelopes) < limit {
		missing(1, before-1)
	} else if before > 1 {
		page.Next = fmt.Sprint(id, ":", before)
	}
	slices.Reverse(page.Messages)
	return page, nil
}

func (c *Chats) read(o *opened, e *envelope) Message {
	header := e.header(o.ID)
	text, err := o.box.Open(e.sealed, header)
	if err != nil || !slices.Contains(o.Members, e.sender) || !c.verify(e.sender, append(header, e.sealed...), e.signature) {
		return Message{Seq: e.seq, Problem: fmt.Sprintf("forged or altered: it claims to be from %q, who did not sign it", e.sender)}
	}
	return Message{Seq: e.seq, Sender: e.sender, Sent: time.Unix(e.sent, 0).UTC(), Text: string(text), Verified: true}
}
