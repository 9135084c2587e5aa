package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sluice/internal/adopt"
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/hostconfig"
	"sluice/internal/keys"
	"sluice/internal/oauth"
	"sluice/internal/policy"
	"sluice/internal/secret"
)

// used reports whether the home has had its first use.
func (a *app) used() bool {
	return a.config.Store != "" || slices.ContainsFunc([]string{a.home.Keys(), a.home.Store()}, func(path string) bool {
		_, err := os.Lstat(path)
		return !errors.Is(err, os.ErrNotExist)
	})
}

// newPlan makes no state where there is none, so that a plan that is declined leaves nothing.
func (a *app) newPlan() (*adopt.Plan, error) {
	if err := a.load(); err != nil {
		return nil, err
	}
	if !a.used() {
		return adopt.NewPlan(a.config, func(string) (string, error) { return "", secret.ErrNotFound }), nil
	}
	vault, err := a.vault()
	if err != nil {
		return nil, err
	}
	return adopt.NewPlan(a.config, vault.Value), nil
}

// selfPath is where a host finds this binary.
func selfPath() (string, error) {
	self, err := os.Executable()
	if found, _ := exec.LookPath("sluice"); filepath.IsAbs(found) && sameFile(found, self) {
		return found, nil // a package manager's link outlives the version that it leads to
	} else if strings.Contains(filepath.ToSlash(self), "/go-build") {
		err = errors.New("hosts cannot use a binary that `go run` deletes; run `go install ./cmd/sluice` first")
	}
	return self, err
}

// launcher is how a host reaches this binary and this home, without the shell's PATH and variables.
func (a *app) launcher() (l hostconfig.Launcher, err error) {
	if l.Command, err = selfPath(); err != nil {
		return l, err
	}
	l.Env = map[string]string{}
	for _, name := range []string{"SLUICE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "SLUICE_PASSPHRASE_FILE"} {
		if value := os.Getenv(name); value != "" && (l.Env["SLUICE_HOME"] == "" || strings.HasPrefix(name, "SLUICE_")) {
			if l.Env[name], err = filepath.Abs(value); err != nil {
				return l, err
			}
		}
	}
	state, err := a.open()
	if err != nil {
		return l, err
	}
	switch protection := state.Keys.Protection(); {
	case protection == keys.Keyring && runtime.GOOS == "linux":
		l.Forward = []string{"DBUS_SESSION_BUS_ADDRESS"}
	case protection == keys.Passphrase && l.Env["SLUICE_PASSPHRASE_FILE"] == "":
		if os.Getenv("SLUICE_PASSPHRASE") == "" {
			return l, errors.New("a host cannot type the keys' passphrase; set SLUICE_PASSPHRASE_FILE to a file that holds it, and try again")
		}
		l.Forward = []string{"SLUICE_PASSPHRASE"}
		a.say("Each host needs SLUICE_PASSPHRASE in its environment, or Sluice cannot open its keys.")
	}
	return l, nil
}

func localCaller() *policy.Caller { return &policy.Caller{Name: "local", Front: "cli"} }

// surveyed is a source's report, and what would become of a call to each of its tools.
type surveyed struct {
	gate.Report
	calls []string
}

// survey starts some servers, which need not be in sluice.yaml, and reports on each by name.
func (a *app) survey(ctx context.Context, servers config.Servers) (map[string]surveyed, error) {
	loaded, cfg := a.config, *a.config
	cfg.Servers, a.config = servers, &cfg
	defer func() { a.config = loaded }()
	names := slices.Collect(maps.Keys(servers))
	ended, end := context.WithCancel(ctx)
	end() // so that the gate does not follow the file
	g, err := a.gate(ended, names...)
	if err != nil {
		return nil, err
	}
	reports := map[string]surveyed{}
	for _, report := range g.Survey(ctx, &gate.Peer{Caller: localCaller(), Sources: names}) {
		s := surveyed{Report: report}
		for _, o := range report.Tools {
			s.calls = append(s.calls, g.Outlook(localCaller(), o))
		}
		reports[report.Source.Name] = s
	}
	return reports, ctx.Err()
}

// adoptSources stores a plan's secrets, tries its sources, and saves those that work in sluice.yaml.
func (a *app) adoptSources(ctx context.Context, plan *adopt.Plan) (map[string]surveyed, error) {
	vault, err := a.vault()
	if err != nil {
		return nil, err
	}
	owner := secret.AsOwner(person())
	if err := plan.StoreSecrets(vault, owner); err != nil {
		return nil, err
	}
	reports, err := a.trySources(ctx, plan.Sources)
	if err == nil {
		err = plan.Save(a.home.Config())
	}
	for _, s := range plan.Sources {
		if err != nil {
			s.Err, s.SignIn = err, false
		}
	}
	return reports, errors.Join(err, plan.DropSecrets(vault, owner))
}

func (a *app) trySources(ctx context.Context, sources []*adopt.Source) (map[string]surveyed, error) {
	servers := config.Servers{}
	for _, s := range sources {
		servers[s.Name], _ = s.Trial()
	}
	a.say("Starting %s…", strings.Join(slices.Sorted(maps.Keys(servers)), ", "))
	reports, err := a.survey(ctx, servers)
	if err != nil {
		return nil, err
	}
	for _, s := range sources {
		s.Err = reports[s.Name].Err
		if s.SignIn = oauth.Wanted(s.Err) && s.Server.SignsIn(); s.SignIn && a.interactive() {
			if s.Err = a.login(ctx, s.Name, servers[s.Name]); s.Err == nil {
				again, err := a.survey(ctx, config.Servers{s.Name: servers[s.Name]})
				if err != nil {
					return nil, err
				}
				reports[s.Name], s.Err = again[s.Name], again[s.Name].Err
			}
		}
		if s.Err != nil && s.SignIn {
			s.Err = fmt.Errorf("%w; import it again once you are signed in", s.Err)
		} else if unknown := s.Unknown(); s.Err != nil && len(unknown) > 0 {
			s.Err = fmt.Errorf("%w; it was tried without %s, which you can set in this shell for another try", s.Err, strings.Join(unknown, ", "))
		}
	}
	return reports, ctx.Err()
}
