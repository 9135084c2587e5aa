package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// host is an MCP client that shows the wire. Set its fields before connecting.
type host struct {
	modern       bool
	capabilities string
	// answer answers the requests put to the host, with a result as JSON.
	answer func(method string, params rawjson.Value) string

	t *testing.T
	// greeting is the result of initialize or server/discover.
	greeting rawjson.Value
	// process and stdin are set over stdio; url, bearer and session over HTTP.
	process              *process
	stdin                io.WriteCloser
	url, bearer, session string

	mu      sync.Mutex
	lastID  int
	waiting map[string]chan rawjson.Value
	heard   []rawjson.Value // all else that came
}

// connect starts `sluice args…` under a legacy host with no capabilities.
func (h *home) connect(args ...string) *host { h.t.Helper(); return new(host).stdio(h, args...) }

func (c *host) stdio(h *home, args ...string) *host {
	h.t.Helper()
	cmd := h.command(args...)
	stdout, theirs, err := os.Pipe()
	must(h.t, err)
	cmd.Stdout = theirs
	c.stdin, err = cmd.StdinPipe()
	must(h.t, err)
	c.t, c.waiting, c.process = h.t, map[string]chan rawjson.Value{}, start(h.t, cmd)
	must(h.t, theirs.Close())
	go c.readAll(stdout)
	return c.greet()
}

func (c *host) http(t *testing.T, url, bearer string) *host {
	t.Helper()
	c.t, c.waiting, c.url, c.bearer = t, map[string]chan rawjson.Value{}, url, bearer
	if c.greet(); !c.modern {
		stream, err := c.do(t.Context(), http.MethodGet, "") //nolint:bodyclose // readAll closes it
		must(t, err)
		go c.readAll(stream.Body)
	}
	return c
}

func (c *host) greet() *host {
	c.t.Helper()
	if c.capabilities == "" {
		c.capabilities = "{}"
	}
	if c.modern {
		c.greeting = c.result("server/discover", "{}")
		return c
	}
	c.greeting = c.result("initialize", `{"protocolVersion":"2025-11-25","capabilities":`+c.capabilities+`,"clientInfo":{"name":"test","version":"1"}}`)
	c.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

func (c *host) readAll(r io.ReadCloser) {
	defer r.Close()
	lines := bufio.NewScanner(r)
	for lines.Buffer(nil, 1<<28); lines.Scan(); {
		m := rawjson.Value(strings.TrimPrefix(lines.Text(), "data: "))
		if c.url != "" && m.Kind() != '{' && m.Kind() != '[' {
			continue
		}
		id, method := rawjson.Get(m, "id"), text(m, "method")
		c.mu.Lock()
		if waiting := c.waiting[string(id)]; waiting != nil && method == "" {
			delete(c.waiting, string(id))
			waiting <- m
		} else {
			c.heard = append(c.heard, m)
		}
		c.mu.Unlock()
		if id != nil && method != "" && c.answer != nil {
			go func() {
				c.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, id, c.answer(method, rawjson.Get(m, "params"))))
			}()
		}
	}
}

