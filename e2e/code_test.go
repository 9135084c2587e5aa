package e2e

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func withSource(source string) string { return `{"source":` + string(rawjson.Quote(source)) + `}` }

func withWall(source string, ms int) string {
	return string(rawjson.Set(rawjson.Value(withSource(source)), rawjson.Number(int64(ms)), "limits", "wallMs"))
}

// ending returns a pure run's error code, or else its first diagnostic's code, or else its status.
func ending(result rawjson.Value) string {
	result = rawjson.Get(result, "structuredContent")
	for d := range rawjson.Elements(rawjson.Get(result, "result", "diagnostics")) {
		return text(d, "code")
	}
	return text(result, "error", "code") + text(result, "result", "status")
}

// endsClearly shows that each runaway ends with a status, and that the next run works.
func endsClearly(t *testing.T, c *host) {
	for args, want := range map[string]string{
		withWall("for (;;);", 100):                             "timed_out",
		withWall("/(a+)+$/.test('a'.repeat(60) + 'b')", 100):   "timed_out",
		withWall("const a = []; for (;;) a.push([1])", 30_000): "js/out-of-memory",
		withSource("for (;;) console.log('x'.repeat(1e4))"):    "run/output-limit",
		withSource("'x'.repeat(2e5)"):                          "run/output-limit",
	} {
		result := c.call("js_eval", args)
		equal(t, "isError", mcp.Failed(result), true)
		equal(t, fmt.Sprintf("the end of %.60s", args), ending(result), want)
		contains(t, c.ok("js_eval", withSource("6 * 7")), "42\n\nRun ")
	}
}

func TestCodePureTools(t *testing.T) {
	t.Parallel()
	c := newHome(t, "code: {memory: 8MiB}").connect("mcp", "code")
	equal(t, "the tools", fmt.Sprint(slices.Sorted(maps.Keys(c.tools()))), "[find_tools js_call js_check js_eval js_runtime_get run_script]")
	contains(t, c.ok("js_runtime_get", "{}"), "on native/quickjs; host sluice.local generation 1 is ready.")
	contains(t, c.call("js_call", `{"namespace":"Array","symbol":"of","arguments":[9007199254740993]}`), `"json":[9007199254740993]`)
	contains(t, mcp.ResultText(c.call("js_check", `{"source":"\n1 +* 2","profile":"compile"}`)), "ended with status failed", "js/syntax at line 2, column 4")
	contains(t, c.call("js_eval", withWall("1", 30_001)), `"isError":true`, "wallMs")
	endsClearly(t, c)
}

const relayToken = "HARA_MCP_LOOPBACK_TOKEN=a-token-of-this-test"

func TestCodeRelay(t *testing.T) {
	t.Parallel()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	h := newHome(t, "code: {memory: 8MiB}")
	h.env = append(h.env, relayToken, fmt.Sprint("HARA_MCP_LOOPBACK_PORT=", ln.Addr().(*net.TCPAddr).Port))
	c := h.connect("mcp", "code")
	c.process.await(t, "until the relay's port is free")
	must(t, ln.Close())
	equal(t, "Hara without a host", ending(c.call("hara_eval", withSource("(+ 40 2)"))), "host_unavailable")

	outside := start(t, h.command("host", "--id", "outside", "--slots", "2"))
	ranOn := func() string {
		return text(c.call("js_eval", withSource("1")), "structuredContent", "result", "runtime", "hostId")
	}
	sluicetest.Eventually(t, "the host to enrol", func() bool { return ranOn() == "outside" })
	equal(t, "Hara with a JavaScript host", ending(c.call("hara_eval", withSource("(+ 40 2)"))), "host_unavailable")
	endsClearly(t, c)

	occupy := func() *pending {
		sluicetest.Eventually(t, "the first slot to be free", func() bool { return ranOn() == "outside" })
		p := c.begin("tools/call", callParams("js_eval", withWall("for (;;);", 30_000)))
		sluicetest.Eventually(t, "the run to start", func() bool { return relayIsActive(t, ln.Addr()) })
		sluicetest.Eventually(t, "the second slot to stand in", func() bool { return ranOn() == "outside.2" })
		return p
	}
	occupy().cancel()
	lost := occupy()
	outside.kill()
	equal(t, "the run on a killed host", ending(lost.result()), "host_unavailable")
	sluicetest.Eventually(t, "the built-in engine to take over", func() bool { return ranOn() == "sluice.local" })

	h.env = append(h.env, relayToken+"-but-wrong")
	contains(t, h.fail("host"), "authentication_failed")
}

func relayIsActive(t *testing.T, address net.Addr) bool {
	resp, err := http.Get(fmt.Sprintf("http://%s/v0/health", address))
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return rawjson.IsTrue(rawjson.Get(body, "activeRequest"))
}

func TestCodeRefusesBadSettings(t *testing.T) {
	t.Parallel()
	for variables, want := range map[string]string{
		"HARA_MCP_ENABLE_TEST_FIXTURE=1":           "lookup table",
		"HARA_MCP_LOOPBACK_TOKEN=short":            "at least 16 bytes",
		"HARA_MCP_LOOPBACK_PORT=1234":              "need HARA_MCP_LOOPBACK_TOKEN",
		relayToken + " HARA_MCP_LOOPBACK_PORT=0x1": "from 1 to 65535",
		relayToken + " HARA_MCP_LOOPBACK_ORIGIN=*": "one exact origin",
	} {
		h := newHome(t, "")
		h.env = append(h.env, strings.Fields(variables)...)
		contains(t, h.fail("mcp", "code"), want)
	}
	out := newHome(t, "code: {relay: {token: written-out-in-the-file}}").fail("mcp", "code")
	contains(t, out, "out of this file")
	lacks(t, out, "written-out")
}

