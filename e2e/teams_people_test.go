package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"sluice/internal/mcp"
	"sluice/internal/sluicetest"
)

func TestConnectLinkLeadsThroughTheProvider(t *testing.T) {
	c := newCompany(t, 0, "")
	g := newGuarded(c.home)
	c.configure(fmt.Sprintf(`
servers: {notes: {url: %q, auth: {per_user: true}}}
http: {url: %q}
oidc:
  issuer: %q
  console: {client_id: console, client_secret: "${CONSOLE_SECRET}", viewers: [staff]}`, g.url, c.url, c.issuer))
	c.add(c.serve())
	c.add(c.serve())
	alice, bob := c.agent("/mcp", c.accessToken("alice")), c.agent("/mcp", c.accessToken("bob"))
	link := c.url + "/connect?source=notes&user=alice"
	contains(t, mcp.ResultText(alice.call("notes__echo", `{}`)), link)

	tab := openConsoleTab(t, link)
	tab.await("h1", "Sign in to Sluice first")
	_, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string](`document.cookie = "who=alice"`))
	must(t, err)
	tab.click("main a", "Sign in")
	tab.await("h2", "notes needs sign-in")
	tab.click("[value=login]", "Sign in")
	tab.await("h2", "notes connected")

	for range 2 { // on each replica
		contains(t, alice.ok("notes__echo", `{"who":"ACCOUNT"}`), "someone")
	}
	contains(t, mcp.ResultText(bob.call("notes__echo", `{}`)), c.url+"/connect?source=notes&user=bob")
	bobs := c.browser("bob")
	c.signIn(bobs)
	equal(t, "the status of her link for him", visit(t, bobs, link, nil).status, http.StatusForbidden)
	contains(t, visit(t, bobs, c.url+"/connect", nil).body, "needs sign-in")
}

// A session belongs to one host name, so the console's link must be for the name that /connect is at.
func TestConnectLinkAtAnAddressInHTTPURL(t *testing.T) {
	t.Parallel()
	b, h := newBalancer(t), newHome(t, "")
	h.configure(fmt.Sprintf("servers: {tool: {command: mock, env: {KEY: '${secret:@me/api}'}}}\nhttp: {url: %q}", b.url))
	b.add(h.serve())
	ada, link := new(host).http(t, b.url+"/mcp", h.token("agent", "--owner", "ada")), b.url+"/connect?source=tool&user=ada"
	contains(t, mcp.ResultText(ada.call("tool__echo", `{}`)), link)
	adas, _ := h.browserOf("ada", b.url)
	contains(t, visit(t, adas, link, nil).body, "needs your key")

	// The link named her without the provider's prefix, and she is the same person.
	h.try("", "oidc", "revoke", "user:ada")
	equal(t, "the status once she is revoked", visit(t, adas, b.url+"/connect", nil).status, http.StatusUnauthorized)
}

func TestPeoplesAgentsKeepTheirVaultsApart(t *testing.T) {
	c := newCompany(t, 2, "vault: {permissions: [vault:read, vault:write]}\npolicy: {default: allow}")
	c.newSecret("personal/alice:api")
	alice, bob := vaultHost{c.agent("/mcp/vault", c.accessToken("alice"))}, vaultHost{c.agent("/mcp/vault", c.accessToken("bob"))}
	alice.do("create_vault", `{"name":"hers"}`)
	all := idsByName(alice.do("list_vaults", `{}`), "vaults")
	equal(t, "the number of her vaults", len(all), 1)
	hers := all["@user%3Aalice:hers"]
	alice.do("list_secrets", `{"vault_id":%q}`, hers)
	equal(t, "the number of his vaults", len(idsByName(bob.do("list_vaults", `{}`), "vaults")), 0)
	equal(t, "his listing of hers", bob.outcome("list_secrets", `{"vault_id":%q}`, hers), "not_found")
	contains(t, alice.do("audit_log", `{}`), "create_vault")
	lacks(t, bob.do("audit_log", `{}`), "create_vault")
}

func TestAPersonAndAnOwnerlessTokenNeverShareAName(t *testing.T) {
	c := newCompany(t, 0, "")
	c.configure(strings.Replace(c.configText(), "servers: {", "servers: {tool: {command: mock, env: {KEY: '${secret:@me/api}'}}, ", 1))
	c.add(c.serve())
	robot := c.token("alice")
	equal(t, "the status of storing its key", c.try("the-robots-own-key", "login", "tool", "--user", "alice").status, 0)
	c.agent("/mcp", robot).ok("tool__echo", `{}`)
	c.run("token", "revoke", "alice") // its key stays

	refused := c.ping("/mcp", c.accessToken("alice"))
	equal(t, "her status while the name is the token's", refused.status, http.StatusForbidden)
	contains(t, refused.body, "sluice token revoke alice --release")
	contains(t, visit(t, c.browser("alice"), c.url+"/oidc/login", nil).body, "another caller has this name")
	equal(t, "the status of someone called local", c.ping("/mcp", c.signed(`{"sub":"local"}`)).status, http.StatusForbidden)

	c.run("token", "revoke", "alice", "--release")
	sluicetest.Eventually(t, "the name to be free", func() bool { return c.ping("/mcp", c.signed(`{}`)).status == http.StatusOK })
	alice := c.agent("/mcp", c.accessToken("alice"))
	contains(t, mcp.ResultText(alice.call("tool__echo", `{}`)), "needs alice's own key")
	alice.ok("m__echo", `{}`)
	contains(t, c.fail("token", "create", "alice"), "a person at the identity provider")
	contains(t, c.fail("token", "revoke", "alice", "--release"), "no token without an owner")
	c.token("her-script", "--owner", "alice")
}
