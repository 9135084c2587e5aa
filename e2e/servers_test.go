package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/sluicetest"
)

// processesWith counts the processes whose command line holds a marker.
func processesWith(t *testing.T, marker string) (n int) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("counts processes in /proc")
	}
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	must(t, err)
	for _, file := range files {
		if line, _ := os.ReadFile(file); bytes.Contains(line, []byte(marker)) {
			n++
		}
	}
	return n
}

func TestNoProcessOutlivesSluice(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"hang up", "terminate", "kill"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			h := newHome(t, "")
			marker := filepath.Join(h.work, "marker")
			h.configure("servers: {m: {command: sh, args: [-c, 'mock -quirks linger -record " + marker + "; true']}}")
			c := h.connect("mcp", "m")
			c.ok("echo", "{}")
			before := processesWith(t, marker)
			for range 50 {
				c.begin("tools/call", callParams("wait", `{"file":"never"}`)).cancel()
				c.ok("echo", "{}")
			}
			if equal(t, "processes", processesWith(t, marker), before); before < 2 {
				t.Fatalf("only %d processes to begin with", before)
			}
			map[string]func(){"hang up": func() { must(t, c.stdin.Close()) }, "terminate": c.process.stop, "kill": c.process.kill}[ending]()
			sluicetest.Eventually(t, "every process to end", func() bool { return processesWith(t, marker) == 0 })
		})
	}
}

func TestBadServersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
servers:
  good: {command: mock}
  missing: {command: no-such-program}
  quits: {command: sh, args: [-c, 'echo out of luck >&2; exit 9']}
  stuck: {command: mock, args: [-delay, 1h], start_timeout: 300ms}
  slow: {command: sh, args: [-c, 'until test -e go; do sleep 0.05; done; exec mock']}
`)
	c := h.connect("mcp")
	c.ok("good__echo", "{}")
	tools := c.tools()
	if tools["good__echo"] == nil || tools["slow__echo"] != nil {
		t.Fatalf("listed %s", tools)
	}
	contains(t, mcp.ResultText(c.call("missing__echo", "{}")), "no-such-program")

	h.write("go", "")
	c.hear("notifications/tools/list_changed")
	c.ok("slow__echo", "{}")
	contains(t, c.tools()["slow__echo"], "Mock echo")
	contains(t, h.fail("tools"), "good/echo", "missing did not start", "quits did not start", "exit status 9", "start_timeout")
	contains(t, h.run("logs", "quits"), "out of luck")
}

func TestLostReplyIsNotSentAgain(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.configure("servers:\n  local: {command: mock, args: [-record, local], timeout: 5s}\n  brief: {command: mock, args: [-record, brief], timeout: 200ms}\n" +
		"  remote: {url: '" + h.mockHTTP("-record", "remote") + "'}")
	c := h.connect("mcp")
	for source, tool := range map[string]string{"local": "exit", "brief": "hangup", "remote": "hangup"} {
		equal(t, source, decision(c.call(source+"__"+tool, "{}"), "status"), "unknown_outcome")
		equal(t, "calls sent", len(h.received(source, "tools/call")), 1)
	}
	c.ok("local__echo", "{}") // it has been restarted
	c.ok("remote__echo", "{}")
	sluicetest.Eventually(t, "the outcomes", func() bool { return strings.Count(h.run("ledger", "list"), "unknown_outcome") == 3 })
}

func TestForgottenSession(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.write("tools", toolFile("Before.", "forget", "same", "changed"))
	c := h.connect("wrap", h.mockHTTP("-tools", "tools", "-record", "seen", "-quirks", "no-get"))
	c.ok("forget", "{}")
	c.ok("same", "{}")
	equal(t, "handshakes", len(h.received("seen", "initialize")), 2)

	c.ok("forget", "{}")
	h.write("tools", strings.Replace(toolFile("Before.", "changed", "forget", "same"), "Before.", "After.", 1))
	equal(t, "the status", decision(c.call("changed", "{}"), "status"), "quarantined")
	_, afterHandshake, _ := strings.Cut(h.read("seen")[strings.LastIndex(h.read("seen"), `"initialize"`):], "\n")
	lacks(t, afterHandshake, "tools/call")
}

func TestProbeFallsBackToInitialize(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
servers:
  exits: {command: mock, args: [-quirks, probe-exit]}
  silent: {command: mock, args: [-quirks, probe-silent]}
  invalid: {command: mock, args: [-quirks, probe-invalid]}
  slow-modern: {command: mock, args: [-era, modern, -delay, 2s]}
`)
	c := (&host{modern: true}).stdio(h, "mcp")
	for _, source := range []string{"exits", "silent", "invalid", "slow-modern"} {
		c.ok(source+"__echo", "{}")
	}
}

