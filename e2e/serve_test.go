package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	neturl "net/url"
	"strings"
	"syscall"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// exchange makes one HTTP request as c, and returns its status and body.
func (c *host) exchange(method, body string, headers ...string) (int, string) {
	c.t.Helper()
	resp, err := c.do(c.t.Context(), method, body, headers...)
	must(c.t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	must(c.t, err)
	return resp.StatusCode, string(reply)
}

// expect posts a request, which must get a status and a body with all the parts.
func (c *host) expect(status int, body string, parts []string, headers ...string) {
	c.t.Helper()
	got, reply := c.exchange(http.MethodPost, body, headers...)
	if contains(c.t, reply, parts...); got != status {
		c.t.Fatalf("HTTP %d, want %d: %s", got, status, reply)
	}
}

const (
	ping       = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`
)

func TestServeKnowsWhoIsCalling(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.configure("servers: {open: {command: mock}, shut: {url: '" + h.mockHTTP("-record", "seen") + "'}}\nhttp: {anonymous: [open]}")
	url, _ := h.serve()
	at := func(path, token string) *host { return &host{t: t, url: url + path, bearer: token} }
	at("", "").expect(401, ping, []string{"token create"})
	at("/shut", "").expect(401, ping, nil)
	at("/nowhere", "").expect(401, ping, nil)
	at("/open", "sluice_wrong").expect(401, ping, nil)
	new(host).http(t, url+"/open", "").ok("echo", "{}")

	token, narrow := h.token("editor"), h.token("narrow", "--sources", "open")
	c := new(host).http(t, url, token)
	c.ok("shut__echo", "{}")
	lacks(t, h.read("seen"), token, "Authorization")
	lacks(t, h.run("token", "list", "--json")+h.run("ledger", "list", "--json"), token)
	at("/nowhere", token).expect(404, ping, nil)
	at("", h.token("brief", "--expires", "1ms")).expect(401, ping, []string{"expired"})

	at("/shut", narrow).expect(403, ping, nil)
	limited := new(host).http(t, url, narrow)
	lacks(t, limited.result("tools/list", "{}"), "shut__")
	contains(t, limited.refusal("tools/call", callParams("shut__echo", "{}")), "unknown tool")
	contains(t, limited.refusal("resources/read", `{"uri":"sluice://shut/mock://note"}`), "unknown source")
	// A session id is no credential.
	at("", narrow).expect(404, ping, nil, mcp.HeaderSession, c.session)
	at("", "").expect(401, ping, nil, mcp.HeaderSession, c.session)

	// The very next call fails, with no wait for a poll.
	h.run("token", "revoke", "editor")
	_, reply := c.exchange(http.MethodPost, c.line("9", "tools/call", callParams("shut__echo", "{}")))
	contains(t, reply, "revoked")
	equal(t, "calls sent", len(h.received("seen", "tools/call")), 1)
}

func TestATokensNameBelongsToOnePerson(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.token("agent", "--owner", "ada")
	h.run("token", "revoke", "agent")
	for _, flags := range [][]string{{"--owner", "bo"}, {"--owner", "ada", "--tenant", "other"}, {}} {
		contains(t, h.fail(append([]string{"token", "create", "agent"}, flags...)...), `the owner "ada"`, "choose another name")
	}
	h.token("agent", "--owner", "ada", "--runtime", "editor")
	equal(t, "the number of tokens", len(h.rows("token", "list")), 2)
}

func TestServeChecksHostAndOrigin(t *testing.T) {
	t.Parallel()
	h := newHome(t, "http: {hosts: [gate.example], origins: ['https://app.example']}")
	url, _ := h.serve()
	c := &host{t: t, url: url, bearer: h.token("a")}
	for _, r := range []struct {
		header, value string
		status        int
	}{
		{"Host", "gate.example", 200}, {"Host", "localhost:1", 200}, {"Origin", "https://app.example", 200},
		{"Host", "evil.example", 403}, {"Host", "gate.example.evil.example", 403}, {"Host", "127.0.0.1.evil.example", 403},
		{"Origin", "https://app.example.evil.example", 403}, {"Origin", "http://localhost:1", 403}, {"Origin", "null", 403},
		{"Content-Type", "text/plain", 415}, {mcp.HeaderVersion, "1999-01-01", 400},
	} {
		c.expect(r.status, ping, nil, r.header, r.value)
	}
	status, _ := (&host{t: t, url: strings.TrimSuffix(url, "mcp") + "healthz"}).exchange(http.MethodGet, "")
	equal(t, "/healthz", status, 200)
}

func TestCallersGetTheirOwnServer(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.configure("servers:\n  own: {command: mock, args: [-era, modern]}\n  shared: {command: mock, shared: true, args: [-record, seen]}\n" +
		"  session: {url: '" + h.mockHTTP() + "'}\n  once: {shared: true, url: '" + h.mockHTTP("-quirks", "one-handshake") + "'}")
	url, _ := h.serve()
	answering := func(name string) *host {
		return &host{capabilities: `{"elicitation":{}}`, answer: func(string, rawjson.Value) string { return `{"by":"` + name + `"}` }}
	}
	one, again, two := answering("one").http(t, url, h.token("one")), answering("one").http(t, url, h.token("one")), answering("two").http(t, url, h.token("two"))
	for source, shared := range map[string]bool{"own": false, "session": false, "shared": true, "once": true} {
		tool := source + "__whoami"
		equal(t, tool+" in a second session", again.ok(tool, "{}"), one.ok(tool, "{}"))
		equal(t, tool+" is shared", two.ok(tool, "{}") == one.ok(tool, "{}"), shared)
	}

	// A shared process does not say which call a question is for, and Sluice never guesses.
	ask := `{"method":"elicitation/create","params":` + form + `}`
	contains(t, two.ok("shared__ask", ask), `"by":"two"`)
	calls := len(h.received("seen", "tools/call"))
	one.begin("tools/call", callParams("shared__wait", `{"file":"go"}`))
	sluicetest.Eventually(t, "the other call", func() bool { return len(h.received("seen", "tools/call")) > calls })
	contains(t, two.ok("shared__ask", ask), "cannot tell whom")
	h.write("go", "")

	id := text(one.result("tools/call", `{"name":"session__task","task":{}}`), "task", "taskId")
	contains(t, two.refusal("tasks/result", `{"taskId":"`+id+`"}`), "unknown task")
}

func TestRootsTieAServerToOneSession(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock, args: [-record, seen]}}")
	url, _ := h.serve()
	token, seen := h.token("a"), map[string]bool{}
	for _, root := range []string{"file:///one", "file:///two"} {
		c := (&host{capabilities: `{"roots":{}}`, answer: func(string, rawjson.Value) string { return `{"roots":[{"uri":"` + root + `"}]}` }}).http(t, url+"/m", token)
		contains(t, c.ok("ask", `{"method":"roots/list","params":{}}`), root)
		seen[c.ok("whoami", "{}")] = true
		c.send(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
	}
	equal(t, "processes", len(seen), 2)
	sluicetest.Eventually(t, "both changes", func() bool { return len(h.received("seen", "notifications/roots/list_changed")) == 2 })
}

func TestEqualIDsAndTokensStayApart(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock, shared: true, args: [-record, seen]}}")
	url, _ := h.serve()
	one, two := new(host).http(t, url+"/m", h.token("one")), new(host).http(t, url+"/m", h.token("two"))
	var replies []chan string
	for i, c := range []*host{one, two, one} {
		reply := make(chan string, 1)
		replies = append(replies, reply)
		go func() {
			params := fmt.Sprintf(`{"name":"progress","arguments":{"steps":1,"file":"call%d-","text":"for call%[1]d"},"_meta":{"progressToken":7}}`, i)
			resp, err := c.do(t.Context(), http.MethodPost, c.line("1", "tools/call", params))
			if err != nil {
				reply <- err.Error()
				return
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			reply <- string(body)
		}()
	}
	sluicetest.Eventually(t, "all three calls", func() bool { return len(h.received("seen", "tools/call")) == 3 })
	for i := 2; i >= 0; i-- {
		h.write(fmt.Sprintf("call%d-1", i), "")
		body := <-replies[i]
		contains(t, body, `"progressToken":7`, fmt.Sprintf(`"message":"for call%d"`, i), `"id":1,"result"`)
		lacks(t, body, fmt.Sprint("call", (i+1)%3), fmt.Sprint("call", (i+2)%3))
	}
}

func TestSlowReaderStallsNobody(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock, shared: true, args: [-record, seen]}}")
	url, p := h.serve()
	u, err := neturl.Parse(url)
	must(t, err)
	conn, err := net.Dial("tcp", u.Host)
	must(t, err)
	defer conn.Close()
	// Far more progress than the socket holds, none of it read.
	body := new(host).line("1", "tools/call", `{"name":"progress","arguments":{"steps":600,"text":"`+strings.Repeat("p", 32<<10)+`"},"_meta":{"progressToken":1}}`)
	fmt.Fprintf(conn, "POST /mcp/m HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nAccept: text/event-stream\r\nContent-Length: %d\r\n\r\n%s",
		u.Host, h.token("slow"), len(body), body)
	c := new(host).http(t, url+"/m", h.token("quick"))
	sluicetest.Eventually(t, "the slow reader's call to end", func() bool {
		c.ok("echo", "{}")
		return strings.Contains(h.run("ledger", "list", "--caller", "slow"), " ok ")
	})
	all, err := io.ReadAll(conn)
	must(t, err)
	if contains(t, all, `"id":1,"result"`); strings.Count(string(all), "notifications/progress") == 600 {
		t.Error("all the progress was kept for a host that was not reading")
	}
	p.stop()
}

func TestShutdownDrains(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock, args: [-record, seen]}}")
	url, p := h.serve()
	c := new(host).http(t, url, h.token("a"))
	call := c.begin("tools/call", callParams("m__wait", `{"file":"go"}`))
	sluicetest.Eventually(t, "the call", func() bool { return len(h.received("seen", "tools/call")) == 1 })
	must(t, p.Process.Signal(syscall.SIGTERM))
	sluicetest.Eventually(t, "the listener to close", func() bool {
		conn, err := net.Dial("tcp", strings.Split(url, "/")[2])
		return err != nil || conn.Close() != nil
	})
	h.write("go", "")
	equal(t, "the call's status", decision(call.result(), "status"), "")
	<-p.exited
	equal(t, "the exit status", p.ProcessState.ExitCode(), 0)
	contains(t, h.run("ledger", "list"), " ok ")
}

// One Sluice serves TLS, and another reaches it as a server.
func TestTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	far, near := newHome(t, ""), newHome(t, "")
	cert := far.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	far.configure(fmt.Sprintf("servers: {m: {command: mock}}\nhttp: {tls: {cert: %q, key: %q}}", cert, far.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))))
	url, _ := far.serve()
	contains(t, url, "https://")
	near.configure("servers: {far: {url: '" + url + "/m', headers: {Authorization: Bearer " + far.token("near") + "}}}")
	contains(t, near.fail("call", "far/echo"), "certificate")
	near.env = append(near.env, "SSL_CERT_FILE="+cert)
	contains(t, near.run("call", "far/progress", `{"steps":2}`), `"steps":2`)
}
