package e2e

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// boxYAML is a source of real commands. The two that wait do so until the file `go` exists.
const boxYAML = `
servers:
  box:
    operations:
      say:
        description: Print a word.
        effect: read
        input: &word {properties: {word: {type: string}}, required: [word]}
        argv: [echo, "{word}"]
      watch:
        description: Wait, then print a word.
        effect: read
        input: *word
        argv: [sh, -c, 'echo "$1" >>watched; until [ -e go ]; do sleep 0.05; done; echo "$1"', sh, "{word}"]
      note:
        description: Append a word to a file.
        effect: local_change
        input: *word
        argv: [sh, -c, 'echo "$1" >>notes', sh, "{word}"]
      wipe:
        description: Append a word to a file, and wait.
        effect: destructive
        input: *word
        argv: [sh, -c, 'echo "$1" >>notes; until [ -e go ] || [ ! -e notes ]; do sleep 0.05; done', sh, "{word}"]
`

// station is a machine that runs a node.
type station struct {
	*home
	key, url string
	admin    *nostr.Key
	outside  bool
	process  *process
}

// newStation starts a node with one admin. relay is "" for its own, and more goes under node.
func newStation(t *testing.T, relay, more string) *station {
	t.Helper()
	s := &station{admin: nostr.GenerateKey(), url: relay, outside: relay != ""}
	s.home = newHome(t, boxYAML+"node:\n  admins: ["+nostr.Npub(s.admin.Public())+"]\n"+more)
	s.write("admin.key", hex.EncodeToString(s.admin.Secret())+"\r\n")
	s.start()
	return s
}

// start starts the node, at the address that it had before.
func (s *station) start() {
	s.t.Helper()
	flags := []string{"--listen", "127.0.0.1:0"}
	if s.outside {
		flags = []string{"--relay", s.url}
	} else if s.url != "" {
		flags[1] = strings.TrimPrefix(s.url, "ws://")
	}
	s.process = start(s.t, s.command(append([]string{"node"}, flags...)...))
	s.key, s.url = s.process.await(s.t, `node (\w+) takes`), s.process.await(s.t, `operations at (\S+)`)
}

// laptop returns a machine whose ops source uses the station, with these scopes.
func (s *station) laptop(scopes string) *home {
	s.t.Helper()
	h := newHome(s.t, fmt.Sprintf("ops: {relay: %q, server: %q}", s.url, s.key))
	if scopes != "" {
		s.run("node", "grant", strings.TrimSpace(h.run("node", "key", "--agent")), "--scopes", scopes, "--name", "laptop")
	}
	return h
}

// verifyApprovals checks the admin's signatures from the ledger's entries alone.
func (s *station) verifyApprovals() {
	s.t.Helper()
	entries := s.write("approvals.json", s.run("ledger", "list", "--kind", "approval", "--json", "--limit", "0"))
	s.run("approvals", "verify", entries, "--signer", nostr.Npub(s.admin.Public()))
}

func wordArgs(word string) string { return string(rawjson.Set(nil, rawjson.Quote(word), "word")) }

// park makes a call that must wait on the node, and returns its id.
func park(c *host, tool, args string) string {
	c.t.Helper()
	result := c.call(tool, args)
	contains(c.t, result, `"status":"approval_required"`, "waits for an admin")
	return decision(result, "operation_id")
}

func opStatus(c *host, id string) rawjson.Value {
	c.t.Helper()
	return rawjson.Value(mcp.ResultText(c.call("op_status", `{"operation_id":"`+id+`"}`)))
}

// reach waits for an operation's phase, and returns its status.
func reach(c *host, id, phase string) (status rawjson.Value) {
	c.t.Helper()
	sluicetest.Eventually(c.t, "the phase "+phase, func() bool {
		status = opStatus(c, id)
		return text(status, "phase") == phase
	})
	return status
}

func (h *home) awaitFile(name, want string) {
	h.t.Helper()
	sluicetest.Eventually(h.t, fmt.Sprintf("%q in %s", want, name), func() bool { return strings.Contains(h.read(name), want) })
}

func TestNodeApprovesRejectsAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	node := newStation(t, "", "")
	laptop := node.laptop("box.read,box.write")
	c := laptop.connect("mcp", "ops")
	tools := c.tools()
	contains(t, tools["box.say"], `"readOnlyHint":true`, "outputSchema")
	lacks(t, tools["box.note"], "outputSchema")
	contains(t, tools["op_status"], "operation_id")
	equal(t, "the read", text(c.call("box.say", wordArgs("a; $(b)")), "structuredContent", "stdout"), "a; $(b)\n")

	// Equal calls are separate operations, each with its own answer.
	yes, no, later := park(c, "box.note", wordArgs("once")), park(c, "box.note", wordArgs("once")), park(c, "box.note", wordArgs("later"))
	equal(t, "the phase", text(opStatus(c, yes), "phase"), "REQUESTED")
	contains(t, node.fail("approvals", "approve", yes), "signature")
	contains(t, node.run("approvals", "approve", yes, "--key", "admin.key"), `"once"`)
	reach(c, yes, "SUCCEEDED")
	adminKey := filepath.Join(node.work, "admin.key")
	contains(t, laptop.fail("node", "reject", no), "not that of an approver")
	laptop.run("node", "reject", no, "--key", adminKey, "--reason", "not twice")
	equal(t, "the reason", text(reach(c, no, "REJECTED"), "reason"), "not twice")
	lacks(t, opStatus(laptop.connect("mcp", "ops", "--as", "other"), yes), "SUCCEEDED")

	cut := park(c, "box.wipe", wordArgs("cut"))
	contains(t, laptop.run("node", "approve", cut, "--key", adminKey), `"cut"`, "box/wipe", "laptop")
	node.awaitFile("notes", "cut")
	reach(c, cut, "EXECUTING")
	read := c.begin("tools/call", `{"name":"box.watch","arguments":{"word":"w"},"_meta":{"progressToken":7}}`)
	c.hear("notifications/progress", `"progressToken":7`, "executing")
	node.process.kill()
	contains(t, c.ok("mcp_status", "{}"), `"actor_source": "unbound"`, `"tools_available": 6`)
	node.start()

	equal(t, "the read in flight", decision(read.result(), "status"), "unknown_outcome")
	equal(t, "the write in flight", text(reach(c, cut, "FAILED"), "status"), "unknown_outcome")
	equal(t, "the parked write", text(opStatus(c, later), "phase"), "REQUESTED")
	laptop.run("node", "approve", later, "--key", adminKey)
	reach(c, later, "SUCCEEDED")
	node.write("go", "")
	equal(t, "what ran", node.read("notes")+node.read("watched"), "once\ncut\nlater\nw\n")
	contains(t, node.run("ledger", "list", "--json", "--limit", "0"), "nostr:"+node.admin.Public(), yes, `"caller":"laptop"`)
	node.verifyApprovals()
	node.run("ledger", "verify")
}

func TestNodeWithoutAdminsOrGrants(t *testing.T) {
	t.Parallel()
	node := &station{home: newHome(t, boxYAML)}
	node.start()
	laptop := node.laptop("")
	agent := strings.TrimSpace(laptop.run("node", "key", "--agent"))
	contains(t, laptop.run("call", "ops/mcp_status"), "sluice node grant "+nostr.Npub(agent))

	node.run("node", "grant", agent, "--scopes", "box.write")
	contains(t, laptop.run("tools", "ops"), "ops/box.say", "Print a word.")
	c := laptop.connect("mcp", "ops")
	contains(t, mcp.ResultText(c.call("box.say", wordArgs("x"))), `"reason": "unauthorized"`)
	// No standing approval lifts a write, and the person at the node decides.
	first, second := park(c, "box.note", wordArgs("first")), park(c, "box.note", wordArgs("second"))
	node.fail("approvals", "approve", first, "--always")
	node.run("approvals", "approve", first)
	reach(c, first, "SUCCEEDED")
	node.run("node", "grant", agent, "--scopes", "")
	node.run("approvals", "approve", second)
	equal(t, "the reason", text(reach(c, second, "FAILED"), "reason"), "unauthorized")
	equal(t, "what ran", node.read("notes"), "first\n")

	node.process.stop()
	contains(t, laptop.run("tools", "ops"), "ops/box.say")
	equal(t, "the status of a grant of no scope", node.try("", "node", "grant", agent, "--scopes", "box").status, 2)
}

func TestNodeShowsAParkedCallToANewAdmin(t *testing.T) {
	t.Parallel()
	node := newStation(t, "", "")
	laptop := node.laptop("box.write")
	c := laptop.connect("mcp", "ops")
	id, successor := park(c, "box.note", wordArgs("waited")), nostr.GenerateKey()
	laptop.write("admin.key", hex.EncodeToString(successor.Secret()))
	node.configure(boxYAML + "node:\n  admins: [" + nostr.Npub(successor.Public()) + "]\n")
	sluicetest.Eventually(t, "the new admin's approval", func() bool {
		return laptop.try("", "node", "approve", id, "--key", "admin.key").status == 0
	})
	reach(c, id, "SUCCEEDED")
	equal(t, "what ran", node.read("notes"), "waited\n")
}

