package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
)

// This file tries the limits on what a host sends. limits_server_test.go has those on servers.

// failureOf returns the error in a response, or in the tool's result that it holds.
func failureOf(response rawjson.Value) error {
	if result := rawjson.Get(response, "result"); result == nil || mcp.Failed(result) {
		return fmt.Errorf("%.1000s", response)
	}
	return nil
}

// post returns an error for any status but 200.
func (c *host) post(body string, headers ...string) error {
	if status, reply := c.exchange(http.MethodPost, body, headers...); status != http.StatusOK {
		return fmt.Errorf("%d %s", status, reply)
	}
	return nil
}

// lastWord pipes one line to `sluice mcp`, and returns its answer.
func (h *home) lastWord(line string) rawjson.Value {
	return rawjson.Value(strings.TrimSpace(h.try(line+"\n", "mcp").stdout))
}

func spreadTo(size int, object string) string {
	return object[:len(object)-1] + strings.Repeat(" ", size-len(object)) + "}"
}

func TestLimitsOfAMessage(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	url, _ := h.serve()
	c := &host{t: t, url: url, bearer: h.token("a")}
	limit.Refuses(t, "A message from a host", 64<<20, "limits.message", func(n int) error {
		message := spreadTo(n, ping)
		overStdio, overHTTP := failureOf(h.lastWord(message)), c.post(message)
		equal(t, "stdio's refusal, as HTTP's", overStdio != nil, overHTTP != nil)
		return overHTTP
	})
	c.expect(http.StatusBadRequest, `{"jsonrpc":`, []string{"-32700"})
	limit.Refuses(t, "Nesting of JSON", 512, "nests deeper than 512", func(n int) error {
		return c.post(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":` + strings.Repeat("[", n-2) + strings.Repeat("]", n-2) + `}}`)
	})
	limit.Refuses(t, "Messages in a batch", 100, "1 to 100", func(n int) error {
		if reply := h.lastWord("[" + strings.Repeat(ping+",", n-1) + ping + "]"); strings.Count(string(reply), `"result"`) != n {
			return errors.New(string(reply))
		}
		return nil
	})
	limit.Refuses(t, "The name of a caller", 100, "up to 100", func(n int) error {
		if o := h.try("", "mcp", "--as", "é"+strings.Repeat("a", n-len("é"))); o.status != 0 {
			return errors.New(o.stderr)
		}
		return nil
	})
}

func TestLimitsOfARequest(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	url, _ := h.serve()
	address := strings.Split(url, "/")[2]
	status := func(request string) string {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		defer conn.Close()
		go io.WriteString(conn, request) //nolint:errcheck // a refusal may cut it short
		line, err := bufio.NewReader(conn).ReadString('\n')
		must(t, err)
		return strings.Fields(line)[1]
	}
	limit.Refuses(t, "HTTP headers from a host", 16<<10, "431", func(n int) error {
		head := "GET /healthz HTTP/1.1\r\nHost: " + address + "\r\nX: "
		if got := status(head + strings.Repeat("x", n-len(head)-4) + "\r\n\r\n"); got != "200" {
			return errors.New(got)
		}
		return nil
	})
	limit.Holds(t, "A body read before its sender is known", func() {
		for _, declared := range []int{64 << 10, 64<<10 + 1} { // the last byte of the second never comes
			head := fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", address, declared)
			equal(t, "the status", status(head+strings.Repeat(" ", 64<<10)), "401")
		}
	})
	c, other := &host{t: t, url: url, bearer: h.token("a")}, &host{t: t, url: url, bearer: h.token("b")}
	limit.Holds(t, "Large bodies in flight, for each caller", func() {
		for _, mib := range []int{64, 64, 64, 63} { // each stalls, but only after more than the socket holds, so it has been counted
			conn, err := net.Dial("tcp", address)
			must(t, err)
			defer conn.Close()
			fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
				address, c.bearer, mib<<20, strings.Repeat(" ", 16<<20))
		}
		past := spreadTo(1<<20+1, ping)
		contains(t, fmt.Sprint(c.post(past)), "429", "256 MiB of large requests")
		must(t, errors.Join(c.post(spreadTo(1<<20, ping)), other.post(past)))
	})
	u := h.consoleUser(url)
	limit.Holds(t, "A form sent to the console", func() {
		u.ask(http.StatusNotFound, "/requests", "id="+strings.Repeat("x", 1<<20-3))
		contains(t, u.ask(http.StatusRequestEntityTooLarge, "/requests", "id="+strings.Repeat("x", 1<<20-2)), "too large")
	})
}

// openCalls leaves n calls open at a mock that records to "seen".
func (h *home) openCalls(c *host, n int) (calls []*pending) {
	for range n {
		calls = append(calls, c.begin("tools/call", callParams("hangup", "{}")))
	}
	for strings.Count(h.read("seen"), "hangup") < n {
		time.Sleep(50 * time.Millisecond) // limit.Holds ends a wait that does not
	}
	return calls
}

