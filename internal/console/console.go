// Package console is the pages in which people answer calls and see what their agents do.
//
// Pages are rendered here, from the same store as every command reads, so the
// console needs no other process. One script fetches them, polls the parts that
// change, and talks to passkeys. No page holds a secret's value, and no
// credential of an agent opens one.
package console

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"sluice/internal/approval"
	"sluice/internal/chat"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxForm = 1 << 20
)

// Console serves the pages. Its listener must check Host and Origin, as web.Guard does.
type Console struct {
	*Sessions
	// SignIn and Connections, if set, return the path of the identity provider's
	// sign-in, and that of a person's own logins to servers. "" is none.
	SignIn, Connections func() string

	state *home.State
	gate  *gate.Gate
	desk  *approval.Desk
	pins  *pin.Pins
	vault *secret.Vault
	chats *chat.Chats
	tally *tally
	paths *http.ServeMux
}

// New returns the console of a gate. It reads nothing yet.
func New(state *home.State, g *gate.Gate, vault *secret.Vault) *Console {
	c := &Console{
		Sessions: OpenSessions(state), state: state, gate: g, vault: vault,
		desk:  approval.Open(state.Store, state.Ledger, state.Keys),
		pins:  pin.Open(state.Store, state.Ledger),
		chats: chat.Open(state.Store, state.Ledger, vault),
		tally: &tally{ledger: ledger.Open(state.Store, nil)}, // without keys, so that it decrypts no arguments
		paths: http.NewServeMux(),
	}
	c.paths.HandleFunc("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=60")
		http.FileServerFS(files).ServeHTTP(w, r)
	})
	c.paths.HandleFunc("GET /enter", c.enter)

	page(c, "/{$}", Viewer, "inbox", (*visit).inbox)
	page(c, "/badge", Viewer, "badge", func(*visit) (struct{}, error) { return struct{}{}, nil })
	page(c, "/activity", Viewer, "activity", (*visit).activity)
	page(c, "/activity/{seq}", Viewer, "entry", (*visit).entry)
	page(c, "/tools", Viewer, "tools", (*visit).tools)
	page(c, "/servers", Viewer, "servers", (*visit).servers)
	page(c, "/servers/detail", Admin, "server", (*visit).server)
	page(c, "/vault", Viewer, "vault", (*visit).vaults)
	page(c, "/chats", Viewer, "chats", (*visit).conversations)
	page(c, "/approvers", Approver, "approvers", (*visit).approvers)

	c.action("/leave", Viewer, (*visit).leave)
	c.action("/requests", Approver, (*visit).decide)
	c.action("/tools/accept", Admin, (*visit).accept)
	c.action("/servers/check", Admin, (*visit).check)
	c.action("/chats", Approver, (*visit).send)
	c.action("/approvers/add", Approver, (*visit).enrol)
	c.action("/approvers/remove", Admin, (*visit).unenrol)
	c.action("/approvers/revoke", Approver, (*visit).revoke)
	return c
}

// Close ends the console's reading of the store.
func (c *Console) Close() error {
	c.tally.close()
	return c.desk.Close()
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	c.paths.ServeHTTP(w, r)
}

func (c *Console) enter(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodHead { // a check of the link must not use it up
		return
	}
	link, err := take[session](c.tickets, forLink, r.URL.Query().Get("link"))
	if err == nil {
		err = c.Start(w, r, link.Person, "")
	}
	if err != nil {
		c.turnAway(w, r, err)
	}
}

// visit is one request of a person who is signed in.
type visit struct {
	*Console
	me *Person
	w  http.ResponseWriter
	r  *http.Request
}

func (v *visit) field(name string) string { return v.r.FormValue(name) }

var (
	errRole = errors.New("your role does not allow this")
	// errAbsent is also the answer for what is someone else's, so that it does not show to exist.
	errAbsent = errors.New("there is nothing here, or it is not yours to see")
)

func statusOf(err error) int {
	switch {
	case errors.Is(err, ErrSignedOut), errors.Is(err, errNoTicket):
		return http.StatusUnauthorized
	case errors.Is(err, errRole):
		return http.StatusForbidden
	case errors.Is(err, errAbsent), errors.Is(err, secret.ErrNotFound):
		return http.StatusNotFound
	}
	return http.StatusUnprocessableEntity
}

// admit is the one way in: it takes both halves of a session.
func (c *Console) admit(w http.ResponseWriter, r *http.Request) (*visit, error) {
	s, err := c.session(r)
	switch {
	case err != nil && !errors.Is(err, ErrSignedOut):
		slog.Warn("the console cannot read its sessions", "error", err)
		return nil, errors.New("the store cannot be read; try again shortly")
	case err != nil || !s.hasKey(r.Header.Get(keyHeader)):
		return nil, ErrSignedOut
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	return &visit{c, &s.Person, w, r}, nil
}

// page serves what load returns, through the template of that name.
func page[T any](c *Console, path string, role Role, name string, load func(*visit) (T, error)) {
	c.paths.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		v, err := c.admit(w, r)
		if err != nil {
			if _, err := c.session(r); err == nil && r.Header.Get(keyHeader) == "" {
				render(w, http.StatusOK, "shell", struct{}{}) // whose script asks again, with the key
				return
			}
			c.turnAway(w, r, err)
			return
		}
		var data T
		if err = errRole; v.me.Is(role) {
			data, err = load(v)
		}
		if err != nil {
			render(w, statusOf(err), "problem", framed(v, err.Error()))
			return
		}
		render(w, http.StatusOK, name, framed(v, data))
	})
}

// reply is what the script gets for a form.
type reply struct {
	Message string `json:"message,omitzero"`
	// Next is the page to show, if not the same one.
	Next string     `json:"next,omitzero"`
	Sign *challenge `json:"sign,omitzero"`
}

func done(format string, args ...any) reply { return reply{Message: fmt.Sprintf(format, args...)} }

func (c *Console) action(path string, role Role, act func(*visit) (reply, error)) {
	c.paths.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var out reply
		v, err := c.admit(w, r)
		if err == nil && !v.me.Is(role) {
			err = errRole
		}
		if err == nil {
			err = r.ParseForm()
		}
		if err == nil {
			out, err = act(v)
		}
		status := http.StatusOK
		if sign, ok := errors.AsType[*challenge](err); ok {
			status, out = http.StatusPreconditionRequired, reply{Sign: sign}
		} else if err != nil {
			status, out = statusOf(err), reply{Message: err.Error()}
		}
		out.Message = sentence(out.Message)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(rawjson.From(out)) // the browser has gone
	})
}

func (v *visit) leave() (reply, error) { return reply{Next: "/"}, v.end(v.w, v.r) }
