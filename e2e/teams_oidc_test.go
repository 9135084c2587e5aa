package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// company is a real identity provider, and replicas behind a load balancer.
type company struct {
	*home
	*balancer
	issuer   string
	provider *process
}

func nodePeer(h *home, script string, args ...string) *exec.Cmd {
	path, err := filepath.Abs(filepath.Join("peers", script))
	must(h.t, err)
	cmd := exec.Command(sluicetest.Program(h.t, "node"), append([]string{path}, args...)...)
	cmd.Dir, cmd.Env = h.work, append([]string{"SLUICE_TEST_PEERS=" + sluicetest.Peers(h.t)}, h.env...)
	return cmd
}

func newCompany(t *testing.T, replicas int, policy string) *company {
	t.Parallel()
	c := &company{home: newHome(t, ""), balancer: newBalancer(t)}
	cmd := nodePeer(c.home, "oidc-provider.mjs", c.url)
	_, err := cmd.StdinPipe()
	must(t, err)
	c.provider = start(t, cmd)
	server := c.mockHTTP("-record", "seen")
	c.issuer = c.provider.await(t, `issuer (\S+)\n`)
	c.env = append(c.env, "CONSOLE_SECRET=the console's secret")
	c.configure(fmt.Sprintf(`
servers: {m: {url: %q}, pay: {url: %[1]q}}
approvals: {wait: 0s}
http: {url: %q}
oidc:
  issuer: %q
  scopes: [mcp]
  source_scopes: {pay: [pay]}
  refresh_keys: 1s
  console: {client_id: console, client_secret: "${CONSOLE_SECRET}", viewers: [staff], approvers: [leads], admins: [ops]}
%s`, server, c.url, c.issuer, policy))
	for range replicas {
		c.add(c.serve())
	}
	return c
}

// browser keeps cookies, and is signed in at the provider as who.
func (c *company) browser(who string) *http.Client {
	jar, err := cookiejar.New(nil)
	must(c.t, err)
	jar.SetCookies(&url.URL{Scheme: "http", Host: "127.0.0.1"}, []*http.Cookie{{Name: "who", Value: who}})
	return &http.Client{Jar: jar}
}

type webReply struct {
	status int
	header http.Header
	url    *url.URL
	body   string
}

