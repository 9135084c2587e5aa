package console

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"sluice/internal/secret"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newConsole has no gate, which only the pages about sources need.
func newConsole(t *testing.T) *Console {
	state := sluicetest.State(t)
	c := New(state, nil, secret.Open(state.Store, state.Ledger, state.Keys))
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func TestSessions(t *testing.T) {
	c := newConsole(t)
	link := func(name string) string {
		link, err := c.Link("https://sluice.example", Person{Name: name, Role: Viewer}, "test")
		check(t, err)
		return link
	}
	// enter returns a request with the cookie that a link gives, or nil.
	enter := func(method, link string) *http.Request {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, link, nil)
		c.ServeHTTP(w, r)
		cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie"))
		if err != nil {
			return nil
		} else if !cookie.Secure || !cookie.HttpOnly {
			t.Errorf("the cookie is %s", cookie)
		}
		r.AddCookie(cookie)
		return r
	}
	replica := OpenSessions(c.state)
	signedIn := func(r *http.Request) bool {
		_, err := replica.Person(r)
		if !errors.Is(err, ErrSignedOut) {
			check(t, err)
		}
		return err == nil
	}

	first, unopened, late := link("red"), link("red"), link("blue")
	if enter(http.MethodHead, first) != nil {
		t.Error("HEAD signs in")
	}
	red, blue := enter(http.MethodGet, first), enter(http.MethodGet, link("blue"))
	if !signedIn(red) || enter(http.MethodGet, first) != nil {
		t.Error("a link does not work exactly once")
	}
	if enter(http.MethodGet, "https://sluice.example/enter?link="+ticketOf(red)) != nil {
		t.Error("a session's ticket passes for a link")
	}
	check(t, c.store.Write(func(tx *store.Tx) error { return c.EndAll(tx, "red") }))
	if signedIn(red) || enter(http.MethodGet, unopened) != nil || !signedIn(blue) {
		t.Error("EndAll does not end just one person's sessions and links")
	}

	check(t, c.store.Write(func(tx *store.Tx) error { return tx.Exec(`UPDATE console_tickets SET expires = expires + 1000000`) }))
	c.now = func() time.Time { return time.Now().Add(LinkLife) }
	replica.now = func() time.Time { return time.Now().Add(sessionLife) }
	if enter(http.MethodGet, late) != nil || signedIn(blue) {
		t.Error("a link or session outlives its time")
	}
	for _, p := range []Person{{Name: "red"}, {Role: Viewer}, {Name: secret.Owner, Role: Viewer}} {
		if _, err := c.Link("", p, "test"); err == nil {
			t.Errorf("%+v gets a link", p)
		}
	}
}
