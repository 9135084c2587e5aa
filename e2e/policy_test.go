package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func TestDataFlowSpansWrappedServers(t *testing.T) {
	t.Parallel()
	h := newHome(t, "approvals: {wait: 0s}")
	tools := h.write("web.json", `[{"name":"fetch","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true,"openWorldHint":true}}]`)
	wrapWeb := func() *host { return h.connect("wrap", "--name", "web", "--", "mock", "-tools", tools) }
	web := wrapWeb()
	web.ok("fetch", `{"n":1}`)
	web.ok("fetch", `{"n":2}`)
	h.run("allow", "web")

	h.connect("wrap", "--name", "files", "--", "mock").ok("echo", `{}`)
	held := web.call("fetch", `{"n":3}`)
	equal(t, "the rule", decision(held, "rule"), "data-flow")
	contains(t, held, "files", "flow open web")
	contains(t, h.run("policy", "explain", "web/fetch"), "ask (data-flow)")

	// An approval is for that call alone, and neither a restart nor dropping the hint ends the hold.
	h.run("approvals", "approve", decision(held, "operation_id"), "--yes")
	web.ok("fetch", `{"n":3}`)
	h.write("web.json", `[{"name":"fetch","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]`)
	web = wrapWeb()
	equal(t, "the rule", decision(web.call("fetch", `{"n":4}`), "rule"), "data-flow")

	contains(t, h.fail("flow", "open", "wep"), `did you mean "web"`)
	h.run("flow", "open", "web/fetch")
	web.ok("fetch", `{"n":5}`)
	equal(t, "the states", len(h.rows("flow", "list")), 3)
	h.run("flow", "close", "web/fetch")
	equal(t, "the rule", decision(web.call("fetch", `{"n":6}`), "rule"), "data-flow")
	h.run("ledger", "verify")
}

func TestPolicyKeepsTheFilesystemServerInAFolder(t *testing.T) {
	t.Parallel()
	server := filepath.Join(sluicetest.Peers(t), "node_modules", ".bin", "mcp-server-filesystem")
	h := newHome(t, `
policy:
  default: deny
  rules: [{name: app, effect: allow, tools: [files/write_file], when: 'within(args.path, "~/app")'}]`)
	h.write("app/main.go", "")
	h.write("other/keep", "kept")
	must(t, os.Symlink(filepath.Join(h.work, "other"), filepath.Join(h.work, "app", "link")))
	c := h.connect("wrap", "--name", "files", "--", server, h.work)
	equal(t, "the listed tools", len(c.tools()), 1)
	c.ok("write_file", `{"path":"~/app/new","content":"new"}`)
	for _, path := range []string{"~/other/keep", "~/app/../other/keep", "~/app/link/keep", "other/keep"} {
		equal(t, path, decision(c.call("write_file", fmt.Sprintf(`{"path":%q,"content":"lost"}`, path)), "status"), "denied")
	}
	equal(t, "the files", h.read("app/new")+h.read("other/keep"), "newkept")
}

func TestAServerVerifiesItsPasses(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	url := h.mockHTTP("-record", "web.log")
	h.configure(fmt.Sprintf(`
servers:
  local: {command: mock, args: [-record, ~/local.log], pass: {}}
  web: {url: %q, pass: {}}
  plain: {command: mock, args: [-record, ~/plain.log]}`, url))
	h.write("keys.json", h.run("pass", "keys"))
	h.run("pass", "rotate")
	request := func(source string) string {
		h.run("call", source+"/echo", `{"n":9007199254740993}`)
		received := h.received(source+".log", "tools/call")
		return string(rawjson.Get(received[len(received)-1], "message"))
	}
	lacks(t, request("plain"), "sluice/pass")

	sent := request("local")
	h.write("edited.json", string(rawjson.Set(rawjson.Value(sent), rawjson.Value(`9007199254740992`), "params", "arguments", "n")))
	contains(t, h.fail("pass", "verify", "edited.json", "--source", "local"), "the arguments differ")
	h.write("request.json", sent)
	contains(t, h.fail("pass", "verify", "request.json", "--source", "web"), "audience")
	claims := rawjson.Value(h.run("pass", "verify", "request.json", "--source", "local"))
	contains(t, h.run("ledger", "list", "--json"), text(claims, "jti"), text(claims, "definition"), text(claims, "policy"))
	contains(t, h.fail("pass", "verify", "request.json", "--source", "local"), "used already")

	// Another machine has only the keys from before the rotation.
	elsewhere := newHome(t, "")
	verify := []string{"pass", "verify", "--keys", filepath.Join(h.work, "keys.json"), "--audience", url}
	equal(t, "the status", elsewhere.try(request("web"), verify...).status, 0)
	sent = request("web")
	h.run("pass", "revoke", text(h.rows("ledger", "list")[0], "pass"))
	h.write("keys.json", h.run("pass", "keys"))
	contains(t, elsewhere.try(sent, verify...).stderr, "revoked")
}
