package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/sluicetest"
	"sluice/internal/web"
)

func guardedHome(t *testing.T, flags ...string) (*home, *guarded) {
	h := newHome(t, "")
	g := newGuarded(h, flags...)
	h.configure("servers: {notes: {url: '" + g.url + "'}}")
	return h, g
}

func TestLoginReachesARunningHost(t *testing.T) {
	t.Parallel()
	h, g := guardedHome(t)
	c := h.connect("mcp")
	contains(t, mcp.ResultText(c.call("notes__echo", "{}")), "sluice login notes`")
	equal(t, "the number of tools", len(c.tools()), 0)
	contains(t, h.run("logins"), "needs sign-in")

	h.signIn(asAccount(t, "ada"), "notes")
	c.hear("notifications/tools/list_changed")
	echoed := c.ok("notes__echo", `{"who": "ACCOUNT", "with": "BEARER"}`)
	contains(t, echoed, "ada", "REDACTED")
	contains(t, h.run("logins"), "signed in", "notes")

	session := c.ok("notes__whoami", "{}")
	h.signIn(asAccount(t, "bo"), "notes")
	sluicetest.Eventually(t, "a new session for the new login", func() bool { return c.ok("notes__whoami", "{}") != session })

	h.run("logout", "notes")
	g.with(func() { lacks(t, fmt.Sprint(g.refresh), ":bo") })
	sluicetest.Eventually(t, "the logout", func() bool {
		return strings.Contains(mcp.ResultText(c.call("notes__echo", "{}")), "sluice login notes`")
	})
	contains(t, h.fail("logout", "other"), "no such login")
	if h.connect("mcp").tools()["notes__echo"] == nil {
		t.Fatal("a host that starts now has no tool whose call could name the command")
	}

	written := echoed + c.process.stderr.String() + h.run("ledger", "export") + h.run("logins", "--json")
	must(t, filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path)
		written += string(text)
		return err
	}))
	g.with(func() { lacks(t, written, g.issued...) })
}

func TestLoginRenewsOnce(t *testing.T) {
	t.Parallel()
	for name, life := range map[string]int{"by the clock": 1, "at the server": 3600} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, g := guardedHome(t, "-era", "modern")
			g.with(func() { g.life = life })
			h.signIn(asAccount(t, "ada"), "notes")
			hosts := []*host{h.connect("mcp", "notes"), h.connect("mcp", "notes"), h.connect("mcp", "notes")}
			for _, c := range hosts {
				c.ok("echo", "{}")
			}
			time.Sleep(1100 * time.Millisecond) // past the short life, and any renewal under way
			var want string
			g.with(func() {
				g.life, g.outages = 3600, 1
				clear(g.access)
				want = fmt.Sprintf("1 sign-ins, %d refreshes, 0 reused", g.refreshes+1)
			})
			var calls []*pending
			for i := range 10 {
				calls = append(calls, hosts[i%3].begin("tools/call", callParams("echo", `{"who": "ACCOUNT"}`)))
			}
			for _, call := range calls {
				contains(t, mcp.ResultText(call.result()), "ada")
			}
			equal(t, "what the provider saw", g.counts(), want)
		})
	}
}

func TestLoginOutlastsAnOutageButNotARevocation(t *testing.T) {
	t.Parallel()
	h, g := guardedHome(t)
	h.signIn(asAccount(t, "ada"), "notes")
	g.with(func() { g.outages = 1000; clear(g.access) })
	said := h.fail("call", "notes/echo")
	contains(t, said, "HTTP 503", "login is kept")
	lacks(t, said, "sluice login")
	g.with(func() { g.outages = 0 })
	h.run("call", "notes/echo")

	h.signIn(asAccount(t, "ada"), "notes")
	g.with(func() { clear(g.access); clear(g.refresh) })
	for range 2 {
		contains(t, h.fail("call", "notes/echo"), "sluice login notes`")
	}
	equal(t, "what the provider saw", g.counts(), "2 sign-ins, 2 refreshes, 1 reused")
}

func TestLoginForAWrappedURLWithoutABrowser(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	g := newGuarded(h)
	said := h.try(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`+"\n", "wrap", g.url).stdout
	command := regexp.MustCompile("sluice login ([^`]+)`").FindStringSubmatch(said)
	if command == nil {
		t.Fatalf("no command in %q", said)
	}
	h.signIn(func(page string, stdin io.Writer) {
		end := visit(t, web.Client(0), page+"&account=ada", nil).next
		equal(t, "the status of a stray request", visit(t, http.DefaultClient, strings.Replace(end, "state=", "state=x", 1), nil).status, http.StatusBadRequest)
		fmt.Fprintf(stdin, "not the address\r\n %s\r\n", end)
	}, append(strings.Fields(command[1]), "--no-browser")...)
	contains(t, h.connect("wrap", g.url).ok("echo", `{"who": "ACCOUNT"}`), "ada")
}

func TestLoginStaysWithItsURL(t *testing.T) {
	t.Parallel()
	h, g := guardedHome(t)
	h.signIn(asAccount(t, "ada"), "notes")
	h.configure("servers: {notes: {url: '" + h.mockHTTP("-record", "got") + "'}, twin: {url: '" + g.url + "'}}")
	h.run("call", "notes/echo")
	contains(t, h.read("got"), "tools/call")
	lacks(t, h.read("got"), "Authorization")
	contains(t, h.fail("call", "twin/echo"), "sluice login twin`")
}

// TestLoginAtARealProvider signs in at npm's oidc-provider, in each of the three ways.
func TestLoginAtARealProvider(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	script, err := filepath.Abs("peers/guarded-by-oidc.mjs")
	must(t, err)
	cmd := exec.Command(sluicetest.Program(t, "node"), script, h.mockHTTP())
	cmd.Env = append(h.env, "SLUICE_TEST_PEERS="+sluicetest.Peers(t))
	provider := start(t, cmd)
	address := provider.await(t, `guarding (\S+)\n`)
	h.configure(strings.ReplaceAll(`servers:
  browser: {url: 'URL'}
  device: {url: 'URL'}
  robot: {url: 'URL', auth: {grant: client_credentials, client_id: robot, client_secret: '${secret:work/robot}'}}`, "URL", address))
	equal(t, "the exit status", h.try("made-up robot/secret+1", "secret", "set", "work/robot").status, 0)

	// agree submits each of the provider's forms, until it shows none.
	agree := func(page string, _ io.Writer) {
		jar, err := cookiejar.New(nil)
		must(t, err)
		browser := &http.Client{Jar: jar}
		for v := visit(t, browser, page, nil); strings.Contains(v.body, "<form"); {
			equal(t, "the status of "+v.body, v.status, http.StatusOK)
			form := url.Values{"login": {"ada"}, "password": {"any"}}
			for _, m := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(v.body, -1) {
				form.Set(m[1], m[2])
			}
			v = visit(t, browser, regexp.MustCompile(`action="([^"]+)"`).FindStringSubmatch(v.body)[1], form)
		}
	}
	h.signIn(agree, "browser")
	h.signIn(agree, "device", "--device")
	for range 2 {
		for _, source := range []string{"browser", "device", "robot"} {
			h.run("call", source+"/echo")
		}
		visit(t, http.DefaultClient, address+"/expire", nil)
	}
	h.run("logout", "browser")
	provider.await(t, "grant revoked")
	equal(t, "the number of refreshes", strings.Count(provider.stderr.String(), "granted refresh_token"), 2)
	equal(t, "the number of client grants", strings.Count(provider.stderr.String(), "granted client_credentials"), 2)
}
