package sandbox

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"sluice/internal/config"
)

// base names what every configured server inherits. docs/sandbox.md repeats it.
const base = `PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE LC_* XDG_* DISPLAY WAYLAND_DISPLAY XAUTHORITY
	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY
	SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
	DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY
	APPDATA LOCALAPPDATA USERPROFILE USERNAME HOMEDRIVE HOMEPATH TEMP TMP PATHEXT COMSPEC
	SYSTEMDRIVE SYSTEMROOT WINDIR PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROCESSOR_ARCHITECTURE`

// Environment returns a server's whole environment: the base (for `wrap`, the
// host's, less Sluice's own variables), then pass_env, then env. expand fills
// in the references in env's values.
func Environment(server *config.Server, expand func(string) (string, error)) ([]string, error) {
	var env []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		upper := strings.ToUpper(name) // proxy settings come in either case
		inherited := server.Wrapped || matches(strings.Fields(base), upper) || matches(server.PassEnv, name)
		if inherited && !strings.HasPrefix(upper, "SLUICE_") {
			env = append(env, entry)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		value, err := expand(server.Env[name])
		switch {
		case err != nil:
			return nil, fmt.Errorf("env.%s: %w", name, err)
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return nil, fmt.Errorf("env: %q cannot name a variable", name)
		case strings.Contains(value, "\x00"):
			return nil, fmt.Errorf("env.%s holds a NUL byte, which no variable can", name)
		}
		env = setenv(env, name, value)
	}
	return env, nil
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return config.Match(fold(pattern), fold(name)) })
}

// fold gives the form in which the platform compares names of variables.
func fold(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

func sets(name string) func(entry string) bool {
	return func(entry string) bool { return strings.HasPrefix(fold(entry), fold(name)+"=") }
}

func setenv(env []string, name, value string) []string {
	return append(slices.DeleteFunc(slices.Clone(env), sets(name)), name+"="+value)
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if sets(name)(entry) {
			return entry[len(name)+1:]
		}
	}
	return ""
}
