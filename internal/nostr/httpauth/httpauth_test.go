package httpauth

import (
	"encoding/base64"
	"testing"
	"time"

	"sluice/internal/nostr"
	"sluice/internal/sluicetest"
)

func TestWindowAndReplay(t *testing.T) {
	state, key, now := sluicetest.State(t), nostr.GenerateKey(), time.Now()
	other := sluicetest.Reopen(t, state.Home)
	urls := []string{"http://127.0.0.1:8930/mcp"}
	header := func(kind int, age int64) string {
		e := &nostr.Event{Kind: kind, CreatedAt: now.Unix() - age, Tags: []nostr.Tag{{"u", urls[0]}, {"method", "get"}, nostr.Nonce()}}
		return "nostr " + base64.StdEncoding.EncodeToString(key.Sign(e).JSON())
	}
	for age, good := range map[int64]bool{0: true, 60: true, -60: true, 61: false, -61: false} {
		h := header(nostr.KindHTTP, age)
		if _, err := Check(state.Store, "GET", urls, h, []byte("unsigned"), now); err == nil {
			t.Error("took a body that has no payload tag")
		}
		if got, err := Check(state.Store, "GET", urls, h, nil, now); (got == key.Public()) != good {
			t.Errorf("at an age of %d s: %q, %v", age, got, err)
		}
		if _, err := Check(other.Store, "GET", urls, h, nil, now); err == nil {
			t.Error("another process took a replay")
		}
	}
	for _, h := range []string{"Nostr", "Nostr !", "Nostr e30=", header(nostr.KindAuth, 0)} {
		if _, err := Check(state.Store, "GET", urls, h, nil, now); err == nil {
			t.Errorf("took %q", h)
		}
	}
}
