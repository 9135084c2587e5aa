package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// speaker sends a station events of a test's own making.
type speaker struct {
	*nostr.Key
	t      *testing.T
	conn   *nostr.Conn
	digest string
}

func (s *station) speaker(key *nostr.Key, digest string) *speaker {
	s.t.Helper()
	client := nostr.NewClient(s.url, key, nil)
	s.t.Cleanup(client.Close)
	conn, err := client.Conn(s.t.Context(), time.Minute)
	must(s.t, err)
	return &speaker{key, s.t, conn, digest}
}

func (s *station) digest() string { return text(rawjson.Value(s.run("node", "catalogue")), "digest") }

func (s *speaker) request(tool, args string, tags ...nostr.Tag) *nostr.Event {
	call := operation.Call{Tool: tool, Args: rawjson.Value(args), Digest: s.digest}
	return nostr.NewEvent(operation.Request, string(rawjson.From(call)), append(tags, nostr.Nonce())...)
}

// send signs and publishes an event that must be taken.
func (s *speaker) send(e *nostr.Event) *nostr.Event {
	s.t.Helper()
	must(s.t, s.conn.Publish(s.t.Context(), s.Sign(e)))
	return e
}

// refused publishes a signed event that must not be taken.
func (s *speaker) refused(e *nostr.Event, why string) {
	s.t.Helper()
	contains(s.t, fmt.Sprint(s.conn.Publish(s.t.Context(), e)), why)
}

func (s *speaker) steps(id string, kinds ...int) []*nostr.Event {
	s.t.Helper()
	events, err := s.conn.Query(s.t.Context(), nostr.Filter{Kinds: kinds, Tags: map[string][]string{"#e": {id}}})
	must(s.t, err)
	return events
}

// await returns the content of an operation's step.
func (s *speaker) await(request *nostr.Event, kind int) rawjson.Value {
	s.t.Helper()
	sluicetest.Eventually(s.t, fmt.Sprint("an event of kind ", kind), func() bool { return s.steps(request.ID, kind) != nil })
	return rawjson.Value(s.steps(request.ID, kind)[0].Content)
}

// reason sends a request, and returns why the node refused it or "".
func (s *speaker) reason(request *nostr.Event) string {
	s.t.Helper()
	reason := text(s.await(s.send(request), operation.Result), "reason")
	equal(s.t, "whether it started", s.steps(request.ID, operation.Started) != nil, reason == "")
	return reason
}

func aged(e *nostr.Event, d time.Duration) *nostr.Event {
	e.CreatedAt -= int64(d / time.Second)
	return e
}