func TestLazyStartAndIdleStop(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock, args: [-tools, tools, -record, ~/seen], lazy: true, idle_stop: 200ms}}")
	h.write("tools", toolFile("Before.", "changed", "whoami"))
	c := h.connect("mcp", "m")
	contains(t, c.tools()["whoami"], "Before.") // with no pins yet, it has to start
	c.process.stop()
	h.write("tools", strings.Replace(toolFile("Before.", "changed", "whoami"), "Before.", "After.", 1))

	c = h.connect("mcp", "m")
	contains(t, c.tools()["changed"], "Before.")
	equal(t, "starts", len(h.received("seen", "initialize")), 1)
	equal(t, "the first call", decision(c.call("changed", "{}"), "status"), "quarantined")

	first := c.ok("whoami", "{}")
	sluicetest.Eventually(t, "the idle stop", func() bool { return processesWith(t, filepath.Join(h.work, "seen")) == 0 })
	if c.ok("whoami", "{}") == first {
		t.Error("the idle server was not replaced")
	}
}

func TestLiveReload(t *testing.T) {
	t.Parallel()
	const servers = "servers:\n  kept: {command: mock}\n  edited: {command: mock, env: {MODE: one}}\n"
	h := newHome(t, servers)
	c := h.connect("mcp")
	kept := c.ok("kept__whoami", "{}")
	c.ok("edited__echo", "{}")
	c.tools()

	h.configure(servers + "polcy: {default: allow}")
	c.process.await(t, `last good.*sluice.yaml:4.*did you mean`)
	c.ok("kept__echo", "{}")

	running := c.begin("tools/call", callParams("edited__wait", `{"file":"go"}`))
	c.ok("edited__echo", "{}")
	h.configure("# moved down\n" + strings.Replace(servers, "one", "two", 1) + "  added: {command: mock}\npolicy: {default: allow}")
	c.process.await(t, "reloaded")
	c.hear("notifications/tools/list_changed")
	equal(t, "the edited server's setting", c.ok("edited__env", `{"text":"MODE"}`), "two")
	equal(t, "the kept server", c.ok("kept__whoami", "{}"), kept)
	c.ok("added__write", "{}")
	h.write("go", "")
	equal(t, "the call that was in flight", decision(running.result(), "status"), "")
	equal(t, "configurations recorded", strings.Count(h.run("ledger", "list", "--json", "--limit", "0"), `"loaded"`), 2)
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	t.Parallel()
	var strays atomic.Int64
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer elsewhere.Close()
	for _, status := range []int{http.StatusFound, http.StatusTemporaryRedirect} {
		redirector := httptest.NewServer(http.RedirectHandler(elsewhere.URL, status))
		defer redirector.Close()
		h := newHome(t, fmt.Sprintf("servers: {m: {url: '%s', headers: {X-Key: k}}}", redirector.URL))
		contains(t, h.fail("tools"), "m did not start")
	}
	equal(t, "requests that followed the redirect", strays.Load(), 0)

	// Refused before any connection is tried.
	contains(t, newHome(t, "").fail("wrap", "http://tools.example/mcp"), "https://")
	contains(t, newHome(t, "servers:\n  m: {url: 'http://tools.example/mcp'}").fail("tools"), "sluice.yaml:2", "https://")
}
