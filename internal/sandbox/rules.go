package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sluice/internal/config"
)

// rules is a Spec worked out against this machine's files, in terms that every
// platform shares. Its Narrow is never nil, and its paths hold no links.
type rules struct {
	Spec
	program string

	// hidden starts with a folder, unless there is no home and so nothing to hide.
	hidden, readOnly []string
	// pinned is every folder and link on the way to those, which must keep their names.
	pinned []string
	// read and write apply if Narrow limits files.
	read, write []string
	// private is a folder of the server's own, for caches and temporary files.
	private string
	// installer is the command that fetches the server's package into that folder, if it has one.
	installer []string
}

func newRules(spec Spec) (r *rules, err error) {
	r = &rules{Spec: spec}
	if r.Narrow == nil {
		r.Narrow = new(config.Sandbox)
	}
	if r.Dir, err = filepath.Abs(r.Dir); err != nil {
		return nil, fmt.Errorf("the working folder: %w", err)
	}
	if info, err := os.Stat(r.Dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("the working folder %s is missing", r.Dir)
	}
	switch {
	case r.worker:
		r.program, r.read = self(), append([]string{self()}, libraries...)
		return r, nil
	case r.probe:
		return r, r.protect()
	}
	if r.program, err = findProgram(r.Argv[0], r.Dir, r.Env); err != nil || r.Narrow.Unconfined {
		return r, err
	}
	if err := errors.Join(r.protect(), r.grant()); err != nil {
		return nil, err
	}
	// The home itself will do as a working folder: it looks empty.
	for _, path := range []string{resolve(r.program), filepath.Dir(resolve(r.Dir))} {
		if inside(path, r.hidden...) {
			return nil, errors.New("the command or its working folder is in Sluice's home, which servers cannot see; move it elsewhere")
		}
	}
	return r, nil
}

// protect lists what no server may touch.
func (r *rules) protect() error {
	if r.Home.StateDir == "" {
		return nil
	}
	// A folder made later would not be hidden.
	if err := errors.Join(os.MkdirAll(r.Home.StateDir, 0o700), os.MkdirAll(r.Home.ConfigDir, 0o700)); err != nil {
		return err
	}
	// The three files may be links to somewhere else.
	paths := slices.Concat([]string{r.Home.StateDir, r.Home.ConfigDir, r.Home.Config(), r.Home.Keys(), r.Home.Store()}, r.Hide, keyrings())
	if file := resolve(os.Getenv("SLUICE_PASSPHRASE_FILE")); regular(file) {
		paths = append(paths, file)
	}
	if binary, err := os.Executable(); err == nil && resolve(binary) != "" {
		// A server may be Sluice itself.
		if resolve(r.program) == resolve(binary) || strings.Contains(strings.Join(r.Argv, " "), binary) {
			r.readOnly, r.pinned = []string{resolve(binary)}, trail(binary)
		} else {
			paths = append(paths, binary)
		}
	}
	if typed, err := findProgram(os.Args[0], "", os.Environ()); err == nil { // the link by which hosts start Sluice
		r.pinned = append(r.pinned, trail(typed)...)
	}
	for _, path := range paths {
		if target := resolve(path); target != "" {
			r.hidden, r.pinned = append(r.hidden, target), append(r.pinned, trail(path)...)
		}
	}
	r.hidden = outermost(append(r.hidden, aliases(r.hidden)...))
	r.readOnly = slices.DeleteFunc(r.readOnly, func(path string) bool { return inside(path, r.hidden...) })
	r.pinned = slices.DeleteFunc(r.pinned, func(path string) bool { return inside(path, r.hidden...) })
	slices.Sort(r.pinned)
	r.pinned = slices.Compact(r.pinned)
	slices.Reverse(r.pinned)
	return nil
}

