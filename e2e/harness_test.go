// Package e2e tests the built binary as users run it, in throwaway homes.
package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// bin holds the built sluice and mock. It is first on the PATH of all that tests run.
var bin string

// buildFlags gets -race when the tests have it.
var buildFlags []string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	var err error
	if bin, err = os.MkdirTemp("", "sluice-e2e"); err == nil {
		defer os.RemoveAll(bin) //nolint:errcheck // a leftover in the temporary folder harms nothing
		err = errors.Join(os.Chmod(bin, 0o755), build("../cmd/sluice", buildFlags...), build("./mock"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

// build puts a program in bin.
func build(pkg string, flags ...string) error {
	args := slices.Concat([]string{"build", "-ldflags=-w", "-o", bin + string(filepath.Separator)}, flags, []string{pkg})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// environment is all that a program under test inherits.
func environment(user, sluiceHome string) []string {
	return []string{
		"HOME=" + user, "SLUICE_HOME=" + sluiceHome, "SLUICE_NOTIFY=off",
		"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}
}

// TestScripts runs the transcripts in testdata/script.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata/script", Setup: func(e *testscript.Env) error {
		e.Vars = append(e.Vars, environment(e.WorkDir, filepath.Join(e.WorkDir, "home"))...)
		return nil
	}})
}

// home is a throwaway SLUICE_HOME, and a HOME beside it that commands run in.
type home struct {
	t *testing.T
	// dir is SLUICE_HOME, which servers cannot see. work is HOME, which they can.
	dir, work string
	env       []string
}

// newHome makes a home with a sluice.yaml, or with none if yaml is empty.
func newHome(t *testing.T, yaml string) *home {
	t.Helper()
	h := &home{t: t, dir: t.TempDir(), work: t.TempDir()}
	h.env = environment(h.work, h.dir)
	if yaml != "" {
		h.configure(yaml)
	}
	return h
}

// configure replaces sluice.yaml.
func (h *home) configure(yaml string) {
	h.t.Helper()
	must(h.t, os.WriteFile(filepath.Join(h.dir, "sluice.yaml"), []byte(yaml), 0o600))
}

// write replaces a file in the working folder, and returns its path.
func (h *home) write(name, text string) string {
	h.t.Helper()
	path := filepath.Join(h.work, name)
	must(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(h.t, os.WriteFile(path+".new", []byte(text), 0o600))
	must(h.t, os.Rename(path+".new", path))
	return path
}

// read returns a file in the working folder, or "" if there is none.
func (h *home) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(h.work, name))
	return string(text)
}

// command returns a sluice command line in this home.
func (h *home) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(bin, "sluice"), args...)
	cmd.Env, cmd.Dir = h.env, h.work
	return cmd
}

type outcome struct {
	stdout, stderr string
	status         int
}

// try runs sluice to its end, with the given standard input.
func (h *home) try(stdin string, args ...string) outcome {
	h.t.Helper()
	var stdout, stderr strings.Builder
	cmd := h.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	must(h.t, cmd.Start())
	if waitCapped(h.t, cmd); strings.Contains(stderr.String(), "DATA RACE") {
		h.t.Fatal(stderr.String())
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run runs sluice, which must succeed, and returns its standard output.
func (h *home) run(args ...string) string {
	h.t.Helper()
	o := h.try("", args...)
	if o.status != 0 {
		h.t.Fatalf("sluice %q exited with %d:\n%s%s", args, o.status, o.stdout, o.stderr)
	}
	return o.stdout
}

// fail runs sluice, which must exit with 1, and returns all that it printed.
func (h *home) fail(args ...string) string {
	h.t.Helper()
	o := h.try("", args...)
	if o.status != 1 {
		h.t.Fatalf("sluice %q exited with %d, not 1:\n%s%s", args, o.status, o.stdout, o.stderr)
	}
	return o.stdout + o.stderr
}

// rows runs a listing with --json.
func (h *home) rows(args ...string) []rawjson.Value {
	h.t.Helper()
	return slices.Collect(rawjson.Elements(rawjson.Value(h.run(append(args, "--json", "--limit", "0")...))))
}

// process is a program that runs until it is stopped, or its test ends.
type process struct {
	*exec.Cmd
	stderr lockedBuffer
	exited chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{Cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = &p.stderr
	must(t, cmd.Start())
	go func() {
		waitCapped(t, cmd)
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.stop()
		if said := p.stderr.String(); t.Failed() && said != "" || strings.Contains(said, "DATA RACE") {
			t.Errorf("stderr of %s:\n%s", cmd.Args[1:], said)
		}
	})
	return p
}

// stop asks the process to end, and waits until it has.
func (p *process) stop() {
	if runtime.GOOS == "windows" || p.Process.Signal(syscall.SIGTERM) != nil {
		p.kill()
	}
	<-p.exited
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.Process.Kill() // it may have ended already
	<-p.exited
}

// await waits for a pattern on standard error, and returns its last group.
func (p *process) await(t *testing.T, pattern string) string {
	t.Helper()
	var found []string
	sluicetest.Eventually(t, pattern, func() bool {
		select {
		case <-p.exited:
			if !regexp.MustCompile(pattern).MatchString(p.stderr.String()) {
				t.Fatalf("%s ended without saying %q", p.Args, pattern)
			}
		default:
		}
		found = regexp.MustCompile(pattern).FindStringSubmatch(p.stderr.String())
		return found != nil
	})
	return found[len(found)-1]
}

// serve starts `sluice serve`, and returns the URL of its /mcp.
func (h *home) serve() (string, *process) {
	h.t.Helper()
	p := start(h.t, h.command("serve", "--listen", "127.0.0.1:0"))
	return p.await(h.t, `serving MCP at (\S+)`), p
}

// token makes a bearer token.
func (h *home) token(name string, flags ...string) string {
	h.t.Helper()
	return strings.TrimSpace(h.run(append([]string{"token", "create", name}, flags...)...))
}

// mockHTTP starts the mock server over HTTP, and returns its URL.
func (h *home) mockHTTP(flags ...string) string {
	h.t.Helper()
	cmd := exec.Command(filepath.Join(bin, "mock"), append([]string{"-http"}, flags...)...)
	cmd.Dir, cmd.Env = h.work, h.env
	_, err := cmd.StdinPipe()
	must(h.t, err)
	stdout, err := cmd.StdoutPipe()
	must(h.t, err)
	start(h.t, cmd)
	url, err := bufio.NewReader(stdout).ReadString('\n')
	must(h.t, err)
	return strings.TrimSpace(url)
}

// received returns what a mock with `-record FILE` got of a method, each as {"message", "headers"}.
func (h *home) received(file, method string) (all []rawjson.Value) {
	for line := range strings.Lines(h.read(file)) {
		if v := rawjson.Value(line); text(v, "message", "method") == method {
			all = append(all, v)
		}
	}
	return all
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// text returns the string at a path in a JSON value.
func text(v rawjson.Value, path ...string) string { return rawjson.Text(rawjson.Get(v, path...)) }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %.2000v, want %.2000v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// contains fails unless got has each of the parts.
func contains[S ~string | ~[]byte](t *testing.T, got S, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(got), part) {
			t.Fatalf("no %q in:\n%.4000s", part, string(got))
		}
	}
}

// lacks fails if got has any of the parts.
func lacks[S ~string | ~[]byte](t *testing.T, got S, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(string(got), part) {
			t.Fatalf("found %q in:\n%.4000s", part, string(got))
		}
	}
}
