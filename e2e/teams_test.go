package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// balancer sends requests to replicas in turn. It keeps no affinity, and never tries again.
type balancer struct {
	url string

	mu       sync.Mutex
	replicas []*url.URL
	turn     int
}

func newBalancer(t *testing.T) *balancer {
	b := &balancer{}
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.turn++
		r.SetURL(b.replicas[b.turn%len(b.replicas)])
		r.Out.Host = r.In.Host
	}})
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

// add takes what home.serve returns.
func (b *balancer) add(endpoint string, p *process) (base string, _ *process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	base = strings.TrimSuffix(endpoint, "/mcp")
	b.replicas = append(b.replicas, &url.URL{Scheme: "http", Host: strings.TrimPrefix(base, "http://")})
	return base, p
}

func (b *balancer) remove(base string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replicas = slices.DeleteFunc(b.replicas, func(u *url.URL) bool { return u.String() == base })
}

func probe(t *testing.T, address string) int {
	return webRequest(t, http.DefaultClient, "GET", address, "").status
}

func TestRollingRestartDropsNoCall(t *testing.T) {
	t.Parallel()
	b, h := newBalancer(t), newHome(t, "")
	h.configure(fmt.Sprintf("servers: {m: {url: %q}}\nhttp: {linger: 2s}", h.mockHTTP("-era", "modern", "-record", "seen")))
	token := h.token("agent")
	base, old := b.add(h.serve())
	equal(t, "readiness", probe(t, base+"/readyz"), 200)
	agent := (&host{modern: true}).http(t, b.url+"/mcp/m", token)
	slow := agent.begin("tools/call", callParams("wait", `{"file":"go"}`))
	sluicetest.Eventually(t, "the slow call", func() bool { return strings.Contains(h.read("seen"), `"go"`) })
	b.add(h.serve())

	var workers sync.WaitGroup
	var done atomic.Bool
	var served atomic.Int64
	for range 3 {
		workers.Go(func() {
			for !done.Load() {
				resp, err := agent.do(t.Context(), "POST", agent.line("1", "tools/call", callParams("echo", `{}`)))
				if err != nil {
					t.Error(err)
					return
				}
				body, _ := io.ReadAll(resp.Body)
				if resp.Body.Close(); !strings.Contains(string(body), "structuredContent") {
					t.Errorf("a call got %d %s", resp.StatusCode, body)
					return
				}
				served.Add(1)
				time.Sleep(time.Millisecond)
			}
		})
	}
	defer func() { done.Store(true); workers.Wait() }()
	more := func() {
		before := served.Load()
		sluicetest.Eventually(t, "more calls", func() bool { return t.Failed() || served.Load() > before+6 })
	}
	more()
	must(t, old.Process.Signal(syscall.SIGTERM))
	sluicetest.Eventually(t, "readiness to fail", func() bool { return probe(t, base+"/readyz") == 503 })
	equal(t, "liveness", probe(t, base+"/healthz"), 200)
	more() // before the balancer has noticed
	b.remove(base)
	sluicetest.Eventually(t, "the listener to close", func() bool {
		resp, err := http.Get(base + "/healthz")
		if err == nil {
			resp.Body.Close()
		}
		return err != nil
	})
	h.write("go", "")
	lacks(t, slow.result(), "isError")
	<-old.exited
	equal(t, "the exit status", old.ProcessState.ExitCode(), 0)
	more()
}

