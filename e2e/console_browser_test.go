package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/webauthn"
	"github.com/chromedp/chromedp"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/browser"
)

// consoleTab is the console in Chromium, with a virtual authenticator.
type consoleTab struct {
	t   *testing.T
	ctx context.Context
}

// openConsoleTab opens a link. A script error or a breach of the content policy fails the test.
func openConsoleTab(t *testing.T, link string) *consoleTab {
	t.Helper()
	tab := &consoleTab{t, browser.Start(t)}
	listening, stop := context.WithCancel(tab.ctx)
	messages, ended := chromedp.Console(listening), make(chan struct{})
	go func() {
		defer close(ended)
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("the browser says: %s", m)
			}
		}
	}()
	t.Cleanup(func() { stop(); <-ended })
	_, err := chromedp.Call(tab.ctx, webauthn.Enable, webauthn.EnableParams{})
	must(t, err)
	_, err = chromedp.Call(tab.ctx, webauthn.AddVirtualAuthenticator, webauthn.AddVirtualAuthenticatorParams{Options: &webauthn.VirtualAuthenticatorOptions{
		Protocol: webauthn.AuthenticatorProtocolCtap2, Transport: webauthn.AuthenticatorTransportInternal,
		HasResidentKey: true, HasUserVerification: true, IsUserVerified: true, AutomaticPresenceSimulation: true,
	}})
	must(t, err)
	tab.do(chromedp.Navigate(link))
	return tab
}

func (tab *consoleTab) do(steps ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	must(tab.t, chromedp.Do(tab.ctx, steps...))
}

// texts returns the text of all that a selector matches, with | between.
func (tab *consoleTab) texts(selector string) string {
	script := fmt.Sprintf(`[...document.querySelectorAll(%s)].map(e => e.textContent).join("|")`, rawjson.Quote(selector))
	text, _ := chromedp.Run(tab.ctx, chromedp.Evaluate[string](script)) // it fails while a page loads
	return text
}

func (tab *consoleTab) await(selector, part string) {
	tab.t.Helper()
	defer func() {
		if tab.t.Failed() {
			tab.t.Log(strings.Join(strings.Fields(tab.texts("body")), " "))
		}
	}()
	sluicetest.Eventually(tab.t, part+" in "+selector, func() bool { return strings.Contains(tab.texts(selector), part) })
}

// click waits until the control has settled.
func (tab *consoleTab) click(selector, label string) {
	tab.t.Helper()
	tab.await(selector+":not(:disabled)", label)
	tab.do(chromedp.Click(chromedp.CSS(selector)))
}

func (tab *consoleTab) press(key, label string) {
	tab.t.Helper()
	tab.await(`[data-key="`+key+`"]:not(:disabled)`, label)
	tab.do(chromedp.KeyEvent(key))
}

// consoleLink starts `sluice console`, and returns the link that it prints.
func (h *home) consoleLink(flags ...string) string {
	var out lockedBuffer
	cmd := h.command(append([]string{"console"}, flags...)...)
	cmd.Stdout = &out
	start(h.t, cmd)
	sluicetest.Eventually(h.t, "the console's link", func() bool { return strings.HasSuffix(out.String(), "\n") })
	return strings.TrimSpace(out.String())
}

const consoleTools = `[{"name": "write", "description": %q, "inputSchema": {"type": "object"}}]`

func TestConsoleInChromium(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	tools := h.write("tools.json", fmt.Sprintf(consoleTools, "Write a file in the project"))
	h.configure("servers: {m: {command: mock, args: [-tools, " + tools + "]}}")
	tab := openConsoleTab(t, h.consoleLink())
	tab.await("h1", "Nothing is waiting")
	agent := h.connect("mcp", "m")

	// A call appears by itself, as a diff, with its markup as text. One key approves it.
	call := agent.begin("tools/call", callParams("write", `{"oldText": "retries = 3\n", "newText": "retries = 5 <img src=x>\u202e\n"}`))
	tab.await(".added", `<img src=x>\u202e`)
	equal(t, "the words that go", tab.texts(".removed mark"), "3")
	tab.press("a", "Approve once")
	contains(t, call.result(), "retries = 5")

	// Enter in the reason answers nothing, and the model is told the reason for a no.
	call = agent.begin("tools/call", callParams("write", `{"text": "second"}`))
	tab.await("#request", "second")
	tab.await("[value=deny]:enabled", "Deny")
	tab.do(chromedp.KeyEvent("r"), chromedp.KeyEvent("make a draft\r\x1b"), chromedp.KeyEvent("d"))
	contains(t, call.result(), "denied", "make a draft")

	// Once a passkey is enrolled, it signs, and the terminal's plain word no longer counts.
	tab.press("7", "Approvers")
	tab.await("form[data-passkey]", "Add a passkey")
	tab.do(chromedp.Evaluate[chromedp.Void](`document.querySelector("[name=name]").value = "on-call"`))
	tab.click("form[data-passkey] button", "Add a passkey")
	tab.await(".toast", "Enrolled a passkey for on-call")
	tab.press("1", "Inbox")
	call = agent.begin("tools/call", callParams("write", `{"text": "third"}`))
	tab.await("#request", "third")
	contains(t, h.fail("approvals", "approve", text(h.rows("approvals", "list")[0], "id")), "signature")
	tab.click("[value=hour]", "For an hour")
	contains(t, call.result(), "third")

	// The ledger's page names the rule and the approver, and its proof verifies outside.
	tab.press("2", "Activity")
	tab.await("[data-state=ok]", "ok|ok")
	tab.click(`tr:has([data-state=ok]) a.row`, "m/write")
	tab.await(".facts", "signature verified")
	contains(t, tab.texts(".facts"), "default", "on-call")
	h.run("ledger", "verify", h.write("entry.tlog-proof", tab.texts("#file")))

	// Drift is a diff by words, and the passkey signs its acceptance.
	h.write("tools.json", fmt.Sprintf(consoleTools, "Write any file in the home"))
	h.run("tools")
	tab.await("#badge3", "1")
	tab.press("3", "Tools")
	tab.await(".added", "any file")
	equal(t, "the new words", tab.texts(".added mark"), "any|home")
	tab.click("[name=hash]", "Pin this definition")
	tab.await(".toast", "standing approval has ended")
	equal(t, "the pin", text(h.rows("pins", "list", "m/write")[0], "state"), "pinned")

	// The signatures verify in another home, from the public key alone.
	entries := h.write("entries.json", h.run("ledger", "list", "--limit", "0", "--json"))
	key := h.write("on-call.pub", text(h.rows("approver", "list")[0], "key"))
	outside := newHome(t, "")
	contains(t, outside.run("approvals", "verify", entries, "--signer", key), "approve", "pins accept")
	forged := strings.ReplaceAll(h.read("entries.json"), `\"caller\":\"local\"`, `\"caller\":\"other\"`)
	contains(t, outside.fail("approvals", "verify", h.write("forged.json", forged), "--signer", key), "signed something else")

	tab.click(".me button", "Sign out")
	tab.await("h1", "You are not signed in")
}