// runScript returns what run_script answers, and its calls as "tool status, …".
func runScript(c *host, tool, args string) (result rawjson.Value, calls string) {
	c.t.Helper()
	result = rawjson.Get(c.call(tool, args), "structuredContent")
	var made []string
	for call := range rawjson.Elements(rawjson.Get(result, "calls")) {
		made = append(made, text(call, "tool")+" "+text(call, "status"))
	}
	return result, strings.Join(made, ", ")
}

func TestCodeScripts(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
code:
servers: {m: {command: mock, args: [-record, got], env: {API_TOKEN: hunter2-hunter2-hunter2}}}
policy:
  default: ask
  rules:
    - {name: reads, effect: allow, when: tool.readOnly}
    - {name: not-big, effect: deny, tools: [m/big]}`)
	c := h.connect("mcp", "--as", "agent")
	run := func(source string) (rawjson.Value, string) {
		return runScript(c, "code__run_script", withSource(source))
	}

	result, calls := run("const {id} = await tools.m.echo({id: 9007199254740993n}); return tools.m__echo({id: id + 2n})")
	equal(t, "the value", string(rawjson.Get(result, "value")), `{"id":9007199254740995}`)
	equal(t, "the calls", calls, "m/echo ok, m__echo ok")
	entry := func(tool string) rawjson.Value { return h.rows("ledger", "list", "--tool", tool)[0] }
	inner := entry("echo")
	equal(t, "an inner call's caller and script", fmt.Sprintf("%s %s", text(inner, "caller"), rawjson.Get(inner, "call")), fmt.Sprintf("agent %s", rawjson.Get(entry("run_script"), "seq")))

	result, _ = run("[...await tools.m.env({text: 'API_TOKEN'})].join(' ')")
	lacks(t, result, "h u n t e r")

	_, calls = run("for (const name of ['m/big', 'm/nothing', 'code/run_script', 'code/js_eval']) await tools[name]({source: '1'}).catch(() => {})")
	equal(t, "the calls", calls, "m/big denied, m/nothing error, code/run_script error, code/js_eval ok")

	const write = "await tools.m.echo(); try { return await tools.m.write({n: 1}) } catch (e) { return e.operation_id }"
	result, calls = run(write)
	equal(t, "the calls", calls, "m/echo ok, m/write approval_required")
	h.run("approvals", "approve", text(result, "value"), "--yes")
	sluicetest.Eventually(t, "the approved call", func() bool { _, calls = run(write); return calls == "m/echo ok, m/write ok" })
	_, calls = run(write)
	equal(t, "the calls once the approval is spent", calls, "m/echo ok, m/write approval_required")
	equal(t, "the writes", strings.Count(h.read("got"), `"name":"write"`), 1)

	sluicetest.Eventually(t, "a script that gets as far as its call", func() bool {
		result, calls = runScript(c, "code__run_script", withWall("console.log('so far'); await tools.m.wait({file: 'never'})", 700))
		return calls != ""
	})
	equal(t, "a script out of time", text(result, "status")+"; "+calls+"; "+text(result, "stdout"), "timed-out; m/wait unknown_outcome; so far\n")

	found := c.ok("code__find_tools", `{"query":"big echo"}`)
	contains(t, found, "tools.m.echo(args: object)")
	lacks(t, found, "tools.m.big")
}

func TestCodeScriptsKeepTheCallersLimits(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
code:
servers:
  inbox: {command: mock, labels: [private, untrusted]}
  mail: {command: mock, labels: [outbound]}
policy: {default: allow}`)
	url, _ := h.serve()
	narrow := new(host).http(t, url+"/code", h.token("narrow", "--sources", "code,mail"))
	const both = "for (const s of ['mail', 'inbox', 'mail']) await tools[s].write().catch(() => {})"
	_, calls := runScript(narrow, "run_script", withSource(both))
	equal(t, "the calls", calls, "mail/write ok, inbox/write error, mail/write ok")
	lacks(t, narrow.ok("find_tools", "{}"), "inbox")

	wide := new(host).http(t, url, h.token("wide"))
	_, calls = runScript(wide, "code__run_script", withSource(both))
	equal(t, "the calls", calls, "mail/write ok, inbox/write ok, mail/write approval_required")
}

func TestCodeCompact(t *testing.T) {
	t.Parallel()
	h := newHome(t, "code: {compact: true}\nservers: {m: {command: mock, args: [-tools, tools.json]}}")
	tools := []rawjson.Value{rawjson.Value(`{"name":"refund","description":"Pay money back","inputSchema":{"type":"object"}}`)}
	for i := range 2000 {
		tools = append(tools, fmt.Appendf(nil, `{"name":"get_%d","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`, i))
	}
	h.write("tools.json", string(rawjson.Array(tools)))
	c := h.connect("mcp")
	sluicetest.Eventually(t, "the server", func() bool { return strings.Contains(c.ok("code__find_tools", `{"query":"money"}`), "m/refund") })
	listed := c.result("tools/list", "{}")
	contains(t, listed, "code__run_script", "code__find_tools", "code__call_tool")
	lacks(t, listed, "m__", "js_eval")
	equal(t, "a list under 2,500 bytes", len(listed) < 2500, true)

	equal(t, "a call", c.ok("code__call_tool", `{"name":"m/get_7","arguments":{"n":9007199254740993}}`), `{"n":9007199254740993}`)
	equal(t, "a held call", decision(c.call("code__call_tool", `{"name":"m/refund"}`), "status"), "approval_required")
}
