package e2e

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
)

// toolError returns a call's failure, of either kind.
func (c *host) toolError(tool, args string) error {
	if m := c.begin("tools/call", callParams(tool, args)).response(); rawjson.Get(m, "result") == nil || mcp.Failed(rawjson.Get(m, "result")) {
		return fmt.Errorf("%.2000s", m)
	}
	return nil
}

// complaint returns what a command said, unless that holds the text that shows it got past a check.
func (h *home) complaint(past string, args ...string) error {
	if o := h.try("", args...); !strings.Contains(o.stdout+o.stderr, past) {
		return errors.New(o.stderr)
	}
	return nil
}

func TestLimitsOfCode(t *testing.T) {
	t.Parallel()
	h := newHome(t, "code:")
	c := h.connect("mcp", "code")
	// A pure run's value counts twice, in an envelope. A script's has only its quotes.
	for tool, print := range map[string]string{"js_eval": "console.log('x'.repeat(%d - 73))", "run_script": "'x'.repeat(%d - 2)"} {
		limit.Refuses(t, "Source of a run of code", 64<<10, "at most 65536", func(n int) error { return c.toolError(tool, withSource("1"+strings.Repeat(" ", n-1))) })
		limit.Refuses(t, "Output of a run of code", 256<<10, "run/output-limit", func(n int) error { return c.toolError(tool, withSource(fmt.Sprintf(print, n))) })
		limit.Refuses(t, "Output of a run of code", 1<<20, "outputBytes", func(n int) error {
			return c.toolError(tool, fmt.Sprintf(`{"source":%q,"limits":{"outputBytes":%d}}`, fmt.Sprintf(print, n), n))
		})
	}
	limit.Refuses(t, "Arguments of js_call and hara_call", 64, "maxItems", func(n int) error {
		return c.toolError("js_call", `{"namespace":"Math","symbol":"max","arguments":[`+strings.Repeat("0,", n-1)+`0]}`)
	})
	limit.Refuses(t, "A query of find_tools", 1000, "maxLength", func(n int) error { return c.toolError("find_tools", `{"query":"`+strings.Repeat("é", n)+`"}`) })
	limit.Refuses(t, "Signatures from one find_tools", 100, "maximum", func(n int) error { return c.toolError("find_tools", fmt.Sprintf(`{"limit":%d}`, n)) })
	limit.Refuses(t, "Slots of sluice host", 64, "from 1 to 64", func(n int) error { return h.complaint("no relay to dial", "host", "--slots", fmt.Sprint(n)) })
	limit.Refuses(t, "Memory of a run of code", 2<<30, "and 2GiB", func(n int) error {
		return newHome(t, fmt.Sprintf("code: {memory: %d}", n)).complaint("no relay to dial", "host")
	})
}

func TestLimitsOfCommands(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
servers:
  box:
    operations:
      print: {description: d, effect: read, input: {properties: {n: {type: integer}}, required: [n]}, argv: [sh, -c, 'yes | head -c "$1"', sh, "{n}"]}
      wait: {description: d, effect: read, argv: [sh, -c, 'echo >>began; until [ -e go ]; do sleep 0.3; done']}`)
	c := h.connect("mcp", "box")
	limit.Holds(t, "Each output of a declared command", func() {
		for _, n := range []int{256 << 10, 256<<10 + 1} {
			result := rawjson.Get(c.call("print", fmt.Sprintf(`{"n":%d}`, n)), "structuredContent")
			equal(t, "what is kept", len(text(result, "stdout")), 256<<10)
			equal(t, "truncated", rawjson.IsTrue(rawjson.Get(result, "truncated")), n > 256<<10)
		}
	})
	limit.Holds(t, "Commands of one source at once", func() {
		var calls []*pending
		for range 33 {
			calls = append(calls, c.begin("tools/call", callParams("wait", "{}")))
		}
		sluicetest.Eventually(t, "32 commands", func() bool { return len(h.read("began")) >= 32 })
		time.Sleep(200 * time.Millisecond)
		equal(t, "the commands under way", len(h.read("began")), 32)
		h.write("go", "")
		for _, call := range calls {
			contains(t, call.result(), `"exit_code":0`)
		}
	})
	limit.Refuses(t, "The name of a declared command", 64, "up to 64", func(n int) error {
		h.configure("servers: {box: {operations: {" + strings.Repeat("a", n) + ": {description: d, effect: read, argv: [env]}}}}")
		return h.complaint("box/aaa", "tools")
	})
}

func TestLimitsOfNostrClients(t *testing.T) {
	t.Parallel()
	key := nostr.GenerateKey()
	secret := hex.EncodeToString(key.Secret())
	node := newStation(t, "", "")
	h := node.laptop("")
	limit.Refuses(t, "A Nostr key's file", 64<<10, "over the limit of 64 KiB", func(n int) error {
		return h.complaint("no such operation", "node", "reject", key.Public(), "--key", h.write("key", secret+strings.Repeat("\n", n-len(secret))))
	})
	h.env = append(h.env, "NOSTRHOST_AGENT_SK="+secret)
	url := start(t, h.command("mcp", "ops", "--http", "0")).await(t, `serving MCP at (\S+)`)
	limit.Refuses(t, "The body of a NIP-98 request", 1<<20, "413", func(n int) error {
		resp, err := (&host{url: url}).do(t.Context(), http.MethodPost, strings.Repeat(" ", n), "Authorization", "Nostr e30=")
		must(t, err)
		if resp.Body.Close(); resp.StatusCode == http.StatusUnauthorized { // the signature comes next
			return nil
		}
		return errors.New(resp.Status)
	})
}
