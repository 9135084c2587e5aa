package e2e

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func nostrScript(t *testing.T, script string, args ...string) *exec.Cmd {
	t.Helper()
	modules := filepath.Join(sluicetest.Peers(t), "node_modules")
	cmd := exec.Command("node", append([]string{filepath.Join("peers", script)}, args...)...)
	cmd.Env = []string{"NODE_PATH=" + modules, "HOME=" + t.TempDir()}
	return cmd
}

// nostrPeer is npm nostr-tools in one of the roles of nostr-peer.cjs.
func nostrPeer(t *testing.T, role string, key *nostr.Key, args ...string) *exec.Cmd {
	t.Helper()
	return nostrScript(t, "nostr-peer.cjs", append([]string{role, hex.EncodeToString(key.Secret())}, args...)...)
}

func finish(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	return string(out)
}

// foreignRelay starts @nostr-relay/core at a URL, or on any port if that is "".
func foreignRelay(t *testing.T, url string) (string, *process) {
	t.Helper()
	p := start(t, nostrScript(t, "nostr-relay.cjs", "0"+strings.TrimPrefix(url, "ws://127.0.0.1:")))
	return p.await(t, `listening at (\S+)`), p
}

func TestOperationsThroughAForeignRelay(t *testing.T) {
	t.Parallel()
	url, relay := foreignRelay(t, "")
	node := newStation(t, url, "")
	laptop := node.laptop("box.read,box.write")
	laptop.env = append(laptop.env, "NOSTRHOST_ADMIN_PUBKEYS="+node.admin.Public())
	c := laptop.connect("mcp", "ops")
	contains(t, c.ok("box.say", wordArgs("confidential")), "confidential")
	id := park(c, "box.note", wordArgs("confidential"))

	// The approval waits on the relay while the node is down.
	node.process.kill()
	contains(t, laptop.run("node", "approve", id, "--key", filepath.Join(node.work, "admin.key")), "confidential")
	reach(c, id, "APPROVED")
	node.speaker(node.admin, "").send(operation.NewGrant(node.key, nostr.GenerateKey().Public(), "meanwhile", []string{"box.read"}))
	node.start()
	reach(c, id, "SUCCEEDED")
	contains(t, node.run("node", "grants"), "meanwhile")
	lacks(t, relay.stderr.String(), "confidential", "invalid message")

	// The relay dies in the middle of a call, which ends meanwhile, and it comes back empty.
	call := c.begin("tools/call", callParams("box.watch", wordArgs("through")))
	node.awaitFile("watched", "through")
	relay.kill()
	node.write("go", "")
	foreignRelay(t, url)
	equal(t, "the result", text(call.result(), "structuredContent", "stdout"), "through\n")
	equal(t, "what ran", node.read("watched")+node.read("notes"), "through\nconfidential\n")
}

func TestNostrToolsAsClientAndSigner(t *testing.T) {
	t.Parallel()
	url, _ := foreignRelay(t, "")
	node := &station{admin: nostr.GenerateKey()}
	signer := start(t, nostrPeer(t, "signer", node.admin, url, "pairing-code"))
	signer.await(t, "ready")
	node.home = newHome(t, boxYAML+fmt.Sprintf("node: {admins: [%q], signers: ['${secret:node/phone}']}", node.admin.Public()))
	bunker := "bunker://" + node.admin.Public() + "?relay=" + url + "&secret=pairing-code"
	equal(t, "the status of secret set", node.try(bunker, "secret", "set", "node/phone").status, 0)
	node.start()

	client := nostr.GenerateKey()
	node.run("node", "grant", client.Public(), "--scopes", "box.read")
	finish(t, nostrPeer(t, "client", client, node.url, node.key, node.digest()))

	c := node.laptop("box.write").connect("mcp", "ops")
	declined := park(c, "box.wipe", wordArgs("declined"))
	signer.await(t, "sign_event declined")
	c.call("box.note", wordArgs("signed")) // the signer may be quicker than the answer
	node.awaitFile("notes", "signed")
	equal(t, "the declined one", text(opStatus(c, declined), "phase"), "REQUESTED")
	contains(t, node.run("ledger", "list", "--json", "--limit", "0"), "nip46")

	// The same signer can be an enrolled approver, and then signs for grants too.
	node.run("approver", "add", "ada", nostr.Npub(node.admin.Public()), "--key", "${secret:node/phone}")
	node.fail("node", "grant", client.Public(), "--scopes", "box.write")
	node.env = append(node.env, "SLUICE_APPROVER_KEY=${secret:node/phone}")
	node.run("node", "grant", client.Public(), "--scopes", "box.write")
	node.verifyApprovals()
}

