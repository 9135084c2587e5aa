package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

const (
	heldServer = "servers: {m: {command: mock, args: [-record, seen]}}\n"
	noWaiting  = "approvals: {wait: 0s}\n"
	tickedForm = `{"action":"accept","content":{"approve":true}}`
)

// newRecordingHome makes the mock's record up front, because whether a relative
// argument names a file decides whether the folder is part of the destination.
func newRecordingHome(t *testing.T, yaml string) *home {
	t.Helper()
	h := newHome(t, yaml)
	h.write("seen", "")
	return h
}

// held makes a call that must answer approval_required, and returns its id.
func (c *host) held(tool, args string) string {
	c.t.Helper()
	result := c.call(tool, args)
	if decision(result, "status") != "approval_required" {
		c.t.Fatalf("%s %s was not held: %s", tool, args, result)
	}
	return decision(result, "operation_id")
}

// nextRequest waits until a call is held, and returns its id.
func (h *home) nextRequest() (id string) {
	h.t.Helper()
	sluicetest.Eventually(h.t, "a held call", func() bool {
		for _, r := range h.rows("approvals", "list") {
			id = text(r, "id")
		}
		return id != ""
	})
	return id
}

func (h *home) wantCallsSeen(want int) {
	h.t.Helper()
	equal(h.t, "the number of calls that reached the server", len(h.received("seen", "tools/call")), want)
}

func operationArgs(id string) string { return `{"operation_id":"` + id + `"}` }

func TestApprovalSurvivesKillAndIsSpentOnce(t *testing.T) {
	t.Parallel()
	h := newRecordingHome(t, heldServer+noWaiting)
	const args = `{"n":9007199254740992}`
	first := h.connect("mcp", "m")
	id := first.held("write", args)
	first.process.kill()

	second := h.connect("mcp", "m")
	equal(t, "a repeat's request", second.held("write", args), id)
	h.run("approvals", "approve", id)
	second.process.kill()

	hosts := []*host{h.connect("mcp", "m"), h.connect("mcp", "m"), h.connect("mcp", "m")}
	hosts[0].held("write", `{"n":9007199254740993}`)
	stranger := h.connect("mcp", "m", "--as", "stranger")
	stranger.held("write", args)
	for _, tool := range []string{"op_status", "op_resume"} {
		contains(t, stranger.call(tool, operationArgs(id)), "no operation")
	}
	contains(t, hosts[0].ok("op_status", operationArgs(id)), `"approved"`)
	h.wantCallsSeen(0)

	var racing []*pending
	for _, c := range hosts {
		racing = append(racing, c.begin("tools/call", callParams("write", args)), c.begin("tools/call", callParams("op_resume", operationArgs(id))))
	}
	ran := slices.DeleteFunc(racing, func(p *pending) bool { return mcp.Failed(p.result()) })
	equal(t, "the number of calls that succeeded", len(ran), 1)
	h.wantCallsSeen(1)
	contains(t, h.read("seen"), args)
	h.run("ledger", "verify")
}

func TestHeldCallGoesOnOrHearsWhyNot(t *testing.T) {
	t.Parallel()
	h := newRecordingHome(t, heldServer)
	c := h.connect("mcp", "m")
	p := c.begin("tools/call", `{"name":"write","arguments":{"n":1},"_meta":{"progressToken":"p"}}`)
	c.hear("notifications/progress", "approvals approve")
	h.run("approvals", "approve", h.nextRequest())
	equal(t, "the result", mcp.ResultText(p.result()), `{"n":1}`)

	p = c.begin("tools/call", callParams("write", `{"n":1}`))
	h.run("approvals", "deny", h.nextRequest(), "--reason", "once was enough")
	contains(t, p.result(), `"denied"`, "once was enough")

	p = c.begin("tools/call", callParams("write", `{"n":2}`))
	id := h.nextRequest()
	h.run("allow", "m/write")
	equal(t, "the result", mcp.ResultText(p.result()), `{"n":2}`)
	equal(t, "resuming it", decision(c.call("op_resume", operationArgs(id)), "status"), "denied")
	h.wantCallsSeen(2)
}

func TestApprovalsEndWithTheDefinitionOrTheCommand(t *testing.T) {
	t.Parallel()
	h := newRecordingHome(t, noWaiting)
	start := func(description string, more ...string) *host {
		h.write("tools.json", `[{"name":"write","description":"`+description+`","inputSchema":{"type":"object"}}]`)
		return h.connect(append([]string{"wrap", "--name", "m", "--", "mock", "-tools", "tools.json", "-record", "seen"}, more...)...)
	}
	id := start("one").held("write", `{}`)
	h.run("approvals", "approve", id)

	c := start("two")
	equal(t, "a drifted call", decision(c.call("write", `{}`), "status"), "quarantined")
	contains(t, h.try("", "approvals", "list").stderr, "m/write is drifted")
	h.fail("allow", "m")
	h.run("pins", "accept", "m", "--yes")
	c = start("two")
	c.held("write", `{}`)
	equal(t, "resuming under the new definition", decision(c.call("op_resume", operationArgs(id)), "status"), "denied")
	h.wantCallsSeen(0)

	h.run("allow", "m")
	start("two").ok("write", `{"n":1}`)
	start("two", "-page", "9").held("write", `{"n":1}`)

	start("three").call("write", `{}`)
	contains(t, h.run("pins", "accept", "m", "--yes", "--renew"), "Renewed")
	start("three").ok("write", `{}`)
	start("four").call("write", `{}`)
	contains(t, h.run("pins", "accept", "m", "--yes"), "Not renewed")
	start("four").held("write", `{}`)
	h.wantCallsSeen(2)
}

