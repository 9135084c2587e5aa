package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/web"
)

// consoleUser sends what the console's script would.
type consoleUser struct {
	t               *testing.T
	client          *http.Client
	base, link, key string
}

func (h *home) consoleUser(endpoint string, flags ...string) *consoleUser {
	h.t.Helper()
	u := &consoleUser{t: h.t, client: web.Client(time.Minute)}
	u.client.Jar, _ = cookiejar.New(nil)
	u.link = strings.TrimSpace(h.run(append([]string{"console", "--url", endpoint}, flags...)...))
	u.base, _, _ = strings.Cut(u.link, "/enter")
	response, err := u.client.Get(u.link)
	must(h.t, err)
	must(h.t, response.Body.Close())
	given, err := url.ParseQuery(strings.TrimPrefix(response.Header.Get("Location"), "/#"))
	must(h.t, err)
	u.key = given.Get("key")
	return u
}

// ask gets a path, or posts a form to it, and wants a status.
func (u *consoleUser) ask(status int, path, form string, headers ...string) string {
	u.t.Helper()
	request, err := http.NewRequest(map[bool]string{true: "GET", false: "POST"}[form == ""], u.base+path, strings.NewReader(form))
	must(u.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Sluice-Key", u.key)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := u.client.Do(request)
	must(u.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(u.t, err)
	if response.StatusCode != status {
		u.t.Fatalf("%s %s answers %s, not %d:\n%s", path, form, response.Status, status, body)
	}
	if status == http.StatusOK {
		contains(u.t, response.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	}
	return string(body)
}

func (u *consoleUser) page(path string) string { u.t.Helper(); return u.ask(http.StatusOK, path, "") }

// holdCall leaves a call waiting, and returns the request's id.
func (h *home) holdCall(caller, owner, tool, args string) string {
	h.t.Helper()
	return decision(rawjson.Value(h.try("", "call", "--json", "--no-wait", "--as", caller, "--owner", owner, tool, args).stdout), "operation_id")
}

func TestConsoleEntry(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock}, absent: {command: no-such-program}}")
	id, bearer := h.holdCall("agent", "", "m/write", `{"text": "held-text"}`), "Bearer "+h.token("agent")
	endpoint, _ := h.serve()
	admin := h.consoleUser(endpoint)
	contains(t, admin.link, "http://localhost:")
	contains(t, admin.page("/"), "held-text")
	approve := "answer=once&id=" + id

	// Neither an agent's token nor one half of a session opens anything.
	agent, keyOnly := &consoleUser{t: t, client: web.Client(time.Minute), base: admin.base}, *admin
	keyOnly.client = agent.client
	for path := range strings.FieldsSeq("/ /badge /activity /activity/1 /tools /servers /servers/detail?source=m /vault /chats /approvers") {
		agent.ask(http.StatusUnauthorized, path, "", "Authorization", bearer)
		keyOnly.ask(http.StatusUnauthorized, path, "")
		admin.ask(http.StatusUnauthorized, path, "", "Sluice-Key", "guess")
		lacks(t, admin.ask(http.StatusOK, path, "", "Sluice-Key", ""), "<header", "held-text")
		admin.page(path)
	}
	for path := range strings.FieldsSeq("/requests /tools/accept /servers/check /chats /approvers/add /approvers/remove /approvers/revoke /leave") {
		agent.ask(http.StatusUnauthorized, path, approve, "Authorization", bearer)
		admin.ask(http.StatusUnauthorized, path, approve, "Sluice-Key", "")
	}
	admin.ask(http.StatusForbidden, "/requests", approve, "Origin", "http://localhost:1")
	contains(t, agent.ask(http.StatusUnauthorized, strings.TrimPrefix(admin.link, admin.base), ""), "already used")
	agent.ask(http.StatusNotFound, "/assets/..%2ftemplates/layout.html", "")

	admin.ask(http.StatusUnprocessableEntity, "/requests", "id="+id)
	admin.ask(http.StatusUnprocessableEntity, "/activity?before=x", "")
	admin.ask(http.StatusNotFound, "/activity/99999", "")
	contains(t, admin.ask(http.StatusUnprocessableEntity, "/tools/accept", "source=m&hash=other"), "nothing was accepted")
	equal(t, "the request", text(h.rows("approvals", "list")[0], "status"), "pending")
	contains(t, admin.ask(http.StatusOK, "/requests", approve), "Approved")
	contains(t, admin.ask(http.StatusUnprocessableEntity, "/requests", approve), "already approved")

	contains(t, admin.ask(http.StatusOK, "/servers/check", "source=m"), "The server answers")
	admin.ask(http.StatusUnprocessableEntity, "/servers/check", "source=absent")
	sluicetest.Eventually(t, "the fault", func() bool { return strings.Contains(admin.page("/servers"), `"failing"`) })
	contains(t, admin.page("/servers/detail?source=absent"), "no-such-program")
	h.run("attest", "m/echo")
	contains(t, admin.page("/servers/detail?source=m"), `data-state="verified"`)

	equal(t, "a link for someone else, with no role", h.try("", "console", "--url", endpoint, "--as", "x").status, 2)
	equal(t, "a link over plain http", h.try("", "console", "--url", "http://sluice.example").status, 2)
}

func TestConsoleKeepsPeopleApart(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
servers: {m: {command: mock}}
policy:
  rules:
    - {name: reads, effect: allow, tools: [m/echo]}
    - {name: reviewed, effect: ask, tools: [m/big], approvers: [blue]}`)
	h.token("red-agent", "--owner", "red")
	redID, blueID := h.holdCall("red-agent", "red", "m/write", `{"text": "red-held"}`), h.holdCall("blue-agent", "blue", "m/write", `{"text": "blue-held"}`)
	sentID := h.holdCall("red-agent", "red", "m/big", `{"text": "red-sent"}`)
	h.run("call", "--as", "red-agent", "--owner", "red", "m/echo", `{"text": "red-ran"}`)
	entry := fmt.Sprint("/activity/", rawjson.Get(h.rows("ledger", "list", "--tool", "m/echo", "--kind", "call")[0], "seq"))
	equal(t, "secret set", h.try("the-secret-value", "secret", "set", "work/red_key").status, 0)
	h.run("secret", "share", "work/red_key", "red")
	chat := strings.TrimSpace(h.run("chat", "create", "red"))
	h.run("chat", "send", chat, "red-message")

	endpoint, _ := h.serve()
	admin, red := h.consoleUser(endpoint), h.consoleUser(endpoint, "--as", "red", "--role", "viewer")
	blue := h.consoleUser(endpoint, "--as", "user:blue", "--role", "approver")

	// Approvals: one's own, and those that a rule sends.
	contains(t, admin.page("/"), redID, blueID, sentID)
	contains(t, red.page("/"), "red-held", sentID)
	lacks(t, red.page("/"), blueID, "/requests")
	contains(t, blue.page("/"), "blue-held", sentID)
	lacks(t, blue.page("/"), redID)
	equal(t, "someone else's request", blue.ask(http.StatusNotFound, "/?id="+redID, ""), blue.ask(http.StatusNotFound, "/?id=none", ""))
	blue.ask(http.StatusNotFound, "/requests", "answer=deny&id="+redID)
	red.ask(http.StatusForbidden, "/requests", "answer=once&id="+redID)
	contains(t, blue.ask(http.StatusUnprocessableEntity, "/requests", "answer=once&id="+sentID), "needs a signature")
	admin.ask(http.StatusOK, "/requests", "answer=always&id="+redID)
	standing := h.rows("approvals", "standing")[0]
	revoke := "id=" + text(standing, "id") + "&definition=" + text(standing, "definition")
	lacks(t, blue.page("/approvers"), "red-agent")
	blue.ask(http.StatusNotFound, "/approvers/revoke", revoke)
	admin.ask(http.StatusOK, "/approvers/revoke", revoke)
	blue.ask(http.StatusOK, "/requests", "answer=once&id="+blueID)

	// The ledger, and what is counted from it.
	sluicetest.Eventually(t, "the chart", func() bool { return strings.Contains(red.page("/activity"), "<dt>Ran</dt><dd>1<") })
	contains(t, red.page(entry), "red-ran")
	contains(t, red.page("/activity"), `"`+entry+`"`)
	blue.ask(http.StatusNotFound, entry, "")
	contains(t, blue.page("/activity"), "blue-agent", "<dt>Ran</dt><dd>0<", "<dt>Held</dt><dd>1<")
	lacks(t, blue.page("/activity?show=all"), "red-agent", "m/echo")
	contains(t, blue.page("/activity?caller=red-agent"), "No entries", "<dt>Held</dt><dd>0<")

	// Vaults and chats.
	contains(t, red.page("/vault"), "red_key")
	lacks(t, red.page("/vault")+admin.page("/vault"), "the-secret-value")
	contains(t, blue.page("/vault"), "No vaults")
	contains(t, red.page("/chats"), "red-message")
	blue.ask(http.StatusNotFound, "/chats?id="+chat, "")
	blue.ask(http.StatusNotFound, "/chats", "text=hello&id="+chat)
	admin.ask(http.StatusOK, "/chats", "text=from-the-console&id="+chat)
	contains(t, h.run("chat", "read", chat), "from-the-console")

	blue.ask(http.StatusForbidden, "/servers/detail?source=m", "")
	for _, path := range []string{"/tools/accept", "/servers/check", "/approvers/remove"} {
		blue.ask(http.StatusForbidden, path, "source=m")
	}
}
