package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
	"sluice/internal/source"
	"sluice/internal/store"
	"sluice/internal/web"
)

// rig is a running node with one admin, and a source `s` that reads and writes.
type rig struct {
	*testing.T
	*Node
	admin  *nostr.Key
	digest string
}

func newRig(t *testing.T) rig {
	t.Parallel()
	state, admin := sluicetest.State(t), nostr.GenerateKey()
	vault := secret.Open(state.Store, state.Ledger, state.Keys)
	run := func(_ context.Context, c *gate.Admitted) (rawjson.Value, error) {
		size, _ := rawjson.Int(rawjson.Get(c.Args(), "size"))
		return mcp.JSONResult(rawjson.From(map[string]string{"a": c.Peer().Caller.Name + strings.Repeat(" ", int(size))})), nil
	}
	tools := source.NewSet("", []source.Tool{{Name: "read", Input: `{}`, ReadOnly: true, Run: run}, {Name: "write", Input: `{}`, Run: run}})
	cfg, err := config.Parse("sluice.yaml", fmt.Appendf(nil, "servers: {s: {command: unused}}\napprovals: {notify: false}\nnode: {admins: [%q]}", admin.Public()))
	must(t, err)
	g := gate.New(state, vault)
	must(t, g.Configure(cfg, []*gate.Mount{{Source: policy.Source{Name: "s", Builtin: true}, Tools: tools}}))
	n := New(g, state, vault, nostr.GenerateKey(), nil)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ended := make(chan error)
	go func() { ended <- n.Serve(t.Context(), ln) }()
	t.Cleanup(func() { must(t, errors.Join(<-ended, g.Close())) })
	sluicetest.Eventually(t, "the node", func() bool { return n.menu.latest.Load() != nil })
	return rig{t, n, admin, n.menu.latest.Load().Digest}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r rig) request(tool, args string) *nostr.Event {
	return nostr.NewEvent(operation.Request, string(rawjson.From(operation.Call{Tool: tool, Args: rawjson.Value(args), Digest: r.digest})), nostr.Nonce())
}

// await returns the content of an operation's step.
func (r rig) await(request *nostr.Event, kind int) (content rawjson.Value) {
	sluicetest.Eventually(r, "a step", func() bool {
		found, err := r.events.Query(&nostr.Filter{Kinds: []int{kind}, Tags: map[string][]string{"#e": {request.ID}}}, nil)
		if must(r.T, err); found != nil {
			content = rawjson.Value(found[0].Content)
		}
		return found != nil
	})
	return content
}

// read returns a read's result, or why there is none.
func (r rig) read(key *nostr.Key, size int) (string, error) {
	request := key.Sign(r.request("s.read", fmt.Sprintf(`{"size":%d}`, size)))
	must(r.T, r.Receive(request))
	outcome := r.await(request, operation.Result)
	if !rawjson.IsTrue(rawjson.Get(outcome, "ok")) {
		return "", errors.New(string(outcome))
	}
	return rawjson.Text(rawjson.Get(outcome, "result", "a")), nil
}

// sized signs e, with a tag that brings its JSON to this size.
func sized(key *nostr.Key, e *nostr.Event, size int) *nostr.Event {
	e.Tags = append(e.Tags, nostr.Tag{""})
	e.Tags[len(e.Tags)-1][0] = strings.Repeat("x", size-len(key.Sign(e).JSON()))
	return key.Sign(e)
}

func TestLimitsOfOperations(t *testing.T) {
	r := newRig(t)
	overhead := len(`{"a":""}` + nostr.URI(r.admin.Public()))
	limit.Refuses(t, "A result or a catalogue through a node's own relay", 1<<20, "node.max_result", func(n int) error {
		_, err := r.read(r.admin, n-overhead)
		return err
	})
	limit.Refuses(t, "A result or a catalogue through a node's own relay", 1<<20, "at most 1MiB", func(n int) error {
		_, err := config.Parse("sluice.yaml", fmt.Appendf(nil, "node: {max_result: %d}", n))
		return err
	})
	limit.Refuses(t, "A result or a catalogue through an outside relay", 60<<10, "node.max_result", func(n int) error {
		if o := (&Node{gate: r.gate, outside: new(outside)}).bound(&operation.Outcome{OK: true, Result: make([]byte, n)}, true); !o.OK {
			return errors.New(o.Error)
		}
		return nil
	})
	limit.Refuses(t, "The tool's name in a request to a node", 512, "up to 512 bytes", func(n int) error {
		return r.Receive(r.admin.Sign(r.request(strings.Repeat("x", n), "{}")))
	})
	limit.Refuses(t, "A signed Nostr approval", 16<<10, "over 16 KiB", func(n int) error {
		request := r.admin.Sign(r.request("s.write", "{}"))
		must(t, r.Receive(request))
		r.await(request, operation.Parked)
		return r.Receive(sized(r.admin, operation.Answer(request.ID, true, ""), n))
	})
}

