package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.FormValue("size"))
		if hops, _ := strconv.Atoi(r.FormValue("hops")); hops > 0 {
			http.Redirect(w, r, fmt.Sprint("/?hops=", hops-1), http.StatusFound)
		} else {
			fmt.Fprint(w, "{}", strings.Repeat(" ", max(size-2, 0)))
		}
	}))
	defer server.Close()
	l, p := &Logins{network: systemNetwork()}, &provider{Reach: reachOf(parse(t, server.URL), "")}
	get := func(query string) func(int) error {
		return func(n int) error {
			_, err := fetchFirst[serverMetadata](t.Context(), l.network.client(p.Reach), fmt.Sprint(server.URL, query, n))
			return err
		}
	}
	post := func(n int) error {
		_, err := l.post(t.Context(), p, client{}, fmt.Sprint(server.URL, "/?size=", n), url.Values{})
		return err
	}
	for _, try := range []func(int) error{get("/?size="), post} {
		limit.Refuses(t, "A reply from an authorization server", 1<<20, "over the limit of 1 MiB", try)
	}
	limit.Refuses(t, "Redirects toward sign-in metadata", 3, "redirects more than 3 times", get("/?hops="))
	limit.Holds(t, "A server's WWW-Authenticate header", func() {
		for size, want := range map[int]int{16 << 10: 1, 16<<10 + 1: 0} {
			header := `Bearer scope="` + strings.Repeat("s", size-len(`Bearer scope=""`)) + `"`
			if c := parseChallenge(http.StatusUnauthorized, []string{header}); len(c.Scopes) != want {
				t.Errorf("one of %d bytes gave %d scopes", size, len(c.Scopes))
			}
		}
	})
}
