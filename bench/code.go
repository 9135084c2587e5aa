package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

func init() { register("code", codeSuite) }

func codeSuite(e *env) error {
	if err := e.scoped(func() error { return timeSandbox(e) }); err != nil {
		return err
	}
	h, err := e.newHome("")
	if err != nil {
		return err
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	relay := []string{"HARA_MCP_LOOPBACK_TOKEN=a-token-for-the-benchmark", fmt.Sprint("HARA_MCP_LOOPBACK_PORT=", ln.Addr().(*net.TCPAddr).Port)}
	if err := ln.Close(); err != nil {
		return err
	}
	// With one slot, the next run is taken only once a cancelled one has stopped.
	if err := h.configure("code: {runs: 1}"); err != nil {
		return err
	}
	gateway, outside := h.command("mcp", "code"), h.command("host", "--id", "outside", "--slots", "1")
	gateway.Env, outside.Env = append(gateway.Env, relay...), append(outside.Env, relay...)
	c, err := e.stdio(gateway, false)
	if err != nil {
		return err
	}

	took, err := medianTime(1, func() error { return c.expect("js_eval", smallSource, `"json":42`) })
	if err != nil {
		return err
	}
	report("first js_eval, which starts the worker", short(took), "")
	if took, err = medianTime(20, func() error { return c.expect("run_script", smallSource, `"value":42`) }); err != nil {
		return err
	}
	report("run_script, in a process of its own", short(took), "")
	if err := timeRuns(c, "built in", "sluice.local", "host_busy", 2*time.Millisecond); err != nil {
		return err
	}
	if err := e.start(outside); err != nil {
		return err
	}
	if err := answersWith(c, "js_runtime_get", "{}", "host outside "); err != nil {
		return err
	}
	return timeRuns(c, "over the relay", "outside", "sluice.local", 5*time.Millisecond)
}

const smallSource = `{"source":"40 + 2"}`

// answersWith repeats a call until its result holds a text.
func answersWith(c *client, tool, args, want string) error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(200 * time.Microsecond) {
		result, err := c.call(tool, args)
		if err != nil || bytes.Contains(result, []byte(want)) {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("%s gave %.400s, and never %s", tool, result, want)
		}
	}
}

// timeRuns times the runs on one host. While its slot is taken, a run's result holds the text whenBusy.
func timeRuns(c *client, where, host, whenBusy string, target time.Duration) error {
	ranThere := `"json":42},"stdout":"","stderr":"","diagnostics":[],"runtime":{"hostId":"` + host + `"`
	took, err := medianTime(1000, func() error { return c.expect("js_eval", smallSource, ranThere) })
	if err != nil {
		return err
	}
	report("js_eval of 40 + 2, "+where, short(took), goal(took < target, "under %s", target))

	cancels := make([]time.Duration, 11)
	for i := range cancels {
		id := rawjson.Number(c.lastID.Add(1))
		// A cancelled request gets no response, so this waits until the gateway ends.
		go c.exchange(&mcp.Message{ID: id, Method: "tools/call", Params: rawjson.Value(`{"name":"js_eval","arguments":{"source":"for (;;);"}}`)}) //nolint:errcheck // see above
		time.Sleep(50 * time.Millisecond)
		if err := answersWith(c, "js_eval", smallSource, whenBusy); err != nil {
			return err
		}
		if cancels[i], err = medianTime(1, func() error {
			if _, err := c.exchange(&mcp.Message{Method: "notifications/cancelled", Params: rawjson.Set(nil, id, "requestId")}); err != nil {
				return err
			}
			return answersWith(c, "js_eval", smallSource, ranThere)
		}); err != nil {
			return err
		}
	}
	took = median(cancels)
	report("cancel of a loop, until the next result, "+where, short(took), goal(took < 50*time.Millisecond, "under 50ms"))

	for _, runaway := range [][3]string{
		{"endless loop", `"for (;;);","limits":{"wallMs":200}`, "timed_out"},
		{"runaway regular expression", `"/(a+)+$/.test('a'.repeat(60) + 'b')","limits":{"wallMs":200}`, "timed_out"},
		{"memory bomb", `"const a = []; for (;;) a.push([1])"`, "js/out-of-memory"},
		{"huge output", `"for (;;) console.log('x'.repeat(1e4))"`, "run/output-limit"},
	} {
		if took, err = medianTime(1, func() error {
			result, err := c.call("js_eval", `{"source":`+runaway[1]+`}`)
			if err == nil && !bytes.Contains(result, []byte(runaway[2])) {
				return fmt.Errorf("the %s gave %.400s", runaway[0], result)
			}
			return err
		}); err != nil {
			return err
		}
		// An outside host's slot is busy until it has answered the cancel, and meanwhile a twin stands in.
		if err := cmp.Or(c.expect("js_eval", smallSource, `"json":42`), answersWith(c, "js_eval", smallSource, ranThere)); err != nil {
			return fmt.Errorf("after the %s: %w", runaway[0], err)
		}
		report(runaway[0]+", "+where, short(took), runaway[2]+", and the next run works")
	}
	return nil
}
