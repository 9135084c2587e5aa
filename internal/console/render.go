package console

import (
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"sluice/internal/approval"
	"sluice/internal/gate"
	"sluice/internal/pin"
	"sluice/internal/visible"
)

//go:embed assets templates
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"json": visible.JSON, "label": pin.Label, "fingerprint": approval.Fingerprint, "sentence": sentence,
		"join": strings.Join, "word": gate.ShellWord,
		"iso":    func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"hash":   func(h string) string { return fmt.Sprintf("%.12s", strings.TrimPrefix(h, "sha256:")) },
		"count":  count,
		"micros": micros,
	}).ParseFS(files, "templates/*.html"))
})

// render escapes hidden characters over the whole page, so that no template can forget to.
func render[T any](w http.ResponseWriter, status int, name string, data T) {
	var b strings.Builder
	if err := templates().ExecuteTemplate(&b, name, data); err != nil {
		slog.Error("a console page failed", "page", name, "error", err)
		http.Error(w, "the page could not be made", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, visible.Text(b.String())) // the browser has gone
}

// frame is a page's data, and what surrounds every page.
type frame[T any] struct {
	Page T
	Me   *Person
	// Section is the first part of the path, and Title the name of its tab.
	Section, Title string
	Tabs           []tab
	Waiting        int
	Connections    string
}

type tab struct {
	Section, Title string
	Key, Badge     int
}

func framed[T any](v *visit, data T) frame[T] {
	f := frame[T]{Page: data, Me: v.me, Connections: offered(v.Connections)}
	f.Section, _, _ = strings.Cut(v.r.URL.Path[1:], "/")
	inbox, err := v.waiting()
	if err != nil { // the page says so, if it needs the store too
		inbox = &approval.Inbox{}
	}
	f.Waiting = len(inbox.Requests)
	f.Tabs = []tab{
		{"", "Inbox", 1, f.Waiting}, {"activity", "Activity", 2, 0}, {"tools", "Tools", 3, len(inbox.Drift)},
		{"servers", "Servers", 4, 0}, {"vault", "Vault", 5, 0}, {"chats", "Chats", 6, 0},
	}
	if v.me.Is(Approver) {
		f.Tabs = append(f.Tabs, tab{"approvers", "Approvers", 7, 0})
	}
	for _, t := range f.Tabs {
		if t.Section == f.Section {
			f.Title = t.Title
		}
	}
	return f
}

func offered(path func() string) string {
	if path == nil {
		return ""
	}
	return path()
}

// turnAway tells a stranger how to get in, and nothing about this machine.
func (c *Console) turnAway(w http.ResponseWriter, r *http.Request, err error) {
	data := struct{ Why, Address, SignIn string }{"You are not signed in", scheme(r) + "://" + r.Host, offered(c.SignIn)}
	status := statusOf(err)
	if errors.Is(err, errNoTicket) {
		data.Why = "This link has expired, or was already used"
	} else if !errors.Is(err, ErrSignedOut) {
		data.Why, status = "The store cannot be reached", http.StatusServiceUnavailable
	} else if data.SignIn != "" {
		data.SignIn += "?next=" + url.QueryEscape(r.URL.RequestURI())
	}
	render(w, status, "signed-out", data)
}

// sentence makes an error fit to show.
func sentence(text string) string {
	if text = visible.Text(text); text != "" && 'a' <= text[0] && text[0] <= 'z' && !strings.ContainsAny(strings.Fields(text)[0], "/:_") {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}

func count(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func micros(n int64) string {
	switch {
	case n < 10_000:
		return fmt.Sprintf("%.1f ms", float64(n)/1e3)
	case n < 1_000_000:
		return fmt.Sprintf("%d ms", n/1000)
	}
	return fmt.Sprintf("%.1f s", float64(n)/1e6)
}
