package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"sluice/internal/config"
	"sluice/internal/console"
	"sluice/internal/front"
	"sluice/internal/oauth"
)

func init() { serveExtras = append(serveExtras, serveConnections) }

// credentials returns a server's logins and personal keys. The vault is open.
func (a *app) credentials(name string, server *config.Server) *oauth.Source {
	return a.logins.Source(oauth.Options{Name: name, Server: server, Command: selfCommand, Site: a.site})
}

// site is the address at which people's browsers reach `sluice serve`, or "".
func (a *app) site() string {
	return cmp.Or(a.settings().HTTP.URL, *cmp.Or(a.listening.Load(), new(string)))
}

// serveConnections mounts the page on which people connect their own accounts.
func serveConnections(_ context.Context, a *app, _ *front.HTTP, paths *http.ServeMux) error {
	sessions := console.OpenSessions(a.state)
	page := &oauth.Page{Logins: a.logins, Entrance: func() string { return "" }}
	page.Visitor = func(r *http.Request) (string, error) {
		p, err := sessions.Person(r)
		if errors.Is(err, console.ErrSignedOut) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return p.Handle(), nil
	}
	page.Sources = func() (personal []*oauth.Source) {
		servers := a.settings().Servers
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			if server := servers[name]; server.PerUser() && !server.Disabled {
				personal = append(personal, a.credentials(name, server))
			}
		}
		return personal
	}
	page.Mount(paths)
	return nil
}