func TestNodeRefusalCodesAndDelegation(t *testing.T) {
	t.Parallel()
	brokerKey := nostr.GenerateKey()
	node := newStation(t, "", "  brokers: ["+nostr.Npub(brokerKey.Public())+"]\npolicy: {default: allow, rules: [{name: quiet, effect: deny, when: 'args.word == \"loud\"'}]}")
	digest, word := node.digest(), wordArgs("x")
	admin, broker := node.speaker(node.admin, digest), node.speaker(brokerKey, digest)
	ann, bob, cat := node.speaker(nostr.GenerateKey(), digest), node.speaker(nostr.GenerateKey(), digest), node.speaker(nostr.GenerateKey(), digest)
	read, forAnn := []string{"box.read"}, nostr.Tag{"actor", ann.Public()}

	equal(t, "before a grant", ann.reason(ann.request("box.say", word)), "unauthorized")
	ann.refused(ann.Sign(operation.NewGrant(node.key, ann.Public(), "", read)), "only an admin")
	grant := admin.send(aged(operation.NewGrant(node.key, ann.Public(), "", read), time.Minute))
	equal(t, "after it", ann.reason(ann.request("box.say", word)), "")
	equal(t, "by a broker", broker.reason(broker.request("box.say", word, forAnn)), "")
	equal(t, "the broker's own", broker.reason(broker.request("box.say", word)), "unauthorized")
	equal(t, "by another", bob.reason(bob.request("box.nothing", word, forAnn)), "unauthorized_actor")
	equal(t, "no such tool", ann.reason(ann.request("box.nothing", word)), "unknown_tool:box.nothing")
	equal(t, "no digest", ann.reason(nostr.NewEvent(operation.Request, `{"tool":"box.note"}`)), "catalog_digest_mismatch")
	equal(t, "a write", ann.reason(ann.request("box.note", `{}`)), "unauthorized")
	contains(t, ann.reason(ann.request("box.say", `{"word":"x","more":1}`)), "invalid_args:")
	contains(t, ann.reason(ann.request("box.say", wordArgs("loud"))), "policy_denied:")

	ann.refused(ann.Sign(operation.NewDelegation(node.key, bob.Public(), read, 31*24*time.Hour)), "30 days")
	ann.refused(ann.Sign(operation.NewDelegation(cat.Public(), bob.Public(), read, time.Hour)), "another node")
	ann.refused(ann.Sign(operation.NewDelegation(node.key, bob.Public(), []string{"box.write"}, time.Hour)), "held by a grant")
	lent := ann.send(operation.NewDelegation(node.key, bob.Public(), read, time.Hour))
	equal(t, "by delegation", bob.reason(bob.request("box.say", word)), "")
	contains(t, node.run("node", "grants"), lent.ID)
	bob.refused(bob.Sign(operation.NewDelegation(node.key, cat.Public(), read, time.Hour)), "held by a grant")
	admin.send(operation.NewGrant(node.key, cat.Public(), "", []string{"box.write"}))
	cat.refused(cat.Sign(nostr.NewEvent(operation.Revocation, "", nostr.Tag{"e", lent.ID})), "only the delegator")
	ann.send(nostr.NewEvent(operation.Revocation, "", nostr.Tag{"e", lent.ID}))
	bob.send(nostr.NewEvent(operation.Request, `{"tool":"x"}`))
	must(t, ann.conn.Publish(t.Context(), lent)) // a replay is taken for a duplicate
	equal(t, "once revoked", bob.reason(bob.request("box.say", word)), "unauthorized")

	// A revocation holds even if it overtakes its delegation.
	overtaken := ann.Sign(operation.NewDelegation(node.key, cat.Public(), read, time.Hour))
	admin.send(nostr.NewEvent(operation.Revocation, "", nostr.Tag{"e", overtaken.ID}))
	must(t, ann.conn.Publish(t.Context(), overtaken))
	equal(t, "revoked beforehand", cat.reason(cat.request("box.say", word)), "unauthorized")

	ann.send(operation.NewDelegation(node.key, cat.Public(), read, 2*time.Hour))
	admin.send(operation.NewGrant(node.key, ann.Public(), "", nil))
	admin.refused(grant, "newer event")
	equal(t, "once the delegator has lost it", cat.reason(cat.request("box.say", word)), "unauthorized")
}

