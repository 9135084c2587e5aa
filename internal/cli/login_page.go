package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/console"
	"sluice/internal/front"
	"sluice/internal/oauth"
)

func init() {
	serveExtras = append(serveExtras, serveConnections)
	consoleExtras = append(consoleExtras, func(a *app, c *console.Console) {
		c.Connections = func() string {
			if a.personalSources() == nil {
				return ""
			}
			return oauth.PagePath
		}
	})
}

// credentials returns a server's logins and personal keys. The vault is open.
func (a *app) credentials(name string, server *config.Server) *oauth.Source {
	return a.logins.Source(oauth.Options{Name: name, Server: server, Command: selfCommand, Site: a.site})
}

// site is the address at which people's browsers reach `sluice serve`, or "".
func (a *app) site() string {
	local := *cmp.Or(a.listening.Load(), new(string))
	// The console's links say localhost, and so its sessions are for that name.
	return cmp.Or(a.settings().HTTP.URL, strings.Replace(local, "http://127.0.0.1:", "http://localhost:", 1))
}

// personalSources are those that take each person's own credentials.
func (a *app) personalSources() (personal []*oauth.Source) {
	servers := a.settings().Servers
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if server := servers[name]; server.PerUser() && !server.Disabled {
			personal = append(personal, a.credentials(name, server))
		}
	}
	return personal
}

// serveConnections mounts the page on which people connect their own accounts.
func serveConnections(_ context.Context, a *app, _ *front.HTTP, paths *http.ServeMux) error {
	sessions := console.OpenSessions(a.state)
	page := &oauth.Page{Logins: a.logins, Sources: a.personalSources, Entrance: a.signInPath}
	page.Visitor = func(r *http.Request) (string, error) {
		identify := sessions.Person
		if r.Method == http.MethodPost {
			identify = sessions.Submitter
		}
		p, err := identify(r)
		if errors.Is(err, console.ErrSignedOut) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return p.Handle(), nil
	}
	page.Mount(paths)
	return nil
}