func TestNodeCatalogueFilesAndLimits(t *testing.T) {
	t.Parallel()
	node := newStation(t, "", "  max_result: 80KiB\n")
	laptop := node.laptop("box.read")
	laptop.write("catalogue.json", "\ufeff"+node.run("node", "catalogue"))
	laptop.configure(fmt.Sprintf("ops: {relay: %q}", node.url))
	c := laptop.connect("mcp", "ops", "--catalogue", "catalogue.json")
	long := strings.Repeat("x", 70_000) // more than one NIP-44 payload
	equal(t, "a long result", text(c.call("box.say", wordArgs(long)), "structuredContent", "stdout"), long+"\n")
	contains(t, c.call("box.say", wordArgs(long+long)), "nothing was sent")
	contains(t, c.call("box.say", wordArgs("--help")), "must not start with -")

	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() {
			if got := text(c.call("box.say", wordArgs(fmt.Sprint(i))), "structuredContent", "stdout"); got != fmt.Sprintln(i) {
				t.Errorf("call %d got %q", i, got)
			}
		})
	}
	calls.Wait()

	node.configure(strings.Replace(boxYAML, "Print a word.", "Print one.", 1) + "node: {max_result: 1KiB}")
	node.process.await(t, "reloaded")
	contains(t, c.call("box.say", wordArgs("x")), "catalog_digest_mismatch", "stale_catalogue")
	laptop.write("catalogue.json", node.run("node", "catalogue"))
	contains(t, c.call("box.say", wordArgs("x")), "quarantined")
	laptop.run("pins", "accept", "ops", "--yes")
	sluicetest.Eventually(t, "the accepted pin", func() bool { return !mcp.Failed(c.call("box.say", wordArgs("x"))) })
	contains(t, c.call("box.say", wordArgs(long)), "node.max_result")
}

func TestNodeOffersServersDespiteAStuckOne(t *testing.T) {
	t.Parallel()
	const good = "servers:\n  good: {command: mock}\n  broken: {command: no-such-program}\n"
	node := &station{home: newHome(t, good)}
	printed := node.try("", "node", "catalogue")
	contains(t, printed.stderr, "no-such-program")
	node.configure(good + "  stuck: {command: sleep, args: ['600']}")
	node.start()
	laptop := node.laptop("good.read")
	laptop.write("catalogue.json", printed.stdout)
	contains(t, laptop.connect("mcp", "ops", "--catalogue", "catalogue.json").ok("good.echo", `{"text":"through"}`), "through")
}

func TestCommandSource(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
policy: {default: allow}
servers:
  box:
    env: {GREETING: hello, API_TOKEN: k7Qm2xVt9RbL4wZp8Hn3}
    operations:
      args:
        description: Print each argument on a line.
        effect: read
        input: {properties: {a: {type: string}, n: {type: integer, default: 3}, since: {type: string}}, required: [a]}
        argv: [printf, '[%s]', "{a}", "--n={n}", "--since={since}"]
      env: {description: d, effect: read, argv: [env]}
      flood: {description: d, effect: read, argv: [yes], max_output: 1KiB}
      killed: {description: d, effect: read, argv: [sh, -c, 'kill -9 $$']}
      fail: {description: d, effect: read, argv: [sh, -c, 'echo oops >&2; exit 3']}
      stopped: {description: d, effect: read, argv: [sh, -c, 'exit 3'], success: [0, 3]}
      hang: {description: d, effect: local_change, argv: [sh, -c, 'sleep 600 & sleep 600'], timeout: 200ms}
`)
	h.env = append(h.env, "UNRELATED=x")
	c := h.connect("mcp", "box")
	equal(t, "the arguments", text(c.call("args", `{"a":"x y; $(id) {n} ${HOME} *"}`), "structuredContent", "stdout"), "[x y; $(id) {n} ${HOME} *][--n=3]")
	for _, args := range []string{`{"a":"-rf"}`, `{"a":"x","other":1}`, `{"a":["x","y"]}`, `{"a":"x\u0000"}`, `{}`} {
		equal(t, "the decision on "+args, decision(c.call("args", args), "status"), "denied")
	}
	contains(t, c.ok("env", "{}"), "GREETING=hello")
	lacks(t, c.ok("env", "{}"), "UNRELATED", "SLUICE_HOME", "k7Qm2xVt9RbL4wZp8Hn3")
	flood := rawjson.Get(c.call("flood", "{}"), "structuredContent")
	equal(t, "the output kept", text(flood, "stdout"), strings.Repeat("y\n", 512))
	contains(t, flood, `"truncated":true`)
	contains(t, c.call("fail", "{}"), `"isError":true`, `"exit_code":3`, "oops")
	contains(t, c.call("killed", "{}"), `"exit_code":-1`, "signal: killed")
	c.ok("stopped", "{}")
	contains(t, c.call("hang", "{}"), "unknown_outcome", "timeout")
}

func TestServiceExample(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile("../examples/service.yaml")
	must(t, err)
	h := newHome(t, string(example))
	for _, name := range []string{"systemctl", "journalctl"} {
		must(t, os.Chmod(h.write("fake/"+name, "#!/bin/sh\necho "+name+` "$@"`), 0o755))
	}
	path := slices.IndexFunc(h.env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	h.env[path] = strings.Replace(h.env[path], "=", "="+filepath.Join(h.work, "fake")+":", 1)
	contains(t, h.run("call", "service/status", `{"unit":"nginx"}`), "systemctl status --no-pager --lines=0 nginx")
	contains(t, h.run("call", "service/logs", `{"unit":"nginx"}`), `journalctl --no-pager --unit=nginx --lines=100\n`)
	h.fail("call", "service/status", `{"unit":"sshd"}`)
	h.run("allow", "service/restart", "--yes")
	contains(t, h.run("call", "service/restart", `{"unit":"nginx"}`), "systemctl restart --no-ask-password nginx")
}
