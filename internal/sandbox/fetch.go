package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"sluice/internal/config"
	"sluice/internal/durable"
	"sluice/internal/textfile"
)

const fetchTimeout = 5 * time.Minute

// fetch lets an npx or uvx server start although its sandbox shuts out the
// registry, or the settings for it. The package is installed into the server's
// private folder by a run that has the network but none of the listed folders or
// of the server's variables, and the server then starts offline.
//
// That happens once, in an empty folder: a later run with the network could be
// made to carry out whatever the server had left there.
func (r *rules) fetch() error {
	if r.installer == nil {
		return nil
	}
	folder := filepath.Dir(r.private)
	unlock, err := lockedfile.MutexAt(filepath.Join(folder, "lock")).Lock()
	if err != nil {
		return err
	}
	defer unlock()
	// It names the registry, which is part of the key to npm's cache, and marks the fetch as done.
	settings := filepath.Join(folder, "npmrc")
	if resolve(settings) == "" {
		lines, err := registries(config.ExpandHome("~"))
		if err != nil {
			return err
		}
		if err := r.install(); err != nil {
			return fmt.Errorf("fetching its package failed (its log says why): %w", err)
		}
		if err := durable.WriteFile(settings, []byte(lines), 0o600); err != nil {
			return err
		}
	}
	r.read = append(r.read, settings, resolve(config.ExpandHome("~/.config/uv")))
	r.Env = setenv(setenv(setenv(r.Env, "npm_config_userconfig", settings), "npm_config_offline", "true"), "UV_OFFLINE", "1")
	return nil
}

// registries returns the lines of a folder's .npmrc that name a registry, without credentials.
func registries(folder string) (string, error) {
	path := filepath.Join(folder, ".npmrc")
	if !regular(path) {
		return "", nil
	}
	npmrc, err := textfile.Read(path, 1<<20)
	return registryLines(string(npmrc)), err
}

// As in npm, either of CR and LF ends a line, and a password runs to the last @ before the path.
var (
	registryLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|[\r\n])[ \t\x{feff}]*((?:@[^:=\s]+:)?registry[ \t]*=[^\r\n]*)`)
	})
	userInfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`//[^/]*@`) })
)

func registryLines(npmrc string) string {
	var lines []string
	for _, match := range registryLine().FindAllStringSubmatch(npmrc, -1) {
		lines = append(lines, userInfo().ReplaceAllString(match[1], "//"))
	}
	return strings.Join(lines, "\n")
}

func (r *rules) install() error {
	if err := errors.Join(os.RemoveAll(r.private), os.Mkdir(r.private, 0o700)); err != nil {
		return err
	}
	run := *r
	run.Argv, run.Dir, run.write = r.installer, r.private, []string{r.private}
	run.Narrow = &config.Sandbox{Write: config.Folders{}}
	run.read = append(r.runtime(), resolve(config.ExpandHome("~/.npmrc")), resolve(config.ExpandHome("~/.config/uv")))
	run.Env = slices.DeleteFunc(slices.Clone(r.Env), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !matches(strings.Fields(base+" NPM_CONFIG_* UV_*"), name)
	})
	run.Env = setenv(run.Env, "UV_PYTHON_DOWNLOADS", "never")
	p, err := run.start()
	if err != nil {
		return err
	}
	defer p.Stdout.Close()
	defer p.Kill()
	_ = p.Stdin.Close()
	go func() { _, _ = io.Copy(io.Discard, p.Stdout) }()
	select {
	case <-p.done:
		return p.err
	case <-r.Cancel:
		return errors.New("it was cancelled")
	case <-time.After(fetchTimeout):
		return fmt.Errorf("it took longer than %v", fetchTimeout)
	}
}

// valued lists the options of npx and uvx that take the next argument.
const valued = `-p --package --registry --from -w --with --with-requirements --with-editable --python -c --constraints --overrides
	--index -i --index-url --default-index --extra-index-url -f --find-links --index-strategy --prerelease --exclude-newer --loglevel`

// fetchCommand returns a command that installs the server's package and does
// not run it, or nil if there is nothing to install.
func (r *rules) fetchCommand() ([]string, error) {
	runner := filepath.Base(r.Argv[0])
	if runner != "npx" && runner != "uvx" {
		return nil, nil
	}
	argv, rest := []string{r.Argv[0]}, r.Argv[1:]
	for ; len(rest) > 1 && strings.HasPrefix(rest[0], "-"); rest = rest[1:] {
		if slices.Contains(strings.Fields(valued), rest[0]) {
			argv, rest = append(argv, rest[:2]...), rest[1:]
		} else if rest[0] != "--" {
			argv = append(argv, rest[0])
		}
	}
	if len(rest) == 0 || strings.HasPrefix(rest[0], "-") {
		return nil, nil
	}
	name := rest[0]
	gives := func(options ...string) bool {
		return slices.ContainsFunc(argv, func(arg string) bool { return slices.Contains(options, strings.Split(arg, "=")[0]) })
	}
	from := func(options ...string) {
		if !gives(options...) {
			argv = append(argv, options[0], name)
		}
	}
	if runner == "uvx" {
		from("--from")
		return append(argv, "python", "-c", ""), nil
	}
	// npx prefers what the project has installed, and a registry's package of that name may be a stranger's.
	for dir := r.Dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if modules := filepath.Join(dir, "node_modules"); resolve(filepath.Join(modules, name))+resolve(filepath.Join(modules, ".bin", name)) != "" {
			r.read = append(r.read, r.reach(modules), r.reach(filepath.Join(dir, "package.json")))
			return nil, nil
		}
		if lines, err := registries(dir); err != nil {
			return nil, err
		} else if lines != "" && dir != config.ExpandHome("~") && !gives("--registry") {
			return nil, fmt.Errorf("%s/.npmrc names a registry, which the sandbox would not use; install the package in that project, or give npx --registry", dir)
		}
	}
	from("--package", "-p")
	return append(argv, "--", "node", "-e", "0"), nil
}
