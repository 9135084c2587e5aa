package chat

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"testing"

	"sluice/internal/keys"
	"sluice/internal/secret"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

func is(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
}

// group returns a chat of ann and bob, in which ann has sent m1 to m7. eve is known, but not in it.
func group(t *testing.T) (*Chats, string) {
	state, ann := sluicetest.State(t), secret.Actor{Identity: "ann"}
	c := Open(state.Store, state.Ledger, secret.Open(state.Store, state.Ledger, state.Keys))
	is(t, c.vault.Introduce(ann, "ann", "bob", "eve"), nil)
	created, err := c.Create(ann, "", "team", []string{"bob"})
	is(t, err, nil)
	for i := range 7 {
		_, err := c.Send("ann", created.ID, fmt.Sprint("m", i+1))
		is(t, err, nil)
	}
	return c, created.ID
}

// pages reads all of a chat as bob, three messages at a time.
func pages(t *testing.T, c *Chats, id string) string {
	var all strings.Builder
	for page := (&Page{}); ; all.WriteString("| ") {
		var err error
		page, err = c.Read("bob", id, page.Next, 3)
		is(t, err, nil)
		for _, m := range page.Messages {
			problem, _, _ := strings.Cut(m.Problem, ":")
			if all.WriteString(m.Text + problem + " "); m.Verified != (problem == "") {
				t.Errorf("%+v", m)
			}
		}
		if page.Next == "" {
			return all.String()
		}
	}
}

func exec(t *testing.T, c *Chats, statement string, args ...any) {
	is(t, c.store.Write(func(tx *store.Tx) error { return tx.Exec(statement, args...) }), nil)
}

func TestPaging(t *testing.T) {
	c, id := group(t)
	if got := pages(t, c, id); got != "m5 m6 m7 | m2 m3 m4 | m1 " {
		t.Error(got)
	}
	_, err := c.Read("bob", id, "chat_other:3", 3)
	is(t, err, secret.ErrInvalid)
}

func TestForgeriesShow(t *testing.T) {
	c, id := group(t)
	exec(t, c, `UPDATE chat_messages SET sealed = (SELECT sealed FROM chat_messages WHERE seq = 7), signature = (SELECT signature FROM chat_messages WHERE seq = 7) WHERE seq = 6`)
	exec(t, c, `UPDATE chat_messages SET sender = 'bob' WHERE seq = 5`)
	exec(t, c, `DELETE FROM chat_messages WHERE seq IN (1, 3)`)
	// bob has the chat's key, so only the signature tells his words from ann's.
	o, err := c.open("bob", id)
	is(t, err, nil)
	bob, err := c.vault.Identity("bob")
	is(t, err, nil)
	header := (&envelope{seq: 2, sender: "ann", sent: 1}).header(id)
	sealed := o.box.Seal([]byte("ann never said this"), header)
	exec(t, c, `UPDATE chat_messages SET sent = 1, sealed = $1, signature = $2 WHERE seq = 2`, sealed, ed25519.Sign(bob.Signing, append(header, sealed...)))
	if got := pages(t, c, id); got != "forged or altered forged or altered m7 | missing forged or altered missing m4 " {
		t.Error(got)
	}
}

func TestOnlyMembersTakePart(t *testing.T) {
	c, id := group(t)
	_, err := c.Send("eve", id, "hello")
	is(t, err, secret.ErrNotFound)
	exec(t, c, `INSERT INTO chat_members (member, chat) VALUES ('eve', $1)`, id)
	_, err = c.Read("eve", id, "", 0)
	is(t, err, keys.ErrDamaged)
	if all, err := c.List("ann"); err != nil || fmt.Sprint(all[0].Members, all[0].Messages) != "[ann bob] 7" {
		t.Errorf("%+v, %v", all, err)
	}

	is(t, c.Remove(secret.AsOwner("test"), id, "bob"), nil)
	_, err = c.Read("bob", id, "", 0)
	is(t, err, secret.ErrNotFound)
	_, err = c.Create(secret.Actor{Identity: "ann"}, Direct, "", []string{"bob", "eve"})
	is(t, err, secret.ErrInvalid)
	_, err = c.Create(secret.Actor{Identity: "ann"}, "", "", []string{"nobody"})
	is(t, err, secret.ErrNotFound)
}