func TestNodeIgnoresBadEvents(t *testing.T) {
	t.Parallel()
	node := newStation(t, "", "")
	digest := node.digest()
	admin, agent, stranger := node.speaker(node.admin, digest), node.speaker(nostr.GenerateKey(), digest), node.speaker(nostr.GenerateKey(), digest)
	admin.send(operation.NewGrant(node.key, agent.Public(), "", []string{"box.read", "box.write"}))
	note := func(word string) *nostr.Event { return agent.request("box.note", wordArgs(word)) }

	altered, posed := agent.Sign(note("a")), agent.Sign(note("posed"))
	altered.Content = note("altered").Content
	posed.Sig = stranger.Sign(note("posed")).Sig
	agent.refused(altered, "id does not match")
	agent.refused(posed, "signature does not verify")
	agent.refused(agent.Sign(aged(note("stale"), 11*time.Minute)), "10 minutes old")
	agent.refused(agent.Sign(aged(note("early"), -11*time.Minute)), "10 minutes ahead")
	agent.refused(agent.Sign(agent.request("box.note", wordArgs("x"), nostr.Tag{"actor", "npub"})), "actor")
	agent.refused(agent.Sign(nostr.NewEvent(operation.Request, `{"tool":"box.say","tool":"box.note"}`)), "distinct keys")
	agent.refused(agent.Sign(nostr.NewEvent(1, "hello")), "blocked")

	request := agent.Sign(note("once"))
	admin.refused(admin.Sign(operation.Answer(request.ID, true, "too soon")), "no such operation")
	must(t, agent.conn.Publish(t.Context(), request))
	contains(t, agent.await(request, operation.Parked), `"request_id":"`+request.ID)
	agent.refused(agent.Sign(operation.Answer(request.ID, true, "")), "not that of an approver")
	stranger.refused(stranger.Sign(operation.Answer(request.ID, false, "")), "not that of an approver")
	admin.refused(admin.Sign(aged(operation.Answer(request.ID, true, ""), time.Hour)), "10 minutes old")
	admin.refused(admin.Sign(nostr.NewEvent(operation.Result, `{"ok":true}`, nostr.Tag{"e", request.ID})), "blocked")
	equal(t, "what ran", node.read("notes"), "")

	yes := admin.send(operation.Answer(request.ID, true, ""))
	admin.refused(admin.Sign(operation.Answer(request.ID, false, "too late")), "no such operation")
	contains(t, agent.await(request, operation.Result), `"ok":true`)
	// Even an admin's own write waits.
	admin.await(admin.send(admin.request("box.note", wordArgs("admin"))), operation.Parked)

	node.process.kill()
	node.start()
	agent, stranger = node.speaker(agent.Key, digest), node.speaker(stranger.Key, digest)
	must(t, agent.conn.Publish(t.Context(), request))
	must(t, agent.conn.Publish(t.Context(), yes))
	equal(t, "a later read", agent.reason(agent.request("box.say", wordArgs("x"))), "")
	equal(t, "what ran", node.read("notes"), "once\n")
	var kinds []int
	for _, e := range agent.steps(request.ID, operation.Approval, operation.Rejection, operation.Started, operation.Result) {
		kinds = append(kinds, e.Kind)
	}
	equal(t, "the steps", fmt.Sprint(slices.Sorted(slices.Values(kinds))), "[2201 2203 2204]")
	everything, err := stranger.conn.Query(t.Context(), nostr.Filter{})
	must(t, err)
	equal(t, "what a stranger reads", len(everything), 0)

	for header, want := range map[string]string{"Accept": `"supported_nips":[1,11,42]`, "Origin": "not allowed"} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http"+node.url[2:], nil)
		must(t, err)
		req.Header.Set(header, "application/nostr+json")
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		contains(t, body, want)
	}
}

func TestNodeFollowsItsAdminsAndDrains(t *testing.T) {
	t.Parallel()
	node := newStation(t, "", "")
	c := node.laptop("box.read,box.write").connect("mcp", "ops")
	id := park(c, "box.note", wordArgs("x"))
	former, next := node.speaker(node.admin, ""), node.speaker(nostr.GenerateKey(), "")
	node.configure(boxYAML + "node: {admins: [" + nostr.Npub(next.Public()) + "]}")
	sluicetest.Eventually(t, "the new admin", func() bool { return strings.Contains(node.run("approvals", "show", id), next.Public()) })
	former.refused(former.Sign(operation.Answer(id, true, "")), "not that of an approver")
	next.send(operation.Answer(id, true, ""))
	reach(c, id, "SUCCEEDED")

	// Asked to stop, the node lets what is running finish.
	call := c.begin("tools/call", callParams("box.watch", wordArgs("last")))
	node.awaitFile("watched", "last")
	must(t, node.process.Process.Signal(os.Interrupt))
	node.write("go", "")
	equal(t, "the result", text(call.result(), "structuredContent", "stdout"), "last\n")
	<-node.process.exited
	equal(t, "the exit status", node.process.ProcessState.ExitCode(), 0)
}

func TestNodeRefusesPlaintextBeyondLoopback(t *testing.T) {
	t.Parallel()
	node := newStation(t, "", "  hosts: [node.example]\n") // as behind a proxy
	admin := node.speaker(node.admin, node.digest())
	contains(t, admin.reason(admin.request("box.say", wordArgs("x"))), "must be encrypted")
	node.laptop("box.read").run("call", "ops/box.say", wordArgs("x"))
}