func TestLimitsOfAnHTTPCaller(t *testing.T) {
	t.Parallel()
	const servers = "servers: {m: {command: mock, args: [-record, seen]}}\n"
	h := newHome(t, servers)
	url, p := h.serve()
	defer p.kill()
	other := &host{t: t, url: url, bearer: h.token("other")}

	busy := new(host).http(t, url+"/m", h.token("busy"))
	limit.Holds(t, "Requests in flight, for each caller", func() {
		calls := h.openCalls(busy, 1024)
		contains(t, fmt.Sprint(busy.post(ping)), "429", "http.in_flight")
		must(t, other.post(ping))
		calls[0].cancel()
		sluicetest.Eventually(t, "room for one more", func() bool { return busy.post(ping) == nil })
	})

	many := &host{t: t, url: url, bearer: h.token("many")}
	limit.Holds(t, "Sessions, for each caller", func() {
		for range 4096 {
			must(t, many.post(initialize, mcp.HeaderSession, ""))
		}
		contains(t, fmt.Sprint(many.post(initialize, mcp.HeaderSession, "")), "429", "http.sessions")
		must(t, other.post(initialize))
		many.exchange(http.MethodDelete, "")
		many.expect(http.StatusNotFound, ping, nil)
		must(t, many.post(initialize, mcp.HeaderSession, ""))
	})

	h.configure(servers + "http: {rate: 5}")
	p.await(t, "reloaded")
	limit.Holds(t, "Requests a second, for each caller", func() {
		start, taken := time.Now(), 0
		for other.post(ping) == nil {
			taken++
		}
		if refilled := int(5 * time.Since(start).Seconds()); taken < 5 || taken > 5+refilled {
			t.Errorf("%d requests were taken in %v", taken, time.Since(start))
		}
		must(t, many.post(ping))
		sluicetest.Eventually(t, "the refusal", func() bool { return strings.Contains(fmt.Sprint(other.post(ping)), "http.rate") })
	})
}

func TestLimitOfRequestsOnStdio(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock, args: [-record, seen]}}")
	c := h.connect("mcp", "m")
	defer c.process.kill()
	limit.Holds(t, "Requests at once on stdio", func() {
		h.openCalls(c, 4095)
		last := c.begin("tools/call", callParams("wait", `{"file":"go"}`))
		sluicetest.Eventually(t, "the last that fits", func() bool { return strings.Contains(h.read("seen"), `"wait"`) })
		past := c.begin("ping", "{}")
		select {
		case <-past.reply:
			t.Fatal("one more was served")
		case <-time.After(200 * time.Millisecond):
		}
		h.write("go", "")
		last.result()
		past.result()
	})
}

func TestLimitOfSubscriptions(t *testing.T) {
	t.Parallel()
	c := newHome(t, "").connect("wrap", "--", "mock")
	held := 0
	limit.Refuses(t, "Subscriptions of one host to one source", 1024, "may hold 1024", func(n int) (err error) {
		var asked []*pending
		for ; held < n; held++ {
			asked = append(asked, c.begin("resources/subscribe", fmt.Sprintf(`{"uri":"mock://note/%d"}`, held)))
		}
		for _, p := range asked {
			err = errors.Join(err, failureOf(p.response()))
		}
		return err
	})
}

func TestLimitOfOneSubscription(t *testing.T) {
	t.Parallel()
	c := (&host{modern: true}).stdio(newHome(t, ""), "mcp")
	naming := func(n int) string {
		return `{"notifications":{"taskIds":["t"],"resourceSubscriptions":[` + strings.Repeat(`"a://b",`, n-2) + `"a://b"]}}`
	}
	limit.Holds(t, "Resources and tasks named in one subscription", func() {
		c.begin("subscriptions/listen", naming(4096))
		c.hear("subscriptions/acknowledged")
		contains(t, c.refusal("subscriptions/listen", naming(4097)), "may name 4096")
	})
}

func TestLimitOfAMergedName(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock, args: [-tools, tools]}}")
	fits, long := strings.Repeat("a", 48-len("m__")), strings.Repeat("b", 49-len("m__"))
	h.write("tools", toolFile("A tool.", fits, long))
	limit.Holds(t, "A name in the merged list", func() {
		var names []string
		for _, row := range h.rows("tools") {
			names = append(names, text(row, "merged_name"))
		}
		if slices.Sort(names); names[0] != "m__"+fits || len(names[1]) > 48 {
			t.Errorf("the names are %q", names)
		}
	})
}

func TestLimitsOfTheLedgersFiles(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.token("a")
	key := h.run("ledger", "key")
	h.run("ledger", "proof", "0", "-o", "proof")
	verify := func(args ...string) error {
		if o := h.try("", append([]string{"ledger", "verify"}, args...)...); o.status != 0 {
			return errors.New(o.stderr)
		}
		return nil
	}
	limit.Refuses(t, "A file with a ledger's or witness's key", 4<<10, "over the limit of 4 KiB", func(n int) error {
		return verify("proof", "--key", h.write("key", paddedTo(n, key)))
	})
	limit.Refuses(t, "A proof file", 256<<20, "over the limit of 256 MiB", func(n int) error {
		proof, err := os.OpenFile(filepath.Join(h.work, "proof"), os.O_APPEND|os.O_WRONLY, 0)
		must(t, err)
		blank := bytes.Repeat([]byte("\n"), 1<<20)
		for size, _ := proof.Seek(0, io.SeekEnd); int(size) < n && err == nil; size += 1 << 20 {
			_, err = proof.Write(blank[:min(len(blank), n-int(size))])
		}
		must(t, errors.Join(err, proof.Close()))
		return verify("proof")
	})
	limit.Holds(t, "A payload to disclose", func() {
		for size, says := range map[int64]string{128 << 20: "no arguments or result to disclose", 128<<20 + 1: "over the limit of 128 MiB"} {
			must(t, os.Truncate(h.write("zeros", ""), size))
			contains(t, h.fail("ledger", "proof", "0", "--payload", "zeros"), says)
		}
	})
}
