package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sluice/internal/config"
)

// findProgram looks for a command as the server's own shell would: from its folder, along its PATH.
func findProgram(name, dir string, env []string) (string, error) {
	if filepath.Base(name) != name {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		path, err := exec.LookPath(name)
		if errors.Is(err, os.ErrNotExist) {
			return "", fmt.Errorf("%w: there is no file %s%s", exec.ErrNotFound, name, spaceHint(name))
		} else if err != nil {
			return "", fmt.Errorf("%s is not a program that you may run: %w", name, errors.Unwrap(err))
		}
		return path, nil
	}
	for _, folder := range searchPath(env) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w; install it, or give its full path%s", exec.ErrNotFound, spaceHint(name))
}

func spaceHint(name string) string {
	if strings.Contains(name, " ") {
		return " (arguments go in args, not in command)"
	}
	return ""
}

// searchPath leaves out relative folders, through which a project could plant a command.
func searchPath(env []string) []string {
	path := getenv(env, "PATH")
	if path == "" {
		path = os.Getenv("PATH")
	}
	return slices.DeleteFunc(filepath.SplitList(path), func(folder string) bool { return !filepath.IsAbs(folder) })
}

// libraries is what a dynamically linked program needs in order to start.
var libraries = []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/nix/store", "/System"}

var system = []string{
	"/usr", "/bin", "/sbin", "/lib32", "/opt", "/etc", "/etc/resolv.conf", "/sys", "/snap", "/home/linuxbrew/.linuxbrew",
	"/Library", "/private/var/db/timezone", "/private/var/select", "~/.local/share/uv/python",
}

// runtime lists what a server with a list of folders may read besides: the
// system, certificates, and the installed code that it is made of.
func (r *rules) runtime() []string {
	paths := slices.Concat(libraries, system)
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
		paths = append(paths, filepath.SplitList(getenv(r.Env, name))...)
	}
	programs := []string{r.program}
	if target := r.reach(r.program); !inside(target, r.write...) {
		programs = append(programs, interpreter(target))
	}
	for _, name := range []string{"node", "python3", "uv"} {
		if path, err := findProgram(name, r.Dir, r.Env); err == nil {
			programs = append(programs, path)
		}
	}
	if name := filepath.Base(r.program); len(r.Argv) > 1 && (name == "node" || name == "sh" || name == "bash" || strings.HasPrefix(name, "python")) {
		script := r.Argv[1]
		if !filepath.IsAbs(script) {
			script = filepath.Join(r.Dir, script)
		}
		programs = append(programs, script)
	}
	for _, program := range programs {
		if target := r.reach(program); regular(target) {
			paths = slices.Concat(paths, installation(program), installation(target))
		}
	}
	for i, path := range paths {
		paths[i] = r.reach(config.ExpandHome(path))
	}
	return outermost(slices.DeleteFunc(paths, func(path string) bool { return path == "" }))
}

// installation lists the code that belongs with a program. It never holds a
// whole prefix, because ~/.local and ~/.cargo keep credentials beside the code.
func installation(program string) []string {
	if before, _, ok := strings.Cut(program, "/node_modules/"); ok {
		return []string{before + "/node_modules"}
	}
	folder := filepath.Dir(program)
	if name := filepath.Base(folder); name != "bin" && name != "shims" {
		return []string{program}
	}
	paths := []string{folder}
	for _, name := range []string{"lib", "lib64", "libexec", "ssl", "pyvenv.cfg", "version", "versions", "installs", "pyenv.d", "plugins"} {
		paths = append(paths, filepath.Join(filepath.Dir(folder), name))
	}
	return paths
}

// interpreter returns the program in a script's #! line, or "".
func interpreter(script string) string {
	f, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	line, _ := bufio.NewReader(f).ReadSlice('\n')
	rest, ok := strings.CutPrefix(string(line), "#!")
	if words := strings.Fields(rest); ok && len(words) > 0 {
		return words[0]
	}
	return ""
}
