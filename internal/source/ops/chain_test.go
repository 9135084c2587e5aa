package ops

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/config"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
)

func TestPhasesWhateverTheOrderAndTheForgeries(t *testing.T) {
	server, admin, stranger := nostr.GenerateKey(), nostr.GenerateKey(), nostr.GenerateKey()
	s := New(&Settings{Ops: config.Ops{Server: config.NostrID(server.Public()), Admins: []config.NostrID{config.NostrID(admin.Public())}}, Agent: stranger}, nil)
	id := strings.Repeat("a", 64)
	step := func(key *nostr.Key, kind int, content, id string) *nostr.Event {
		return key.Sign(&nostr.Event{Kind: kind, Content: content, Tags: []nostr.Tag{{"e", id}}})
	}
	yes, no := step(admin, operation.Approval, "", id), step(admin, operation.Rejection, "", id)
	started, failure := step(server, operation.Started, "", id), step(server, operation.Result, `{"ok":false}`, id)
	altered := *failure
	altered.Content = `{"ok":true}`
	forgeries := []*nostr.Event{
		&altered, step(admin, operation.Result, `{"ok":true}`, id), step(server, operation.Result, `{"ok":true}`, strings.Repeat("b", 64)),
		step(stranger, operation.Approval, "", id), step(stranger, operation.Rejection, "", id), step(stranger, operation.Started, "", id),
	}
	for want, genuine := range map[string][]*nostr.Event{
		requested: nil, rejected: {no}, approved: {yes, no}, executing: {no, started}, failed: {yes, started, failure, failure},
		succeeded: {step(server, operation.Result, `{"ok":true}`, id)},
	} {
		rapid.Check(t, func(t *rapid.T) {
			steps := s.newChain(id)
			for _, e := range rapid.Permutation(append(genuine, forgeries...)).Draw(t, "order") {
				steps.add(e)
			}
			steps.collect()
			if got, _ := steps.phase(); got != want {
				t.Fatalf("the phase is %s, want %s", got, want)
			}
		})
	}
}

func TestNothingGoesInTheClearBeyondLoopback(t *testing.T) {
	settings := &Settings{Ops: config.Ops{Relay: "wss://relay.example", Server: config.NostrID(nostr.GenerateKey().Public())}, Agent: nostr.GenerateKey()}
	s, call := New(settings, nil), operation.Call{Tool: "service.status"}
	if _, err := s.newRequest(call, "", false); err == nil {
		t.Error("made a request in the clear")
	}
	if e, err := s.newRequest(call, "", true); err != nil || strings.Contains(e.Content, call.Tool) {
		t.Errorf("the encrypted request is %+v: %v", e, err)
	}
	settings.Plaintext = true
	if _, err := s.newRequest(call, "", false); err != nil {
		t.Error(err)
	}
}
