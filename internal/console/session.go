package console

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/store"
	"sluice/internal/web"
)

const (
	// LinkLife is how long a one-time link waits to be opened.
	LinkLife    = 10 * time.Minute
	sessionLife = 12 * time.Hour

	// keyHeader carries a session's key.
	keyHeader = "Sluice-Key"
	// Kind marks the ledger's entries for links and sessions.
	Kind ledger.Kind = "console"
)

// ErrSignedOut reports a request with no session, or one that has ended.
var ErrSignedOut = errors.New("you are not signed in")

// Sessions knows who a browser belongs to. It keeps nothing in memory, so a
// session is good in every process that shares the store.
//
// A session has two halves. Browsers send a cookie to every port of a host, so
// any local server that the person visits would learn it. The key is in the
// page's own storage, which is per port, and the console's script adds it to
// each request. Data and actions need both, which also rules out forged requests.
type Sessions struct {
	tickets
	ledger *ledger.Ledger
}

type session struct {
	Person Person `json:"person"`
	Key    string `json:"key"`
}

// OpenSessions returns the sessions in a store.
func OpenSessions(state *home.State) *Sessions {
	return &Sessions{tickets{state.Store, state.Keys.Box("console"), time.Now}, state.Ledger}
}

// Link returns an address that signs p in, once, at the console at base. by names who asked for it.
func (s *Sessions) Link(base string, p Person, by string) (string, error) {
	ticket, err := s.grant(forLink, session{Person: p}, LinkLife, ledger.Entry{Status: "link", Caller: by, Tool: p.Name})
	return strings.TrimSuffix(base, "/") + "/enter?link=" + ticket, err
}

// Start signs p in, and sends the browser on to next: a path here, or "" for the inbox.
func (s *Sessions) Start(w http.ResponseWriter, r *http.Request, p Person, next string) error {
	started := session{p, rand.Text()}
	ticket, err := s.grant(forSession, started, sessionLife, ledger.Entry{Status: "signed_in", Caller: p.Name})
	if err != nil {
		return err
	}
	http.SetCookie(w, cookie(r, ticket, int(sessionLife.Seconds())))
	w.Header().Set("Cache-Control", "no-store")
	// A fragment reaches the script and no server. The script follows next only within its own origin.
	w.Header().Set("Location", "/#"+url.Values{"key": {started.Key}, "next": {next}}.Encode())
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (s *Sessions) grant(purpose purpose, to session, life time.Duration, e ledger.Entry) (ticket string, err error) {
	if _, err := ParseRole(string(to.Person.Role)); err != nil {
		return "", err
	}
	if name := to.Person.Handle(); name == "" || to.Person.Name == secret.Owner {
		return "", fmt.Errorf("%q cannot name a person", to.Person.Name)
	}
	e.Kind, e.Data = Kind, rawjson.Set(nil, rawjson.Quote(string(to.Person.Role)), "role")
	_, err = s.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		ticket, err = s.issue(tx, purpose, rawjson.From(to), life)
		return []ledger.Entry{e}, err
	})
	return ticket, err
}

// Person returns who the request's cookie names, or ErrSignedOut. It is for pages
// that a browser navigates to, and does not show that the person meant to send the request.
func (s *Sessions) Person(r *http.Request) (*Person, error) {
	found, err := s.session(r)
	if err != nil {
		return nil, err
	}
	return &found.Person, nil
}

// Submitter returns who submitted a form, or ErrSignedOut. It is for pages beside
// the console, which copy the session's key from the browser's storage into the field "key".
func (s *Sessions) Submitter(r *http.Request) (*Person, error) {
	found, err := s.session(r)
	if err != nil {
		return nil, err
	} else if !found.hasKey(r.PostFormValue("key")) {
		return nil, ErrSignedOut
	}
	return &found.Person, nil
}

func (s *Sessions) session(r *http.Request) (*session, error) {
	found, err := look[session](s.tickets, forSession, ticketOf(r))
	if errors.Is(err, errNoTicket) {
		return nil, ErrSignedOut
	}
	return found, err
}

func (s *session) hasKey(key string) bool {
	return subtle.ConstantTimeCompare([]byte(key), []byte(s.Key)) == 1
}

func (s *Sessions) end(w http.ResponseWriter, r *http.Request) error {
	http.SetCookie(w, cookie(r, "", -1))
	_, err := take[session](s.tickets, forSession, ticketOf(r))
	return err
}

// EndAll ends every session and unopened link of a person, under either spelling of their name.
func (s *Sessions) EndAll(tx *store.Tx, name string) error {
	who := &Person{Name: name}
	return drop(s.tickets, tx, func(found *session) bool { return who.named(found.Person.Name) })
}

// cookieName holds the port, so that consoles on one host do not sign each other out.
func cookieName(r *http.Request) string { return "sluice" + (&url.URL{Host: r.Host}).Port() }

func hostOf(r *http.Request) string { return strings.ToLower((&url.URL{Host: r.Host}).Hostname()) }

func ticketOf(r *http.Request) string {
	if c, err := r.Cookie(cookieName(r)); err == nil {
		return c.Value
	}
	return ""
}

func cookie(r *http.Request, value string, maxAge int) *http.Cookie {
	return &http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: scheme(r) == "https",
	}
}

// scheme is the browser's. Links allow plain http only on loopback, so elsewhere a proxy has ended TLS.
func scheme(r *http.Request) string {
	if r.TLS != nil || !web.Loopback(hostOf(r)) {
		return "https"
	}
	return "http"
}