// do makes an HTTP request as this host. headers are pairs that replace its own.
func (c *host) do(ctx context.Context, method, body string, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	own := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream", mcp.HeaderSession, c.session}
	c.mu.Unlock()
	if c.bearer != "" {
		own = append(own, "Authorization", "Bearer "+c.bearer)
	}
	if m := rawjson.Value(body); c.modern {
		name := text(m, "params", mcp.NameMember(text(m, "method")))
		own = append(own, mcp.HeaderVersion, mcp.Modern, mcp.HeaderMethod, text(m, "method"), mcp.HeaderName, mcp.EncodeHeader(name))
	}
	for pair := range slices.Chunk(append(own, headers...), 2) {
		if req.Header.Set(pair[0], pair[1]); pair[1] == "" {
			req.Header.Del(pair[0])
		}
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	if err == nil && resp.Header.Get(mcp.HeaderSession) != "" {
		c.mu.Lock()
		c.session = resp.Header.Get(mcp.HeaderSession)
		c.mu.Unlock()
	}
	return resp, err
}

// send writes one line or body as it stands. A failure shows as a reply that never comes.
func (c *host) send(line string) { c.sendUntil(c.t.Context(), line) }

func (c *host) sendUntil(ctx context.Context, line string) {
	if c.url == "" {
		_, _ = io.WriteString(c.stdin, line+"\n")
	} else if resp, err := c.do(ctx, http.MethodPost, line); err == nil { //nolint:bodyclose // readAll closes it
		go c.readAll(resp.Body)
	}
}

// pending is a request that has been sent.
type pending struct {
	host   *host
	id     string
	reply  chan rawjson.Value
	hangUp context.CancelFunc
}

// begin sends a request without waiting for its response.
func (c *host) begin(method, params string) *pending {
	ctx, hangUp := context.WithCancel(c.t.Context())
	c.mu.Lock()
	c.lastID++
	p := &pending{c, fmt.Sprint(c.lastID), make(chan rawjson.Value, 1), hangUp}
	c.waiting[p.id] = p.reply
	c.mu.Unlock()
	if line := c.line(p.id, method, params); c.url == "" {
		c.send(line)
	} else {
		go c.sendUntil(ctx, line)
	}
	return p
}

func (c *host) line(id, method, params string) string {
	if c.modern {
		stamped := rawjson.Set(rawjson.Value(params), rawjson.Quote(mcp.Modern), "_meta", mcp.MetaVersion)
		params = string(rawjson.Set(stamped, rawjson.Value(c.capabilities), "_meta", mcp.MetaCapabilities))
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

// response waits for the whole response.
func (p *pending) response() rawjson.Value {
	p.host.t.Helper()
	select {
	case m := <-p.reply:
		return m
	case <-time.After(time.Minute):
		p.host.t.Fatalf("no response to request %s", p.id)
		return nil
	}
}

// result waits for the response, which must not be an error.
func (p *pending) result() rawjson.Value {
	p.host.t.Helper()
	m := p.response()
	if rawjson.Get(m, "result") == nil {
		p.host.t.Fatalf("request %s failed: %s", p.id, m)
	}
	return rawjson.Get(m, "result")
}

// cancel cancels the request in the way of the host's era and transport.
func (p *pending) cancel() {
	if p.host.modern && p.host.url != "" {
		p.hangUp()
	} else {
		p.host.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + p.id + `}}`)
	}
}

// result makes a request, and answers input_required as often as it comes.
func (c *host) result(method, params string) rawjson.Value {
	c.t.Helper()
	for {
		result := c.begin(method, params).result()
		if mcp.ResultType(result) != "input_required" || c.answer == nil {
			return result
		}
		next := rawjson.Set(rawjson.Delete(rawjson.Value(params), "inputResponses"), rawjson.Get(result, "requestState"), "requestState")
		for key, request := range rawjson.Members(rawjson.Get(result, "inputRequests")) {
			next = rawjson.Set(next, rawjson.Value(c.answer(text(request, "method"), rawjson.Get(request, "params"))), "inputResponses", string(key))
		}
		params = string(next)
	}
}

// refusal makes a request that must fail, and returns its error object.
func (c *host) refusal(method, params string) rawjson.Value {
	c.t.Helper()
	m := c.begin(method, params).response()
	if rawjson.Get(m, "error") == nil {
		c.t.Fatalf("%s did not fail: %s", method, m)
	}
	return rawjson.Get(m, "error")
}

func callParams(tool, args string) string {
	return fmt.Sprintf(`{"name":%s,"arguments":%s}`, rawjson.Quote(tool), args)
}

// call returns a tool's result, which may be a refusal.
func (c *host) call(tool, args string) rawjson.Value {
	c.t.Helper()
	return c.result("tools/call", callParams(tool, args))
}

// ok returns the text of a tool's result, which must not be an error.
func (c *host) ok(tool, args string) string {
	c.t.Helper()
	result := c.call(tool, args)
	if mcp.Failed(result) {
		c.t.Fatalf("%s failed: %.2000s", tool, result)
	}
	return mcp.ResultText(result)
}

// tools returns the listed definitions by name.
func (c *host) tools() map[string]rawjson.Value {
	c.t.Helper()
	tools := map[string]rawjson.Value{}
	for tool := range rawjson.Elements(rawjson.Get(c.result("tools/list", "{}"), "tools")) {
		tools[text(tool, "name")] = tool
	}
	return tools
}

// hear waits for a message, other than a response to begin, that has all the parts, and takes it.
func (c *host) hear(parts ...string) {
	c.t.Helper()
	sluicetest.Eventually(c.t, fmt.Sprint("a message with ", parts), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := slices.IndexFunc(c.heard, func(m rawjson.Value) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(m), part) })
		})
		if i >= 0 {
			c.heard = slices.Delete(c.heard, i, i+1)
		}
		return i >= 0
	})
}

// unheard returns all that has come and was not taken by hear.
func (c *host) unheard() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprintf("%s", c.heard)
}

// decision returns a member of a refusal's sluice/decision, or "" for any other result.
func decision(result rawjson.Value, member string) string {
	return text(result, "_meta", "sluice/decision", member)
}