func webRequest(t *testing.T, browser *http.Client, method, address, body string, headers ...string) webReply {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := browser.Do(req)
	must(t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	must(t, err)
	return webReply{resp.StatusCode, resp.Header, resp.Request.URL, string(page)}
}

func (c *company) fetch(address, body string) webReply {
	c.t.Helper()
	return webRequest(c.t, http.DefaultClient, map[bool]string{true: "GET", false: "POST"}[body == ""], address, body)
}

// grant has a person authorize an agent.
func (c *company) grant(who, resource, scopes string) *oauth2.Token {
	c.t.Helper()
	agent := oauth2.Config{ClientID: "agent", RedirectURL: c.issuer + "/test/code", Scopes: strings.Fields(scopes),
		Endpoint: oauth2.Endpoint{AuthURL: c.issuer + "/auth", TokenURL: c.issuer + "/token", AuthStyle: oauth2.AuthStyleInParams}}
	verifier, audience := oauth2.GenerateVerifier(), oauth2.SetAuthURLParam("resource", resource)
	code := webRequest(c.t, c.browser(who), "GET", agent.AuthCodeURL("state", audience, oauth2.S256ChallengeOption(verifier)), "").body
	token, err := agent.Exchange(c.t.Context(), code, audience, oauth2.VerifierOption(verifier))
	must(c.t, err)
	return token
}

func (c *company) accessToken(who string) string {
	return c.grant(who, c.url+"/mcp", "mcp").AccessToken
}

// signed has the provider's key sign a good token's claims, with changes.
func (c *company) signed(changes string) string {
	claims := rawjson.Value(fmt.Sprintf(`{"iss":%q,"aud":"%s/mcp","sub":"alice","scope":"mcp","exp":%d}`, c.issuer, c.url, time.Now().Unix()+3600))
	for name, value := range rawjson.Members(rawjson.Value(changes)) {
		claims = rawjson.Set(claims, value, string(name))
	}
	return c.fetch(c.issuer+"/test/sign", string(claims)).body
}

func (c *company) ping(path, token string) webReply {
	c.t.Helper()
	return webRequest(c.t, http.DefaultClient, "POST", c.url+path, `{"jsonrpc":"2.0","id":1,"method":"ping"}`, "Content-Type", "application/json", "Authorization", "Bearer "+token)
}

func (c *company) agent(path, token string) *host {
	return (&host{modern: true}).http(c.t, c.url+path, token)
}

func TestOIDCRefusesBadTokens(t *testing.T) {
	c := newCompany(t, 1, "")
	good := c.grant("alice", c.url+"/mcp", "openid mcp")
	equal(t, "the status for a good token", c.ping("/mcp", good.AccessToken).status, 200)
	equal(t, "the status for the claims that the bad ones start from", c.ping("/mcp", c.signed(`{}`)).status, 200)
	parts, encode := strings.Split(good.AccessToken, "."), base64.RawURLEncoding.EncodeToString
	for name, bad := range map[string][2]string{
		"expired":         {c.signed(fmt.Sprintf(`{"exp":%d}`, time.Now().Unix()-1)), "expired"},
		"never expiring":  {c.signed(`{"exp":null}`), "expired"},
		"early":           {c.signed(fmt.Sprintf(`{"nbf":%d}`, time.Now().Unix()+600)), "not valid yet"},
		"wrong audience":  {c.grant("alice", "https://other.example/mcp", "mcp").AccessToken, "audience"},
		"longer audience": {c.signed(`{"aud":"` + c.url + `0/mcp"}`), "audience"},
		"one source's":    {c.grant("alice", c.url+"/mcp/m", "mcp").AccessToken, "audience"},
		"ID token":        {good.Extra("id_token").(string), "audience"},
		"wrong issuer":    {c.signed(`{"iss":"https://other.example"}`), "issuer"},
		"unsigned":        {encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".", "not a JWT signed"},
		"shared secret":   {encode([]byte(`{"alg":"HS256"}`)) + "." + parts[1] + "." + parts[2], "not a JWT signed"},
		"altered":         {parts[0] + "." + strings.Split(c.signed(`{"sub":"carol"}`), ".")[1] + "." + parts[2], "not signed by a key"},
		"opaque":          {"an-opaque-token", "issue JWT access tokens"},
		"bound to a key":  {c.signed(`{"cnf":{"jkt":"x"}}`), "only bearer tokens"},
		"nameless":        {c.signed(`{"sub":""}`), "no claim"},
		"another's name":  {c.signed(`{"sub":"user:bob"}`), "cannot name"},
		"groups left out": {c.signed(`{"_claim_names":{"groups":"src1"}}`), "left the groups out"},
	} {
		got := c.ping("/mcp", bad[0])
		equal(t, "the status for a token that is "+name, got.status, 401)
		contains(t, got.body, bad[1])
		contains(t, got.header.Get("WWW-Authenticate"), `error="invalid_token"`, `resource_metadata="`+c.url+`/.well-known/oauth-protected-resource/mcp"`)
	}

	narrow := c.grant("alice", c.url+"/mcp/m", "mcp pay").AccessToken
	equal(t, "the status at the token's own source", c.ping("/mcp/m", narrow).status, 200)
	equal(t, "the status at another", c.ping("/mcp/pay", narrow).status, 401)

	short := c.ping("/mcp/pay", good.AccessToken)
	equal(t, "the status for too little scope", short.status, 403)
	contains(t, short.header.Get("WWW-Authenticate"), `error="insufficient_scope", scope="mcp pay"`, "resource/mcp/pay")
	equal(t, "the status for no scope", c.ping("/mcp", c.signed(`{"scope":""}`)).status, 403)
	merged := c.agent("/mcp", good.AccessToken)
	merged.ok("m__echo", `{}`)
	merged.refusal("tools/call", callParams("pay__echo", `{}`))
	lacks(t, merged.result("tools/list", `{}`), "pay__")
	c.agent("/mcp", c.grant("alice", c.url+"/mcp", "mcp pay").AccessToken).ok("pay__echo", `{}`)

	lacks(t, c.read("seen"), parts[2], "Authorization")
	equal(t, "the status for a token of Sluice's own", c.ping("/mcp", c.token("ci")).status, 200)
	contains(t, c.try("", "doctor", "--json").stdout, `"oidc"`, "signing keys: 1")
}

func TestOIDCOfficialClientFindsTheProvider(t *testing.T) {
	c := newCompany(t, 1, "")
	for path, tool := range map[string]string{"/mcp": "pay__echo", "/mcp/pay": "echo"} {
		out, err := nodePeer(c.home, "oidc-client.mjs", c.url+path, "alice", tool).CombinedOutput()
		contains(t, out, `"structuredContent":{"from":"alice"}`)
		must(t, err)
	}
	contains(t, c.run("ledger", "list", "--caller", "user:alice"), "pay/echo")
}

func TestOIDCRotationRevocationAndOutage(t *testing.T) {
	c := newCompany(t, 2, "")
	old := c.accessToken("alice")
	both := func(what, token string, status int) {
		t.Helper()
		for range 2 {
			equal(t, "the status for "+what, c.ping("/mcp", token).status, status)
		}
	}
	both("the first key", old, 200)
	c.fetch(c.issuer+"/test/rotate?keep=1", "")
	both("a new key", c.accessToken("alice"), 200)
	both("a key that is still published", old, 200)
	c.fetch(c.issuer+"/test/rotate?keep=0", "")
	sluicetest.Eventually(t, "the withdrawal of a key", func() bool {
		one, other := c.ping("/mcp", old), c.ping("/mcp", old)
		return one.status == 401 && other.status == 401
	})

	alice, bob, browser := c.accessToken("alice"), c.accessToken("bob"), c.browser("alice")
	page := c.signIn(browser)
	agent := c.agent("/mcp/m", alice)
	agent.ok("echo", `{"before":"revocation"}`)
	c.run("oidc", "revoke", "user:alice")
	for range 2 { // the very next call, wherever it goes
		resp, err := agent.do(t.Context(), "POST", agent.line("1", "tools/call", callParams("echo", `{"after":"revocation"}`)))
		must(t, err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		contains(t, body, "revoked")
	}
	lacks(t, c.read("seen"), `"after"`)
	equal(t, "the status of her console", page("/").status, 401)
	sluicetest.Eventually(t, "a newer token to be taken", func() bool { return c.ping("/mcp", c.accessToken("alice")).status == 200 })
	contains(t, c.fail("oidc", "revoke", "user:alcie"), "never seen")

	unknownKey := strings.Split(bob, ".")[0] + "." + strings.Split(alice, ".")[1] + "." + strings.Split(bob, ".")[2]
	c.provider.kill()
	both("a known key while the provider is away", bob, 200)
	equal(t, "the status for a token that cannot be checked", c.ping("/mcp", unknownKey).status, 503)
}

func TestOIDCExpiryEndsStreamsButNotCallsOrSessions(t *testing.T) {
	c := newCompany(t, 1, "")
	agent := new(host).http(t, c.url+"/mcp/m", c.accessToken("alice"))
	server := agent.ok("whoami", `{}`)
	brief := c.signed(fmt.Sprintf(`{"exp":%d}`, time.Now().Unix()+4))
	stream, err := agent.do(t.Context(), "GET", "", "Authorization", "Bearer "+brief)
	must(t, err)
	defer stream.Body.Close()
	equal(t, "the stream's status", stream.StatusCode, 200)
	briefly := &host{t: t, url: agent.url, session: agent.session, bearer: brief, waiting: map[string]chan rawjson.Value{}}
	call := briefly.begin("tools/call", callParams("wait", `{"file":"go"}`))
	_, err = io.Copy(io.Discard, stream.Body)
	must(t, err)
	equal(t, "the status once it has expired", c.ping("/mcp", brief).status, 401)
	time.Sleep(1100 * time.Millisecond) // for the sweep that would end the session
	c.write("go", "")
	lacks(t, call.result(), "isError")
	equal(t, "the server's session under a newer token", agent.ok("whoami", `{}`), server)
}

func TestOIDCClaimsReachPolicy(t *testing.T) {
	c := newCompany(t, 2, `policy:
  default: deny
  rules:
    - {name: who, effect: allow, tools: [m/whoami]}
    - {name: finance, effect: allow, tools: [m/echo], when: '"finance" in caller.groups && caller.owner == "alice" && caller.claims.client_id == "agent"'}
    - {name: robots, effect: allow, tools: [m/big], when: 'caller.name == "client:robot" && caller.owner == ""'}
    - {name: second-person, effect: ask, tools: [m/write], not_own: true}
`)
	alice, bob := c.agent("/mcp/m", c.accessToken("alice")), c.agent("/mcp/m", c.accessToken("bob"))
	alice.ok("echo", `{}`)
	equal(t, "the decision for another group", decision(bob.call("echo", `{}`), "status"), "denied")
	form := url.Values{"grant_type": {"client_credentials"}, "scope": {"mcp"}, "resource": {c.url + "/mcp"}}
	issued := webRequest(t, http.DefaultClient, "POST", strings.Replace(c.issuer, "//", "//robot:robot@", 1)+"/token", form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
	c.agent("/mcp/m", text(rawjson.Value(issued.body), "access_token")).ok("big", `{"bytes":1}`)

	sessions := map[string]bool{}
	for _, agent := range []*host{alice, alice, bob, bob} { // each on both replicas
		sessions[agent.ok("whoami", `{}`)] = true
	}
	equal(t, "the number of sessions at the server", len(sessions), 4)

	for _, name := range []string{"alice", "bob"} {
		must(t, exec.Command(sluicetest.Program(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(c.work, name)).Run())
		c.run("approver", "add", name, name+".pub", "--key", "alice")
	}
	id := alice.held("write", `{}`)
	contains(t, c.fail("approvals", "approve", id, "--key", "alice"), "not that of an approver")
	c.run("approvals", "approve", id, "--key", "bob")
	contains(t, bob.call("op_resume", operationArgs(id)), `"isError":true`)
	alice.ok("op_resume", operationArgs(id))
}

// signIn goes through the provider, and returns what fetches the console's pages as its script would.
func (c *company) signIn(browser *http.Client) func(path string) webReply {
	c.t.Helper()
	end := webRequest(c.t, browser, "GET", c.url+"/oidc/login?next=/ledger", "")
	fragment, err := url.ParseQuery(end.url.EscapedFragment())
	must(c.t, err)
	equal(c.t, "where the sign-in leads: "+end.body, fragment.Get("next"), "/ledger")
	return func(path string) webReply {
		return webRequest(c.t, browser, "GET", c.url+path, "", "Sluice-Key", fragment.Get("key"))
	}
}

func TestOIDCConsoleSignIn(t *testing.T) {
	c := newCompany(t, 2, "") // so a sign-in ends on another replica than it began on
	id := c.agent("/mcp/m", c.accessToken("alice")).held("write", `{}`)
	for who, sees := range map[string]bool{"alice": true, "bob": false, "carol": true} {
		inbox := c.signIn(c.browser(who))("/")
		equal(t, "the status of the inbox", inbox.status, 200)
		equal(t, "whether "+who+" sees alice's call", strings.Contains(inbox.body, id), sees)
	}
	roles := map[string]string{}
	for _, row := range c.rows("ledger", "list", "--kind", "console") {
		roles[text(row, "caller")] = text(row, "data", "role")
	}
	equal(t, "the roles", fmt.Sprint(roles), "map[user:alice:viewer user:bob:approver user:carol:admin]")

	outsider := webRequest(t, c.browser("dave"), "GET", c.url+"/oidc/login", "")
	equal(t, "the status for someone in no group", outsider.status, 403)
	contains(t, outsider.body, "no group that has a role")

	began := c.browser("carol")
	began.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		return map[bool]error{true: http.ErrUseLastResponse}[r.URL.Path == "/oidc/callback"]
	}
	callback := webRequest(t, began, "GET", c.url+"/oidc/login", "").header.Get("Location")
	contains(t, webRequest(t, c.browser("bob"), "GET", callback, "").body, "another browser")
	equal(t, "where it ends in its own browser", webRequest(t, began, "GET", callback, "").url.Path, "/")
	equal(t, "the status when it is opened again", webRequest(t, began, "GET", callback, "").status, 403)
}
