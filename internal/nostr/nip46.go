package nostr

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"sluice/internal/rawjson"
)

// Bunker is a remote signer (NIP-46), such as an app on a phone.
type Bunker struct {
	signer, secret string
	relays         []*Client
	key            *Key
	conversation   Conversation

	mu      sync.Mutex
	user    string
	waiting map[string]chan rawjson.Value
}

// NewBunker reads a bunker:// address. The signer comes to know us by key, so
// that should stay the same. Errors never quote the address, which holds a secret.
func NewBunker(address string, key *Key) (*Bunker, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "bunker" || !IsID(u.Host) || !u.Query().Has("relay") {
		return nil, errors.New("a signer's address has the form bunker://KEY?relay=URL&secret=…")
	}
	b := &Bunker{signer: u.Host, secret: u.Query().Get("secret"), key: key, waiting: map[string]chan rawjson.Value{}}
	if b.conversation, err = key.Conversation(b.signer); err != nil {
		return nil, err
	}
	for _, relay := range u.Query()["relay"] {
		if err := CheckURL(relay); err != nil {
			return nil, err
		}
		b.relays = append(b.relays, NewClient(relay, key, b.listen))
	}
	return b, nil
}

func (b *Bunker) listen(ctx context.Context, conn *Conn) error {
	_, err := conn.Subscribe(ctx, func(e *Event) {
		reply, err := b.conversation.Decrypt(e.Content)
		if err != nil || e.Verify() != nil || rawjson.Check(reply) != nil {
			return
		}
		if rawjson.Text(rawjson.Get(reply, "result")) == "auth_url" {
			return // the signer is asking its owner, and answers again
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		select {
		case b.waiting[rawjson.Text(rawjson.Get(reply, "id"))] <- reply:
		default:
		}
	}, Filter{Kinds: []int{KindSigner}, Authors: []string{b.signer}, Tags: map[string][]string{"#p": {b.key.public}}})
	return err
}

// Connect introduces us to the signer and learns whose key it holds.
func (b *Bunker) Connect(ctx context.Context) error {
	if b.Public() != "" {
		return nil
	}
	// A secret is good once, so a signer that knows us already may refuse this and still sign.
	_, refused := b.call(ctx, "connect", b.signer, b.secret)
	user, err := b.call(ctx, "get_public_key")
	if err != nil && refused != nil {
		return refused
	} else if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.user, err = ParsePublic(user)
	return err
}

// Public implements Signer. It is "" before Connect.
func (b *Bunker) Public() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.user
}

// SignEvent implements Signer. It takes only a signature of exactly what it asked for.
func (b *Bunker) SignEvent(ctx context.Context, e *Event) error {
	if err := b.Connect(ctx); err != nil {
		return err
	}
	e.PubKey = b.Public()
	text, err := b.call(ctx, "sign_event", string(e.JSON()))
	if err != nil {
		return err
	}
	signed, err := ParseEvent([]byte(text))
	if err != nil {
		return fmt.Errorf("the signer's answer: %w", err)
	}
	e.CreatedAt, e.ID, e.Sig = signed.CreatedAt, signed.ID, signed.Sig // some signers date it themselves
	if e.Verify() != nil {
		return errors.New("the signer did not sign the event that it was given")
	}
	return nil
}

func (b *Bunker) call(ctx context.Context, method string, params ...string) (string, error) {
	id, replies := rand.Text(), make(chan rawjson.Value, 1)
	content, err := b.conversation.Encrypt(fmt.Appendf(nil, `{"id":"%s","method":"%s","params":%s}`, id, method, rawjson.From(params)))
	if err != nil {
		return "", err
	}
	b.mu.Lock()
	b.waiting[id] = replies
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.waiting, id)
	}()

	request := b.key.Sign(NewEvent(KindSigner, content, Tag{"p", b.signer}))
	failures := make(chan error, len(b.relays))
	for _, relay := range b.relays {
		go func() {
			conn, err := relay.Conn(ctx, time.Second)
			if err == nil {
				err = conn.Publish(ctx, request)
			}
			if err != nil {
				failures <- err
			}
		}()
	}
	for range b.relays {
		select {
		case err = <-failures:
		case <-ctx.Done():
			return "", fmt.Errorf("the signer did not answer: %w", ctx.Err())
		case reply := <-replies:
			if reason := rawjson.Text(rawjson.Get(reply, "error")); reason != "" {
				return "", fmt.Errorf("the signer refused: %.300s", reason)
			}
			return rawjson.Text(rawjson.Get(reply, "result")), nil
		}
	}
	return "", err
}

// Close ends the connections to the signer's relays.
func (b *Bunker) Close() error {
	for _, relay := range b.relays {
		relay.Close()
	}
	return nil
}