func TestNothingOverMCPApproves(t *testing.T) {
	t.Parallel()
	h := newRecordingHome(t, heldServer+"approvals: {wait: 0s, form: none}\n")
	for _, modern := range []bool{false, true} {
		c := &host{modern: modern, capabilities: `{"elicitation":{}}`, answer: func(string, rawjson.Value) string { return tickedForm }}
		id := c.stdio(h, "mcp").held("m__write", `{}`)
		for name := range c.tools() {
			if !strings.HasPrefix(name, "m__") {
				c.call(name, `{"operation_id":"`+id+`","approve":true}`)
			}
		}
		c.begin("tools/call", `{"name":"m__write","arguments":{},"inputResponses":{"sluice-approval":`+tickedForm+`},`+
			`"_meta":{"sluice/decision":{"status":"approved","operation_id":"`+id+`"}}}`).response()
		contains(t, c.ok("op_status", operationArgs(id)), `"pending"`)
	}
	h.wantCallsSeen(0)
}

func TestHostsForm(t *testing.T) {
	t.Parallel()
	for _, modern := range []bool{false, true} {
		h := newRecordingHome(t, heldServer)
		c := &host{modern: modern, capabilities: `{"elicitation":{}}`, answer: func(_ string, params rawjson.Value) string {
			switch message := text(params, "message"); {
			case strings.Contains(message, `"want": "yes"`):
				return tickedForm
			case strings.Contains(message, `"want": "unticked"`):
				return `{"action":"accept","content":{"approve":false,"reason":"wrong file"}}`
			case strings.Contains(message, `"want": "cancel"`):
				return `{"action":"cancel"}`
			}
			return `{"action":"decline"}`
		}}
		c.stdio(h, "mcp", "m").ok("write", `{"want":"yes"}`)
		contains(t, c.call("write", `{"want":"unticked"}`), `"denied"`, "wrong file")
		contains(t, c.call("write", `{"want":"cancel"}`), `"approval_required"`)
		contains(t, c.call("write", `{}`), `"denied"`)
		h.wantCallsSeen(1)
		contains(t, h.run("ledger", "list", "--kind", "approval"), "host:local")
	}
}

func TestSignedApprovals(t *testing.T) {
	t.Parallel()
	keygen := sluicetest.Program(t, "ssh-keygen")
	h := newRecordingHome(t, heldServer+noWaiting+`policy:
  default: ask
  rules: [{name: two, effect: ask, tools: [m/echo], approvers: [ada, bob], quorum: 2}]
`)
	openssh := func(stdin string, args ...string) {
		cmd := exec.Command(keygen, args...)
		cmd.Dir, cmd.Env, cmd.Stdin = h.work, h.env, strings.NewReader(stdin)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("ssh-keygen %q: %v\n%s", args, err, out)
		}
	}
	for _, name := range []string{"ada", "bob"} {
		openssh("", "-t", "ed25519", "-N", "", "-f", name)
	}
	c := h.connect("mcp", "m")
	id := c.held("write", `{}`)
	h.run("approvals", "approve", id)

	contains(t, h.fail("approver", "add", "ada", "ada"), "private key")
	contains(t, h.fail("approver", "add", "ada", "ada.pub"), "could not sign here")
	h.run("approver", "add", "ada", "ada.pub", "--key", "ada")
	equal(t, "the request whose unsigned yes lapsed", c.held("write", `{}`), id)
	for _, args := range [][]string{{"approvals", "approve", id}, {"allow", "m"}, {"approver", "add", "bob", "bob.pub"}, {"approver", "remove", "ada", "--yes"}} {
		contains(t, h.fail(args...), "needs the signature of ada")
		contains(t, h.fail(append(args, "--key", "bob")...), "not that of an approver")
	}
	h.run("approvals", "approve", id, "--key", "ada")
	c.ok("op_resume", operationArgs(id))

	h.run("approver", "add", "bob", "bob.pub", "--key", "ada")
	h.run("allow", "m", "--key", "bob")
	id = c.held("echo", `{}`)
	contains(t, h.run("approvals", "approve", id, "--key", "bob"), "1 of 2")
	c.held("echo", `{}`)
	h.run("approvals", "approve", id, "--key", "ada")
	c.ok("echo", `{}`)
	h.wantCallsSeen(2)

	entries := h.rows("ledger", "list", "--kind", "approval")
	elsewhere := newHome(t, "")
	elsewhere.write("entries.json", string(rawjson.Array(entries)))
	contains(t, elsewhere.run("approvals", "verify", "entries.json", "--signer", h.read("ada.pub"), "--signer", h.read("bob.pub")), "verify: 5.")
	contains(t, elsewhere.fail("approvals", "verify", "entries.json", "--signer", h.read("ada.pub")), "not a trusted key")

	last := slices.IndexFunc(entries, func(e rawjson.Value) bool { return text(e, "approval") == id && text(e, "status") == "approved" })
	proof := rawjson.Get(entries[last], "data", "proof")
	h.write("signers", "ada "+h.read("ada.pub"))
	h.write("entry.sig", text(proof, "signature"))
	openssh(text(proof, "statement"), "-Y", "verify", "-f", "signers", "-I", "ada", "-n", "sluice-approval", "-s", "entry.sig")
}
