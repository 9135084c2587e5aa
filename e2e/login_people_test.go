package e2e

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/web"
)

// browserOf returns a browser with a person's console session, which follows no redirect, and the session's key.
func (h *home) browserOf(person, site string) (browser *http.Client, key []string) {
	browser = web.Client(0)
	jar, err := cookiejar.New(nil)
	must(h.t, err)
	browser.Jar = jar
	link := strings.TrimSpace(h.run("console", "--url", site, "--as", person, "--role", "viewer"))
	_, fragment, _ := strings.Cut(visit(h.t, browser, link, nil).next, "#")
	given, err := url.ParseQuery(fragment)
	must(h.t, err)
	return browser, given["key"]
}

const opensPages = `{"elicitation":{"url":{}}}`

func TestLoginOfEachPerson(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	g := newGuarded(h, "-record", "got")
	h.configure("servers: {notes: {url: '" + g.url + "', auth: {per_user: true}}}\nhttp: {anonymous: [notes]}")
	address, _ := h.serve()
	site, whoami := strings.TrimSuffix(address, "/mcp"), `{"who": "ACCOUNT"}`
	adasToken, bosToken := h.token("adas-agent", "--owner", "ada"), h.token("bos-agent", "--owner", "bo")
	ada, bo := new(host).http(t, address, adasToken), (&host{capabilities: opensPages}).http(t, address, bosToken)

	equal(t, "the number of tools", len(ada.tools()), 0)
	contains(t, mcp.ResultText(ada.call("notes__echo", whoami)), "/connect?", "sluice login notes --user ada`")
	h.signIn(asAccount(t, "ada-at-notes"), "notes", "--user", "ada")
	ada.hear("notifications/tools/list_changed")
	contains(t, ada.ok("notes__echo", whoami), "ada-at-notes")
	stranger := &host{t: t, url: address + "/notes", modern: true, capabilities: "{}", waiting: map[string]chan rawjson.Value{}}
	contains(t, mcp.ResultText(stranger.call("echo", whoami)), "anonymous caller")

	refusal := bo.refusal("tools/call", callParams("notes__echo", whoami))
	equal(t, "the error code", string(rawjson.Get(refusal, "code")), "-32042")
	var page string
	for elicitation := range rawjson.Elements(rawjson.Get(refusal, "data", "elicitations")) {
		contains(t, elicitation, "elicitationId", "notes")
		page = text(elicitation, "url")
	}
	adas, _ := h.browserOf("ada", site)
	bos, key := h.browserOf("bo", site)
	equal(t, "the status for a stranger", visit(t, http.DefaultClient, page, nil).status, http.StatusUnauthorized)
	equal(t, "the status for an agent", visit(t, http.DefaultClient, page, nil, "Authorization", "Bearer "+bosToken).status, http.StatusUnauthorized)
	equal(t, "the status for another person", visit(t, adas, page, nil).status, http.StatusForbidden)
	contains(t, visit(t, bos, page, nil).body, "needs sign-in")
	form := url.Values{"action": {"login"}, "source": {"notes"}}
	equal(t, "the status for another site's form", visit(t, bos, page, form).status, http.StatusUnauthorized)
	form["key"] = key
	back := visit(t, bos, visit(t, bos, page, form).next+"&account=bo-at-notes", nil).next
	equal(t, "the status of the return in another browser", visit(t, adas, back, nil).status, http.StatusBadRequest)
	equal(t, "the status of the return", visit(t, bos, back, nil).status, http.StatusSeeOther)

	contains(t, bo.ok("notes__echo", whoami), "bo-at-notes")
	contains(t, ada.ok("notes__echo", whoami), "ada-at-notes")
	lacks(t, h.read("got"), adasToken, bosToken)
	visit(t, bos, page, url.Values{"action": {"logout"}, "key": key, "source": {"notes"}})
	bo.refusal("tools/call", callParams("notes__echo", whoami))
	ada.ok("notes__echo", whoami)
}

func TestLoginWithEachPersonsKey(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {tool: {command: mock, env: {API_KEY: '${secret:@me/api}'}}}\nredaction: {exempt_results: [tool/env]}")
	address, _ := h.serve()
	site, args := strings.TrimSuffix(address, "/mcp"), `{"text": "API_KEY"}`
	ada := new(host).http(t, address, h.token("adas-agent", "--owner", "ada"))
	equal(t, "the number of tools", len(ada.tools()), 0)
	contains(t, mcp.ResultText(ada.call("tool__env", args)), "sluice login tool --user ada`")
	equal(t, "the exit status without a key", h.try("", "login", "tool", "--user", "ada").status, 1)
	equal(t, "the exit status", h.try("made-up-key-of-ada\r\n", "login", "tool", "--user", "ada").status, 0)
	ada.hear("notifications/tools/list_changed")

	// A modern host says yes as it opens the page, and its call then waits for the person.
	bo := (&host{modern: true, capabilities: opensPages}).http(t, address, h.token("bos-agent", "--owner", "bo"))
	asked := rawjson.Get(bo.call("tool__env", args), "inputRequests", "sluice/sign-in")
	answer := func(action string) string {
		return string(rawjson.Set(rawjson.Value(callParams("tool__env", args)), rawjson.Quote(action), "inputResponses", "sluice/sign-in", "action"))
	}
	equal(t, "the decision once declined", decision(bo.result("tools/call", answer("decline")), "status"), "denied")
	call := bo.begin("tools/call", answer("accept"))
	bos, key := h.browserOf("bo", site)
	visit(t, bos, text(asked, "params", "url"), url.Values{"key": key, "source": {"tool"}, "key:api": {"made-up-key-of-bo"}})
	equal(t, "the key in bo's process", mcp.ResultText(call.result()), "made-up-key-of-bo")
	equal(t, "the key in ada's process", ada.ok("tool__env", args), "made-up-key-of-ada")

	h.run("logout", "tool", "--user", "ada")
	sluicetest.Eventually(t, "the logout", func() bool { return mcp.Failed(ada.call("tool__env", args)) })
	bo.ok("tool__env", args)
}

func TestLoginPageInABrowser(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	g := newGuarded(h)
	h.configure("servers: {'<i>notes': {url: '" + g.url + "', auth: {per_user: true}}, search: {command: mock, env: {KEY: '${secret:@me/search}'}}}")
	address, _ := h.serve()
	tab := openConsoleTab(t, strings.TrimSpace(h.run("console", "--url", strings.TrimSuffix(address, "/mcp"), "--as", "ada", "--role", "viewer")))
	tab.click(`a[href="/connect"]`, "Connections")
	tab.await("h2", "<i>notes needs sign-in|search needs your key")
	tab.click("[value=login]", "Sign in")
	tab.await("h2", "<i>notes connected")
	h.run("call", "<i>notes/echo", "--owner", "ada")
	contains(t, h.fail("call", "<i>notes/echo"), "sluice login '<i>notes' --user local`")
}
