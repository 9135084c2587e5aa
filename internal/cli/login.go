package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/oauth"
	"sluice/internal/policy"
	"sluice/internal/source/upstream"
	"sluice/internal/visible"
)

func init() { register(loginCommand, logoutCommand, loginsCommand) }

type loginFlags struct {
	name, user        string
	device, noBrowser bool
}

func (f *loginFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "name", "", "with a URL, the `name` that sluice wrap was given")
	cmd.Flags().StringVar(&f.user, "user", "", "the `person`, for a source with each person's own credentials (default: local)")
}

// target returns the source that a name or a wrapped URL stands for. Its server is nil if the name is unknown.
func (f *loginFlags) target(a *app, word string) (name string, server *config.Server, err error) {
	if err := a.load(); err != nil {
		return "", nil, err
	} else if !strings.Contains(word, "://") && f.name != "" {
		return "", nil, usagef("--name is for a URL")
	} else if !strings.Contains(word, "://") {
		return word, a.config.Servers[word], nil
	}
	if server, err = wrappedServer([]string{word}); err != nil {
		return "", nil, err
	}
	name = cmp.Or(f.name, upstream.NameOf(server))
	return name, server, config.CheckName(name)
}

func (f *loginFlags) person(server *config.Server) string {
	if server.PerUser() {
		return cmp.Or(f.user, "local")
	}
	return f.user
}

func loginCommand(a *app) *cobra.Command {
	var f loginFlags
	var given config.Auth
	cmd := &cobra.Command{
		Use:   "login SOURCE|URL",
		Short: "Sign in to a remote server",
		Long: "Sign in to a configured source, or to a URL that `sluice wrap` guards. The tokens go in the vault,\n" +
			"and running hosts use them at once. It also asks for a person's own keys, where the source takes them.",
		Example: "  sluice login tracker\n  sluice login https://tracker.example/mcp --no-browser\n  sluice login tracker --user u1024",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, configured, err := f.target(a, args[0])
			if err != nil {
				return err
			} else if configured == nil {
				return fmt.Errorf("unknown source %q in %s; %s, or give the URL of a wrapped server", name, a.home.Config(),
					strings.TrimSuffix(config.Suggest(name, slices.Sorted(maps.Keys(a.config.Servers))), "?"))
			}
			server, auth := *configured, *cmp.Or(configured.Auth, &config.Auth{})
			auth.ClientID, auth.Issuer = cmp.Or(given.ClientID, auth.ClientID), cmp.Or(given.Issuer, auth.Issuer)
			if auth.RedirectURI = cmp.Or(given.RedirectURI, auth.RedirectURI); given.Scopes != nil {
				auth.Scopes = strings.Fields(strings.Join(given.Scopes, " "))
			}
			if err := auth.Check(); err != nil {
				return usageError{err}
			}
			server.Auth = &auth
			return a.loginWith(cmd.Context(), name, &server, &f)
		},
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.noBrowser, "no-browser", false, "print the page to open on any machine, and read back the address that it ends at")
	flags.BoolVar(&f.device, "device", false, "sign in with a device code, if the provider offers them")
	flags.StringSliceVar(&given.Scopes, "scope", nil, "the `scopes` to ask for, in place of those that the server suggests")
	flags.StringVar(&given.ClientID, "client-id", "", "the `id` of a client that is registered already")
	flags.StringVar(&given.Issuer, "issuer", "", "the `URL` of the only authorization server to use; it may be on a private network")
	flags.StringVar(&given.RedirectURI, "redirect-uri", "", "the loopback `URL` that the client is registered with")
	return cmd
}

// login signs a person in to a server, which need not be in sluice.yaml yet.
func (a *app) login(ctx context.Context, name string, server *config.Server) error {
	return a.loginWith(ctx, name, server, &loginFlags{})
}