func TestNIP98(t *testing.T) {
	t.Parallel()
	broker, ann, bob := nostr.GenerateKey(), nostr.GenerateKey(), nostr.GenerateKey()
	node := newStation(t, "", "  brokers: ["+nostr.Npub(broker.Public())+"]\n")
	node.run("node", "grant", ann.Public(), "--scopes", "box.read,box.write")
	h := newHome(t, boxYAML+fmt.Sprintf("ops: {relay: %q, server: %q, key: '${BROKER}'}", node.url, node.key))
	h.env = append(h.env, "BROKER="+hex.EncodeToString(broker.Secret()))
	post := func(key *nostr.Key, url, tool, args string) string {
		body := (&host{modern: true, capabilities: "{}"}).line("1", "tools/call", callParams(tool, args))
		return finish(t, nostrPeer(t, "http", key, url, body))
	}

	contains(t, node.fail("mcp", "ops", "--http", "0"), "a key of its own")
	url := start(t, h.command("mcp", "ops", "--http", "0", "--http-allowed-hosts", "a.example", "b.example")).await(t, `serving MCP at (\S+)`)
	contains(t, post(bob, url, "box.say", wordArgs("hi")), "unauthorized")
	parked := post(ann, url, "box.note", wordArgs("hi"))
	contains(t, parked, "200 {", "approval_required")
	id := decision(rawjson.Get(rawjson.Value(parked[len("200 "):]), "result"), "operation_id")
	contains(t, node.run("approvals", "show", id), nostr.Npub(ann.Public()))
	contains(t, post(bob, url, "op_status", `{"operation_id":"`+id+`"}`), "no operation")
	for name, want := range map[string]int{"b.example": http.StatusUnauthorized, "c.example": http.StatusForbidden} {
		resp, err := (&host{url: url}).do(t.Context(), http.MethodPost, "{}", "Host", name)
		must(t, err)
		resp.Body.Close()
		equal(t, "the status for "+name, resp.StatusCode, want)
	}

	// Among other sources, a signature reaches only this one.
	all, _ := h.serve()
	contains(t, post(ann, all+"/ops", "op_status", `{"operation_id":"`+id+`"}`), "REQUESTED")
	contains(t, post(ann, all+"/box", "say", wordArgs("hi")), "403")
	lacks(t, post(ann, all, "box__say", wordArgs("hi")), "stdout")
}

// The executor here is written from NostrHost's specification, and is not NostrHost's own.
func TestAdapterSpeaksNostrHost(t *testing.T) {
	t.Parallel()
	path := sluicetest.Shared(t, "vectors/nostrhost/catalogue-excerpt.json")
	catalogue, err := os.ReadFile(path)
	must(t, err)
	url, relay := foreignRelay(t, "")
	server, operator, agent := nostr.GenerateKey(), nostr.GenerateKey(), nostr.GenerateKey()
	start(t, nostrPeer(t, "executor", server, url, text(catalogue, "digest"), operator.Public())).await(t, "ready")
	h := newHome(t, fmt.Sprintf("approvals: {wait: 0s}\nops: {catalogue_command: [cat, %q]}", path))
	h.env = append(h.env, "NOSTRHOST_OPERATOR_CONFIG="+h.write("operator.toml",
		fmt.Sprintf("server_sk = \"%x\"\noperator_sk = \"%x\"\ncontrol_relay = %q\n", server.Secret(), operator.Secret(), url)))

	// The node would run the operator's write unasked, so the person is asked here.
	asOperator := h.connect("mcp", "ops")
	held := asOperator.call("agent.disable", "{}")
	lacks(t, relay.stderr.String(), "agent.disable")
	h.run("approvals", "approve", decision(held, "operation_id"))
	contains(t, asOperator.ok("agent.disable", "{}"), `"ok": true`)

	h.env = append(h.env, "NOSTRHOST_AGENT_SK="+hex.EncodeToString(agent.Secret()))
	c := h.connect("mcp", "ops", "--stdio")
	read := c.begin("tools/call", `{"name":"app.config.read","arguments":{"app":"blog"},"_meta":{"progressToken":1}}`).result()
	c.hear(`"progress":0.5`, `"total":1`)
	contains(t, rawjson.Get(read, "structuredContent"), `"app":"blog"`, "REDACTED", `{"name":"kept"}`)
	lacks(t, rawjson.Get(read, "structuredContent"), "42", `"a"`)

	// Only an admin's rejection and the server's result count.
	id := park(c, "agent.disable", "{}")
	outside := &station{home: h, url: url}
	stranger := outside.speaker(nostr.GenerateKey(), "")
	stranger.send(operation.Answer(id, false, "from nobody"))
	stranger.send(nostr.NewEvent(operation.Result, `{"ok":true}`, nostr.Tag{"e", id}))
	equal(t, "the phase", text(opStatus(c, id), "phase"), "REQUESTED")
	outside.speaker(operator, "").send(operation.Answer(id, false, "not today"))
	equal(t, "the reason", text(reach(c, id, "REJECTED"), "reason"), "not today")

	slow := h.connect("mcp", "ops", "--event-timeout", "1").call("app.config.read", `{"app":"slow"}`)
	contains(t, mcp.ResultText(slow), `"status": "pending"`)
	contains(t, reach(c, decision(slow, "operation_id"), "EXECUTING"), "executing")
}
