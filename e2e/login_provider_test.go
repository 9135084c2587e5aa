package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// guarded is the mock server behind an authorization server of its own, whose refresh tokens work once.
// In a call's arguments, it replaces ACCOUNT with whose token came, and BEARER with the token.
type guarded struct {
	url string

	mu sync.Mutex
	// life is the expires_in of new tokens, and outages how many token requests will get 503.
	life, outages int
	// access and refresh map tokens to accounts, and codes to the authorization request.
	access, refresh map[string]string
	codes           map[string]url.Values
	issued          []string
	// reused counts refresh tokens that came a second time.
	signIns, refreshes, reused int
}

func newGuarded(h *home, flags ...string) *guarded {
	g := &guarded{life: 3600, access: map[string]string{}, refresh: map[string]string{}, codes: map[string]url.Values{}}
	mock, err := url.Parse(h.mockHTTP(flags...))
	must(h.t, err)
	paths := http.NewServeMux()
	server := httptest.NewServer(paths)
	h.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	g.url = server.URL + "/mcp"
	serve := func(pattern string, f func(w http.ResponseWriter, r *http.Request) string) {
		paths.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			g.mu.Lock()
			defer g.mu.Unlock()
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, strings.ReplaceAll(f(w, r), "BASE", server.URL))
		})
	}
	serve("/.well-known/oauth-protected-resource/mcp", func(http.ResponseWriter, *http.Request) string {
		return `{"resource": "BASE/mcp", "authorization_servers": ["BASE"], "scopes_supported": ["notes"]}`
	})
	serve("/.well-known/oauth-authorization-server", func(http.ResponseWriter, *http.Request) string {
		return `{"issuer": "BASE", "authorization_endpoint": "BASE/authorize", "token_endpoint": "BASE/token",
			"registration_endpoint": "BASE/register", "revocation_endpoint": "BASE/revoke", "code_challenge_methods_supported": ["S256"]}`
	})
	serve("POST /register", func(http.ResponseWriter, *http.Request) string { return `{"client_id": "registered"}` })
	serve("/authorize", func(w http.ResponseWriter, r *http.Request) string {
		code, q := rand.Text(), r.URL.Query()
		g.signIns, g.codes[code] = g.signIns+1, q
		http.Redirect(w, r, q.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": q["state"]}.Encode(), http.StatusFound)
		return ""
	})
	serve("POST /token", g.token)
	serve("POST /revoke", func(_ http.ResponseWriter, r *http.Request) string {
		delete(g.refresh, r.FormValue("token"))
		return ""
	})
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = mock }, ErrorHandler: func(http.ResponseWriter, *http.Request, error) {}}
	paths.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		bearer, account := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ""
		if g.with(func() { account = g.access[bearer] }); account == "" {
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		body = []byte(strings.NewReplacer("ACCOUNT", account, "BEARER", bearer).Replace(string(body)))
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		proxy.ServeHTTP(w, r)
	})
	return g
}

func (g *guarded) token(w http.ResponseWriter, r *http.Request) string {
	if g.outages > 0 {
		g.outages--
		w.WriteHeader(http.StatusServiceUnavailable)
		return "try later"
	}
	var account string
	if spent := r.FormValue("refresh_token"); spent != "" {
		if account = g.refresh[spent]; account == "" {
			g.reused++
		}
		g.refreshes++
		delete(g.refresh, spent)
	} else if q := g.codes[r.FormValue("code")]; q.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
		account = cmp.Or(q.Get("account"), "someone")
		delete(g.codes, r.FormValue("code"))
	}
	if account == "" || r.FormValue("resource") != g.url {
		w.WriteHeader(http.StatusBadRequest)
		return `{"error": "invalid_grant"}`
	}
	access, refresh := rand.Text(), rand.Text()
	g.access[access], g.refresh[refresh], g.issued = account, account, append(g.issued, access, refresh)
	return fmt.Sprintf(`{"access_token": %q, "refresh_token": %q, "token_type": "bearer", "expires_in": %d}`, access, refresh, g.life)
}

func (g *guarded) with(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

func (g *guarded) counts() (text string) {
	g.with(func() { text = fmt.Sprintf("%d sign-ins, %d refreshes, %d reused", g.signIns, g.refreshes, g.reused) })
	return text
}

// signIn runs `sluice login args…`, and has browse deal with the page that it prints.
func (h *home) signIn(browse func(page string, stdin io.Writer), args ...string) {
	h.t.Helper()
	cmd := h.command(append([]string{"login"}, args...)...)
	stdin, err := cmd.StdinPipe()
	must(h.t, err)
	p := start(h.t, cmd)
	browse(p.await(h.t, `(?m)^  (http\S+)\n`), stdin)
	p.await(h.t, "Signed in to")
	<-p.exited
	equal(h.t, "the exit status of login", p.ProcessState.ExitCode(), 0)
}

// asAccount is a browser on this machine, in which someone is signed in at a guarded server.
func asAccount(t *testing.T, account string) func(string, io.Writer) {
	return func(page string, _ io.Writer) {
		t.Helper()
		contains(t, visit(t, http.DefaultClient, page+"&account="+account, nil).body, "Signed in to")
	}
}

type visited struct {
	status     int
	body, next string
}

// visit gets a page, or posts a form to it. headers are names and values in turn.
func visit(t *testing.T, browser *http.Client, page string, form url.Values, headers ...string) visited {
	t.Helper()
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[form == nil]
	req, err := http.NewRequestWithContext(t.Context(), method, page, strings.NewReader(form.Encode()))
	must(t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := browser.Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return visited{resp.StatusCode, string(body), resp.Header.Get("Location")}
}
