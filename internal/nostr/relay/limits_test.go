package relay

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"sluice/internal/nostr"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
	"sluice/internal/store"
)

// lenient is a Host that takes every event and keeps none.
type lenient struct{}

func (lenient) Receive(*nostr.Event) error { return nil }
func (lenient) ReadsAll(string) bool       { return true }

// rig is a relay on loopback.
type rig struct {
	*testing.T
	*Relay
	url string
	key *nostr.Key
}

func newRig(t *testing.T) rig {
	t.Parallel()
	state := sluicetest.State(t)
	r := New(Open(state.Store, state.Keys), lenient{}, "", nil)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	return rig{t, r, "ws" + strings.TrimPrefix(server.URL, "http"), nostr.GenerateKey()}
}

// conn connects with Sluice's own client.
func (r rig) conn() *nostr.Conn {
	client := nostr.NewClient(r.url, r.key, nil)
	r.Cleanup(client.Close)
	conn, err := client.Conn(r.Context(), 0)
	if err != nil {
		r.Fatal(err)
	}
	return conn
}

// wire connects, and returns a function that sends a message and returns the refusal in its answer.
func (r rig) wire() (say func([]byte) error, challenge string, err error) {
	socket, _, err := websocket.Dial(r.Context(), r.url, nil) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, "", err
	}
	r.Cleanup(func() { _ = socket.CloseNow() })
	_, greeting, err := socket.Read(r.Context())
	_, parts := nostr.ParseMessage(greeting)
	return func(message []byte) error {
		_ = socket.Write(r.Context(), websocket.MessageText, message) // a failure shows in the answer
		_, answer, err := socket.Read(r.Context())
		if verb, parts := nostr.ParseMessage(answer); err == nil && verb != "EOSE" && !rawjson.IsTrue(parts[1]) {
			return errors.New(string(answer))
		}
		return err
	}, rawjson.Text(parts[0]), err
}

// upTo makes a try of n things from one that adds the next.
func upTo(add func(i int) error) func(int) error {
	done := 0
	return func(n int) (err error) {
		for ; done < n && err == nil; done++ {
			err = add(done)
		}
		return err
	}
}

func TestLimitsOfEvents(t *testing.T) {
	r := newRig(t)
	conn := r.conn()
	publish := func(content string, tags ...nostr.Tag) error {
		return conn.Publish(t.Context(), r.key.Sign(nostr.NewEvent(1, content, tags...)))
	}
	limit.Refuses(t, "The content of a Nostr event", 100_000, "over 100000 bytes", func(n int) error { return publish(strings.Repeat("x", n)) })
	limit.Refuses(t, "Tags of a Nostr event", 256, "at most 256 tags", func(n int) error { return publish("", slices.Repeat([]nostr.Tag{{"t"}}, n)...) })
	limit.Refuses(t, "Tags of a Nostr event", 32<<10, "32768 bytes in all", func(n int) error {
		return publish("", nostr.Tag{strings.Repeat("x", n-len(`[[""]]`))})
	})
}

func TestLimitsOfAConnection(t *testing.T) {
	r := newRig(t)
	say, challenge, err := r.wire()
	if err != nil {
		t.Fatal(err)
	}
	limit.Refuses(t, "Keys on one connection to a node's relay", 8, "too many keys", upTo(func(int) error {
		return say(nostr.Message("AUTH", nostr.GenerateKey().Sign(nostr.NewEvent(nostr.KindAuth, "", nostr.Tag{"relay", r.url}, nostr.Tag{"challenge", challenge})).JSON()))
	}))
	req := func(id, filters string) error { return say(fmt.Appendf(nil, `["REQ",%q,%s]`, id, filters)) }
	limit.Refuses(t, "Filters in a Nostr subscription", 16, "1 to 16 filters", func(n int) error { return req("0", strings.Repeat("{},", n-1)+"{}") })
	limit.Refuses(t, "Values in a Nostr filter", 1024, "over 1024 values", func(n int) error {
		return req("0", `{"kinds":[1],"#p":[`+strings.Repeat(`"a",`, n-2)+`"a"]}`)
	})
	limit.Refuses(t, "The id of a Nostr subscription", 64, "up to 64 characters", func(n int) error { return req(strings.Repeat("0", n), "{}") })
	limit.Refuses(t, "Subscriptions on one connection to a node's relay", 256, "too many open subscriptions", upTo(func(i int) error { return req(fmt.Sprintf("%064d", i), "{}") }))
	limit.Refuses(t, "Connections to a node's relay", 256, "503", upTo(func(i int) (err error) {
		if i > 0 { // the first is above
			_, _, err = r.wire()
		}
		return err
	}))
	limit.Refuses(t, "A message to a node's relay", 512<<10, "StatusMessageTooBig", func(n int) error {
		message := fmt.Sprintf(`["REQ","%064d",{}]`, 0)
		return say([]byte(message + strings.Repeat(" ", n-len(message))))
	})
}

// event returns an unsigned event whose JSON has this size.
func event(i, size int) Record {
	e := &nostr.Event{ID: fmt.Sprintf("%064d", i), PubKey: fmt.Sprintf("%064d", 0), CreatedAt: int64(i)}
	e.Content = strings.Repeat("x", max(0, size-len(e.JSON())))
	return Record{Event: e}
}

func TestLimitsOfAnswers(t *testing.T) {
	r := newRig(t)
	add := func(from, n, size int) {
		if err := r.events.Write(func(tx *store.Tx) (err error) {
			for i := from; i < from+n && err == nil; i++ {
				err = r.events.Add(tx, event(i, size))
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	gets := func(since int64, want int) {
		if found, err := r.events.Query(&nostr.Filter{Since: since}, nil); err != nil || len(found) != want || found[want-1].CreatedAt > since+1 {
			t.Errorf("since %d, got %d events, want the newest %d: %v", since, len(found), want, err)
		}
	}
	limit.Holds(t, "Stored events for one Nostr filter", func() {
		add(1, 501, 0)
		gets(2, 500)
		gets(1, 500)
		if all, err := r.conn().QueryAll(t.Context(), nostr.Filter{}); err != nil || len(all) != 501 {
			t.Errorf("the pages held %d events: %v", len(all), err)
		}
		add(1001, 9, 1<<20)
		gets(1002, 8)
		gets(1001, 8)
	})
	limit.Refuses(t, "A message from a Nostr relay", 4<<20, nostr.ErrDropped.Error(), func(n int) error {
		add(n, 1, n-len(`["EVENT","1",]`))
		_, err := r.conn().Query(t.Context(), nostr.Filter{Since: int64(n)})
		return err
	})
}

func TestLimitsOfASlowReader(t *testing.T) {
	for most, size := range map[int]int{2048: 0, 64: 1<<20 - len(`["EVENT","1",]`)} {
		s, record := newSession(httptest.NewRequest(http.MethodGet, "/", nil), New(nil, lenient{}, "", nil)), event(1, size)
		s.keys, s.subscriptions["1"] = []string{"reader"}, []nostr.Filter{{}}
		encoded := record.JSON()
		limit.Refuses(t, "Unread events toward one client of a node's relay", most, "canceled", upTo(func(int) error {
			s.offer(record, func() rawjson.Value { return encoded })
			return s.alive.Err()
		}))
	}
}