// grant lists what a narrowed server may use.
func (r *rules) grant() (err error) {
	if !r.Narrow.LimitsFiles() && !r.Narrow.Network.Limited {
		return nil
	}
	for range 2 { // the second round checks the folders to write against each other
		if r.write, err = r.listed("write", r.Narrow.Write); err != nil {
			return err
		}
	}
	if r.read, err = r.listed("read", r.Narrow.Read); err != nil {
		return err
	}
	r.read = append(r.read, r.runtime()...)

	// The user's caches are no place for it: it could plant code there that other programs run.
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	if r.installer, err = r.fetchCommand(); err != nil {
		return err
	}
	// What it saw under one sandbox must not leave under a looser one.
	id := sha256.Sum256(fmt.Appendf(nil, "%q", []any{
		r.Home.StateDir, cmp.Or(r.Name, strings.Join(r.Argv, " ")), r.installer, r.Narrow.Read, r.Narrow.Write, fmt.Sprint(r.Narrow.Network),
	}))
	// The names are short because programs make sockets in TMPDIR, whose paths may have 108 bytes.
	r.private = filepath.Join(cache, "sluice-run", fmt.Sprintf("%x", id[:6]), "w")
	if err := os.MkdirAll(r.private, 0o700); err != nil {
		return err
	}
	r.private = resolve(r.private)
	r.write = append(r.write, r.private)
	for name, folder := range map[string]string{
		"TMPDIR": "", "XDG_CACHE_HOME": "cache", "npm_config_cache": "npm", "UV_CACHE_DIR": "uv", "UV_TOOL_DIR": "uv-tools",
	} {
		r.Env = setenv(r.Env, name, filepath.Join(r.private, folder))
	}
	return nil
}

func (r *rules) listed(key string, paths config.Folders) (list []string, err error) {
	for _, path := range paths {
		name, err := config.Expand(string(path), nil)
		switch target := resolve(name); {
		case err != nil:
			return nil, fmt.Errorf("sandbox.%s: %w", key, err)
		case name == "" || target == "":
			return nil, fmt.Errorf("sandbox.%s lists %s, which does not exist; make it, or take it off the list", key, path)
		case inside(target, r.hidden...):
			return nil, fmt.Errorf("sandbox.%s lists %s, which is Sluice's own and stays hidden", key, path)
		case r.reach(name) == "":
			return nil, fmt.Errorf("sandbox.%s lists %s, a link that the server could have made; if you mean %s, list that", key, path, target)
		default:
			list = append(list, target)
		}
	}
	return list, nil
}

// reach is resolve for what is to be granted. It returns "" for a link out of a
// folder that the server may write, by which it could widen its next sandbox.
func (r *rules) reach(path string) string {
	target := resolve(path)
	if target == "" || slices.ContainsFunc(trail(path), func(entry string) bool {
		return slices.ContainsFunc(r.write, func(folder string) bool { return inside(entry, folder) && !inside(target, folder) })
	}) {
		return ""
	}
	return target
}

func regular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// resolve returns the absolute path without links, or "" if nothing is there.
func resolve(path string) string {
	if path == "" {
		return ""
	}
	path, _ = filepath.Abs(path)
	target, _ := filepath.EvalSymlinks(path)
	return target
}

// inside reports whether path is one of the folders, or under one.
func inside(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		rest, ok := strings.CutPrefix(path, strings.TrimSuffix(folder, string(filepath.Separator)))
		return ok && (rest == "" || rest[0] == filepath.Separator)
	})
}

// outermost leaves out each path that another covers.
func outermost(paths []string) (kept []string) {
	for _, path := range paths {
		covered := slices.ContainsFunc(paths, func(other string) bool { return other != path && inside(path, other) })
		if !covered && !slices.Contains(kept, path) {
			kept = append(kept, path)
		}
	}
	return kept
}

// trail lists each folder and link that is passed on the way to a path that exists.
func trail(path string) (passed []string) {
	path, _ = filepath.Abs(path)
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		parent := resolve(filepath.Dir(path))
		entry := filepath.Join(parent, filepath.Base(path))
		passed = append(passed, entry)
		if target, err := os.Readlink(entry); err == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(parent, target)
			}
			passed = append(passed, trail(target)...)
		}
	}
	return passed
}
