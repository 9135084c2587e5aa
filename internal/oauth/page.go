package oauth

import (
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"sluice/internal/keys"
	"sluice/internal/rawjson"
)

const (
	// PagePath is where Page is served.
	PagePath     = "/connect"
	callbackPath = PagePath + "/callback"
	flowCookie   = "sluice-connect"
)

// Page lets people connect their own accounts and keys in a browser. Its
// address grants nothing: it acts only for the person whom the visitor has signed in as.
type Page struct {
	Logins *Logins
	// Sources returns those that use each person's own credentials.
	Sources func() []*Source
	// Visitor returns who sent a request, or "" for a stranger. A POST must also show that
	// the person meant it, by the session key that the page puts in its forms.
	Visitor func(*http.Request) (person string, err error)
	// Entrance returns the path at which a stranger signs in, or "".
	Entrance func() string
}

// Mount adds the page's paths.
func (p *Page) Mount(paths *http.ServeMux) {
	paths.Handle("GET "+PagePath, p.asVisitor(p.show))
	paths.Handle("POST "+PagePath, p.asVisitor(p.act))
	paths.Handle("GET "+callbackPath, p.asVisitor(p.comeBack))
}

// view is what page.html shows.
type view struct {
	Title, Notice  string
	Link, LinkText string
	Person         string
	Connections    []connection
	Nonce          string
}

type connection struct {
	Source, State string
	Keys          []string
	// Login means that there is a sign-in to offer, and Connected that there is something to remove.
	Login, Connected bool
}

//go:embed page.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageText)) })

func render(w http.ResponseWriter, status int, v view) {
	v.Nonce = rand.Text()
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'nonce-"+v.Nonce+"'; script-src 'nonce-"+v.Nonce+"'")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, v) // it fails only when the visitor has left
}

func (p *Page) asVisitor(serve func(w http.ResponseWriter, r *http.Request, person string) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		person, err := p.Visitor(r)
		switch meant := r.FormValue("user"); {
		case err != nil:
		case person == "" && p.Entrance() != "":
			render(w, http.StatusUnauthorized, view{Title: "Sign in to Sluice first", LinkText: "Sign in",
				Link: p.Entrance() + "?" + url.Values{"next": {PagePath + "?" + r.URL.RawQuery}}.Encode()})
		case person == "":
			render(w, http.StatusUnauthorized, view{Title: "Sign in to Sluice first", Notice: "Open a link from `sluice console --url` in this browser, then load this page again."})
		case meant != "" && meant != person:
			render(w, http.StatusForbidden, view{Title: "This link is for someone else", Notice: "You are signed in as " + person + ". Nothing was connected."})
		default:
			err = serve(w, r, person)
		}
		if err != nil {
			render(w, http.StatusBadRequest, view{Title: "That did not work", Notice: p.Logins.Redact(err).Error(), Link: PagePath, LinkText: "Back"})
		}
	})
}

func (p *Page) source(name string) (*Source, error) {
	all := p.Sources()
	if i := slices.IndexFunc(all, func(s *Source) bool { return s.Name == name }); i >= 0 {
		return all[i], nil
	}
	return nil, errors.New("no source of that name takes your own credentials")
}

func (p *Page) show(w http.ResponseWriter, r *http.Request, person string) error {
	logins, err := p.Logins.list(`WHERE person = $1`, person)
	if err != nil {
		return err
	}
	v := view{Title: "Your connections", Person: person}
	for _, s := range p.Sources() {
		if only := r.FormValue("source"); only != "" && only != s.Name {
			continue
		}
		c := connection{Source: s.Name, State: "connected", Keys: s.Server.PersonalKeys(), Login: s.auth.PerUser}
		for _, key := range c.Keys {
			if s.HasKey(person, key) {
				c.Connected = true
			} else {
				c.State = "needs your key"
			}
		}
		if a, err := s.account(person); err == nil { // which may need the keys
			if i := slices.IndexFunc(logins, func(l *Status) bool { return l.id == a.id }); i >= 0 {
				c.Login, c.Connected = true, c.Connected || a.login != nil
				if logins[i].State != SignedIn {
					c.State = logins[i].State
				}
			} else if c.Login {
				c.State = NeedsSignIn
			}
		}
		v.Connections = append(v.Connections, c)
	}
	if v.Connections == nil {
		v.Notice = "No source here takes your own credentials."
	}
	render(w, http.StatusOK, v)
	return nil
}

func (p *Page) act(w http.ResponseWriter, r *http.Request, person string) error {
	s, err := p.source(r.PostFormValue("source"))
	if err != nil {
		return err
	}
	switch r.PostFormValue("action") {
	case "login":
		return p.setOut(w, r, s, person)
	case "logout":
		_, err = s.Logout(r.Context(), person, person)
	default:
		values := map[string]string{}
		for _, key := range s.Server.PersonalKeys() {
			values[key] = r.PostFormValue("key:" + key)
		}
		err = s.SetKeys(person, person, values)
	}
	if err == nil {
		showAgain(w, r, s)
	}
	return err
}

func showAgain(w http.ResponseWriter, r *http.Request, s *Source) {
	http.Redirect(w, r, PagePath+"?"+url.Values{"source": {s.Name}}.Encode(), http.StatusSeeOther)
}

func (p *Page) box() keys.Box { return p.Logins.ring.Box("sign-in flows") }

// setOut sends the visitor to the provider. The flow travels sealed in their
// cookie, so it ends only in the browser that began it, and on any replica.
func (p *Page) setOut(w http.ResponseWriter, r *http.Request, s *Source, person string) error {
	a, err := s.account(person)
	if err != nil {
		return err
	} else if s.Site() == "" {
		return errors.New("the provider needs an address to send you back to; an administrator must set http.url")
	}
	f, page, err := a.begin(r.Context(), s.Site()+callbackPath, challenge{})
	if err != nil {
		return fmt.Errorf("cannot sign in to %s: %w", s.Name, err)
	}
	sealed := base64.RawURLEncoding.EncodeToString(p.box().Seal(rawjson.From(f), []byte(person)))
	if len(sealed) > 4000 {
		return errors.New("this sign-in is too large for a browser's cookie; an administrator can run it with `sluice login --user`")
	}
	http.SetCookie(w, &http.Cookie{
		Name: flowCookie, Value: sealed, Path: callbackPath, MaxAge: int(flowTime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(s.Site(), "https:"),
	})
	http.Redirect(w, r, page, http.StatusSeeOther)
	return nil
}

func (p *Page) comeBack(w http.ResponseWriter, r *http.Request, person string) error {
	cookie, err := r.Cookie(flowCookie)
	if err != nil {
		return errOtherFlow
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // Open refuses what is left of a bad one
	f := new(flow)
	if plain, err := p.box().Open(sealed, []byte(person)); err != nil || json.Unmarshal(plain, f) != nil {
		return errOtherFlow
	}
	s, err := p.source(f.Source)
	if err != nil {
		return err
	}
	a, err := s.account(person)
	if err != nil {
		return err
	}
	if err := a.finish(r.Context(), person, f, r.URL.Query()); err != nil {
		return err
	}
	http.SetCookie(w, &http.Cookie{Name: flowCookie, Path: callbackPath, MaxAge: -1})
	showAgain(w, r, s)
	return nil
}