func TestLimitOfRunningOperations(t *testing.T) {
	r := newRig(t)
	limit.Refuses(t, "Operations that a node runs at once", 1024, "running 1024 operations already", func(n int) error {
		r.busy.Store(int64(n - 1))
		_, err := r.read(r.admin, 0)
		return err
	})
}

func TestLimitsOfStrangers(t *testing.T) {
	r := newRig(t)
	limit.Refuses(t, "An event from a key with no grant", 8<<10, "at most 8 KiB", func(n int) error {
		return r.Receive(sized(nostr.GenerateKey(), nostr.NewEvent(nostr.KindSigner, ""), n))
	})
	// The allowance refills while they are sent, so the last is followed by a few more.
	flood := func(name string, most int, key func(i int) string) {
		limit.Holds(t, name, func() {
			r.stranger, r.strangers = web.NewLimiter(perStranger, time.Minute), web.NewLimiter(allStrangers, time.Minute)
			taken, start := 0, time.Now()
			for r.Receive(&nostr.Event{Kind: nostr.KindSigner, PubKey: key(taken)}) == nil {
				taken++
			}
			if refilled := int(time.Since(start).Minutes() * float64(most)); taken < most || taken > most+refilled {
				t.Errorf("%s: %d were taken", name, taken)
			}
		})
	}
	flood("Events a minute from one key with no grant", 60, func(int) string { return "one" })
	flood("Events a minute from all keys with no grant", 600, func(i int) string { return fmt.Sprint(i) })
	if _, err := r.read(r.admin, 0); err != nil {
		t.Errorf("an admin after the flood: %v", err)
	}
}

func TestLimitsOfRights(t *testing.T) {
	r, ann, scopes := newRig(t), nostr.GenerateKey(), []string{"s.read"}
	limit.Refuses(t, "A grant or a delegation", 16<<10, "at most 16 KiB", func(n int) error {
		return r.Receive(sized(r.admin, operation.NewGrant(r.key.Public(), ann.Public(), "", scopes), n))
	})
	delegation := func(i int) *nostr.Event {
		return ann.Sign(operation.NewDelegation(r.key.Public(), fmt.Sprintf("%064d", i), scopes, time.Hour))
	}
	first := delegation(0)
	must(t, r.state.Store.Write(func(tx *store.Tx) (err error) {
		for i := 1; i < 255 && err == nil; i++ {
			err = tx.Exec(`INSERT INTO nostr_rights (slot, by_admin, expires, event) VALUES ($1, 0, 0, $2)`, fmt.Sprint(ann.Public(), " ", i), []byte(first.JSON()))
		}
		return err
	}))
	must(t, r.Receive(first))
	limit.Refuses(t, "Delegations and revocations of a key that is no admin", 256, "256 delegations", func(n int) error { return r.Receive(delegation(n)) })
	if err := r.Receive(ann.Sign(nostr.NewEvent(operation.Revocation, "", nostr.Tag{"e", first.ID}))); err != nil {
		t.Errorf("revoking one's own at the limit: %v", err)
	}
}

func TestANameMustBeACallersAndEndsWithItsGrant(t *testing.T) {
	r, ann := newRig(t), nostr.GenerateKey()
	must(t, r.Receive(r.admin.Sign(operation.NewDelegation(r.key.Public(), ann.Public(), []string{"s.read"}, time.Hour))))
	for i, c := range []struct {
		name   string
		scopes []string
		want   string
	}{
		{"laptop", []string{"s.read"}, "laptop"},
		{"laptop", nil, nostr.URI(ann.Public())},
		{"oidc:ada", []string{"s.read"}, nostr.URI(ann.Public())},
	} {
		grant := operation.NewGrant(r.key.Public(), ann.Public(), c.name, c.scopes)
		grant.CreatedAt += int64(i)
		must(t, r.Receive(r.admin.Sign(grant)))
		if got, err := r.read(ann, 0); got != c.want {
			t.Errorf("%+v: the caller is %q: %v", c, got, err)
		}
	}
}