func (a *app) loginWith(ctx context.Context, name string, server *config.Server, f *loginFlags) error {
	keys := server.PersonalKeys()
	switch {
	case f.user != "" && !server.PerUser():
		return usagef("all callers share one login to %s; give it auth: {per_user: true} for one each", name)
	case keys == nil && server.URL == "":
		return fmt.Errorf("%s runs on this machine, so it has no sign-in; it takes its keys from env", name)
	case keys == nil && !server.SignsIn():
		return fmt.Errorf("%s has an Authorization header or a password in its settings; remove that to sign in", name)
	}
	vault, err := a.vault()
	if err != nil {
		return err
	}
	source, user := a.credentials(name, server), f.person(server)
	if err := a.askKeys(source, user, keys); err != nil || !server.SignsIn() {
		return err
	}
	list := func(with upstream.Credentials) (*gate.Catalog, error) {
		o := a.upstreamOptions(gate.New(a.state, vault), a.config, name, server)
		o.Credentials, o.Echo = with, nil
		session := upstream.New(o)
		defer session.Close() //nolint:errcheck // only its log file can fail to close
		defer context.AfterFunc(ctx, func() { _ = session.Close() })()
		return session.Probe(&policy.Caller{Name: cmp.Or(user, "local"), Front: "cli"}, "modern")
	}

	attempt := &oauth.Attempt{By: person(), Person: user, Device: f.device}
	// A server that lists its tools to anyone may still want a login for calls.
	if _, err := list(attempt); keys != nil && !oauth.Wanted(err) && (server.Auth == nil || !server.Auth.PerUser) {
		return a.logins.Redact(err)
	}
	release := func() {}
	attempt.Show = func(p oauth.Prompt) { release = a.prompt(name, p, !f.noBrowser) }
	err = source.Login(ctx, attempt)
	if ctx.Err() == nil {
		release()
	}
	if err != nil {
		return a.logins.Redact(fmt.Errorf("cannot sign in to %s: %w", name, err))
	}
	catalog, err := list(source)
	if err != nil {
		return a.logins.Redact(fmt.Errorf("the login is stored, but %s cannot be listed with it: %w", name, err))
	}
	a.say("Signed in to %s. Tools on offer: %d.", name, len(catalog.Tools))
	return nil
}

func (a *app) askKeys(source *oauth.Source, user string, keys []string) (err error) {
	if keys == nil {
		return nil
	}
	values := map[string]string{}
	for _, key := range keys {
		question := fmt.Sprintf("%s's key %q for %s:", user, key, source.Name)
		if a.interactive() || len(keys) == 1 {
			values[key], err = a.readHidden(question)
		} else {
			values[key], _ = a.ask(question) // one a line; SetKeys names any that is missing
		}
		if err != nil {
			return err
		}
	}
	if err := source.SetKeys(person(), user, values); err != nil {
		return err
	}
	a.say("Stored %s's keys for %s.", user, source.Name)
	return nil
}

// prompt tells the person how to sign in. release gives standard input back, for any later question.
func (a *app) prompt(name string, p oauth.Prompt, browser bool) (release func()) {
	scopes := ""
	if len(p.Scopes) > 0 {
		scopes = ", for the scopes " + strings.Join(p.Scopes, " ")
	}
	a.say("Sign in to %s at %s%s:", name, p.Issuer, scopes)
	fmt.Fprintf(a.err, "\n  %s\n\n", visible.Line(p.Page))
	if p.Code != "" {
		a.say("Open that on any machine. The code is %s.", p.Code)
		return func() {}
	} else if browser && openBrowser(p.Page) {
		a.say("Waiting for the browser. If none opens, try again with --no-browser.")
		return func() {}
	}
	a.say("Open that on any machine. If it ends at a page that does not load, paste that page's address here.")
	over, read := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(read)
		for {
			address, ended := a.ask(">")
			select {
			case <-over:
				return
			default:
			}
			if address != "" {
				err := p.Paste(address)
				if err == nil {
					return
				}
				a.say("%v", err)
			}
			if ended != nil {
				return
			}
		}
	}()
	return func() {
		close(over)
		select {
		case <-read:
		case <-time.After(100 * time.Millisecond):
			if a.interactive() {
				a.say("Press Enter to go on.")
				<-read
			}
		}
	}
}

func logoutCommand(a *app) *cobra.Command {
	var f loginFlags
	cmd := &cobra.Command{
		Use:     "logout SOURCE|URL",
		Short:   "End a login, and forget its tokens",
		Example: "  sluice logout tracker\n  sluice logout tracker --user u1024",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, server, err := f.target(a, args[0])
			if err != nil {
				return err
			} else if _, err := a.vault(); err != nil {
				return err
			}
			server = cmp.Or(server, config.NewServer()) // a login outlives its source
			found, err := a.credentials(name, server).Logout(cmd.Context(), person(), f.person(server))
			if err != nil {
				return a.logins.Redact(err)
			} else if !found {
				return errors.New("there is no such login; `sluice logins` lists them")
			}
			a.say("Signed out of %s.", name)
			return nil
		},
	}
	f.add(cmd)
	return cmd
}

func loginsCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "logins",
		Short:   "List logins, and the servers that want one",
		Example: "  sluice logins",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if _, err := a.vault(); err != nil {
				return err
			}
			all, err := a.logins.List()
			if err != nil {
				return err
			}
			return list(a, l, all, []string{"SOURCE", "USER", "STATE", "ISSUER", "SCOPES"}, func(s *oauth.Status) []string {
				return []string{s.Source, cmp.Or(s.Person, "(all)"), s.State, s.Issuer, strings.Join(s.Scopes, " ")}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}