func TestReplicasShareStateAndReadiness(t *testing.T) {
	t.Parallel()
	db := sluicetest.OwnPostgres(t)
	store, err := db.NewURL()
	must(t, err)
	b, h := newBalancer(t), newHome(t, "")
	h.env = append(h.env, "SLUICE_PASSPHRASE=shared by the replicas")
	h.configure(fmt.Sprintf(`
store: %q
servers:
  new: {url: %q, tool_labels: {log: [private, untrusted], stderr: [outbound]}}
  old: {url: %q}
approvals: {wait: 0s}
http: {linger: 0s}
policy:
  default: allow
  rules: [{name: thrice, effect: allow, tools: [new/big], rate: 3/h}]
`, store, h.mockHTTP("-era", "modern"), h.mockHTTP("-record", "seen")))
	token := h.token("agent")
	one, _ := b.add(h.serve())
	two, _ := b.add(h.serve())

	// A modern host of a stateless server needs no affinity, even between the rounds of one call.
	const question = `{"method":"elicitation/create","params":{"message":"Well?","requestedSchema":{"type":"object","properties":{}}}}`
	accept := func(string, rawjson.Value) string { return `{"action":"accept","content":{}}` }
	agent := (&host{modern: true, capabilities: `{"elicitation":{}}`, answer: accept}).http(t, b.url+"/mcp/new", token)
	contains(t, agent.ok("ask", question), "accept")
	plain := (&host{modern: true}).http(t, b.url+"/mcp/new", token)
	for range 3 {
		plain.ok("big", `{"bytes":1}`)
	}
	equal(t, "the rule that stops the fourth", decision(plain.call("big", `{"bytes":1}`), "rule"), "thrice")
	plain.ok("log", `{}`)
	equal(t, "the rule on the other replica", decision(plain.call("stderr", `{}`), "rule"), "data-flow")

	// A call that is parked at a legacy server is not run again elsewhere, and the host is told what to do.
	parked := (&host{modern: true, capabilities: `{"elicitation":{}}`}).http(t, one+"/mcp/old", token)
	round := parked.call("ask", question)
	equal(t, "the first round", mcp.ResultType(round), "input_required")
	parked.url = two + "/mcp/old"
	retry := rawjson.Set(rawjson.Value(callParams("ask", question)), rawjson.Get(round, "requestState"), "requestState")
	contains(t, parked.refusal("tools/call", string(retry)), "make the call again without it")
	equal(t, "the runs of the parked call", len(h.received("seen", "tools/call")), 1)
	parked.answer = accept
	contains(t, parked.ok("ask", question), "accept")

	// A legacy session on another replica gets the 404 that tells a client to initialize again.
	legacy := new(host).http(t, one+"/mcp/old", token)
	stray := &host{t: t, url: two + "/mcp/old", bearer: token, session: legacy.session, waiting: map[string]chan rawjson.Value{}}
	resp, err := stray.do(t.Context(), "POST", stray.line("1", "tools/call", callParams("echo", `{"stray":true}`)))
	must(t, err)
	resp.Body.Close()
	equal(t, "the status of a stray request", resp.StatusCode, 404)
	lacks(t, h.read("seen"), "stray")
	stray.greet().ok("echo", `{}`)

	equal(t, "readiness", probe(t, one+"/readyz"), 200)
	must(t, db.Crash())
	equal(t, "readiness without the store", probe(t, one+"/readyz"), 503)
	equal(t, "liveness without the store", probe(t, one+"/healthz"), 200)
	must(t, db.Start())
	sluicetest.Eventually(t, "readiness to return", func() bool { return probe(t, one+"/readyz") == 200 })
}

func TestForwardingCountsOnlyFromNamedProxies(t *testing.T) {
	t.Parallel()
	const rules = `servers: {m: {command: mock}}
policy: {default: deny, rules: [{name: office, effect: allow, when: 'inNetwork(caller.address, "192.0.2.0/24")'}]}
`
	h := newHome(t, rules)
	token := h.token("agent")
	endpoint, p := h.serve()
	allowed := func(forwarded ...string) bool {
		headers := []string{"Content-Type", "application/json", "Authorization", "Bearer " + token}
		for _, value := range forwarded {
			headers = append(headers, "X-Forwarded-For", value)
		}
		return strings.Contains(webRequest(t, http.DefaultClient, "POST", endpoint+"/m", new(host).line("1", "tools/call", callParams("echo", `{}`)), headers...).body, "structuredContent")
	}
	equal(t, "whether a stranger's header counts", allowed("192.0.2.7"), false)
	h.configure(rules + "http: {proxies: [127.0.0.1, 10.0.0.0/8]}")
	p.await(t, "reloaded")
	for forwarded, want := range map[string]bool{
		"192.0.2.7": true, "192.0.2.7:4711, 10.1.1.1": true, "::ffff:192.0.2.7": true, "198.51.100.1\n192.0.2.7": true,
		"192.0.2.7, 198.51.100.1": false, "192.0.2.7\n198.51.100.1": false, "192.0.2.7, unknown": false, "": false,
	} {
		equal(t, fmt.Sprintf("whether %q is in the office", forwarded), allowed(strings.Split(forwarded, "\n")...), want)
	}
}
