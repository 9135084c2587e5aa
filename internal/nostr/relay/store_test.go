package relay

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/nostr"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

func TestQueryAndPrune(t *testing.T) {
	state, key := sluicetest.State(t), nostr.GenerateKey()
	s := Open(state.Store, state.Keys)
	var writers sync.WaitGroup
	events, errs := make([]*nostr.Event, 6), make([]error, 12)
	for i := range events {
		events[i] = key.Sign(&nostr.Event{Kind: 2200 + i%2, CreatedAt: int64(i), Content: fmt.Sprint(i), Tags: []nostr.Tag{{"e", fmt.Sprint(i / 3)}, {"p", fmt.Sprint(i % 3)}}})
	}
	for i := range errs {
		writers.Go(func() {
			errs[i] = s.Write(func(tx *store.Tx) error { return s.Add(tx, Record{Event: events[i/2], Expires: int64(i / 2)}) })
		})
	}
	writers.Wait()
	for i := range events {
		if err := errors.Join(errs[2*i], errs[2*i+1]); err == nil || err.Error() != ErrDuplicate.Error() {
			t.Errorf("two writers of one event got %v", err)
		}
	}

	check := func(filter, want string) {
		t.Helper()
		var f nostr.Filter
		if err := json.Unmarshal([]byte(filter), &f); err != nil {
			t.Fatal(err)
		}
		records, err := s.Query(&f, nil)
		var got []byte
		for _, r := range records {
			got = append(got, r.Content...)
		}
		if err != nil || string(got) != want {
			t.Errorf("%s gave %q, want %q: %v", filter, got, want, err)
		}
	}
	check(`{}`, "543210")
	check(`{"kinds":[2200],"limit":2}`, "42")
	check(`{"since":1,"until":3}`, "321")
	check(`{"#e":["1","1"],"limit":2}`, "54")
	check(`{"#p":["0"]}`, "30")
	check(`{"ids":["`+events[2].ID+`"],"authors":["`+key.Public()+`"]}`, "2")
	check(`{"limit":0}`, "")
	check(`{"authors":[]}`, "")

	err := s.Write(func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO nostr_open (id, started) VALUES ($1, 0)`, events[2].ID)
	})
	if err := errors.Join(err, s.Prune(time.Unix(4, 0))); err != nil {
		t.Fatal(err)
	}
	check(`{}`, "520")
}
