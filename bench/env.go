package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// env is what suites share.
type env struct {
	// sluice is the binary under test, and self is this program.
	sluice, self string
	// dir is a scratch folder, removed at the end.
	dir string

	rounds   int
	duration time.Duration
	only     string
	peers    []peer
	builds   []string

	cleanups []func()
}

func (e *env) prepare() (err error) {
	if e.dir, err = os.MkdirTemp("", "sluice-bench"); err != nil {
		return err
	}
	e.onClose(func() { _ = os.RemoveAll(e.dir) })
	if e.self, err = os.Executable(); err != nil {
		return err
	}
	if e.sluice != "" {
		e.sluice, err = filepath.Abs(e.sluice)
		return err
	}
	e.sluice = filepath.Join(e.dir, "sluice")
	build := exec.Command("go", "build", "-o", e.sluice, "sluice/cmd/sluice")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

// onClose runs f when the current suite or scope ends.
func (e *env) onClose(f func()) { e.cleanups = append(e.cleanups, f) }

func (e *env) close() {
	for _, f := range slices.Backward(e.cleanups) {
		f()
	}
	e.cleanups = nil
}

// scoped runs f, and then ends whatever it started.
func (e *env) scoped(f func() error) error {
	outer := e.cleanups
	e.cleanups = nil
	defer func() { e.close(); e.cleanups = outer }()
	return f()
}

// home is a throwaway HOME, with a SLUICE_HOME in it.
type home struct {
	env    *env
	sluice string
	// work is HOME and the working folder. dir is SLUICE_HOME.
	work, dir string
}

// newHome makes a home with a sluice.yaml, or with none if yaml is empty.
func (e *env) newHome(yaml string) (*home, error) {
	work, err := os.MkdirTemp(e.dir, "home")
	if err != nil {
		return nil, err
	}
	e.onClose(func() { _ = os.RemoveAll(work) })
	h := &home{e, e.sluice, work, filepath.Join(work, "sluice")}
	if err := os.Mkdir(h.dir, 0o700); err != nil || yaml == "" {
		return h, err
	}
	return h, h.configure(yaml)
}

func (h *home) configure(yaml string) error {
	return os.WriteFile(filepath.Join(h.dir, "sluice.yaml"), []byte(yaml), 0o600)
}

// program returns any command line, to run in this home.
func (h *home) program(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = h.work, []string{"HOME=" + h.work, "SLUICE_HOME=" + h.dir, "SLUICE_NOTIFY=off", "PATH=" + os.Getenv("PATH")}
	return cmd
}

// command returns a sluice command line.
func (h *home) command(args ...string) *exec.Cmd {
	return h.program(append([]string{h.sluice}, args...)...)
}

// run runs sluice to its end, and returns its standard output.
func (h *home) run(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := h.command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("sluice %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// start starts a process, which ends with the scope.
func (e *env) start(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	e.onClose(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_, _ = cmd.Process.Wait()
	})
	return nil
}

// listening starts a process, and returns the first URL that it prints on stderr.
func (e *env) listening(cmd *exec.Cmd) (string, error) {
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = e.start(cmd)
	}
	if err != nil {
		return "", err
	}
	var said []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); said = append(said, lines.Text()) {
		if url := regexp.MustCompile(`(https?|ws)://\S+`).FindString(lines.Text()); url != "" {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return url, nil
		}
	}
	return "", fmt.Errorf("%s ended without listening: %s", cmd.Args, said)
}

// serve starts `sluice serve`, and returns the URL of its /mcp.
func (h *home) serve() (string, *exec.Cmd, error) {
	cmd := h.command("serve", "--listen", "127.0.0.1:0")
	url, err := h.env.listening(cmd)
	return url, cmd, err
}

// memory returns a process's resident memory in MiB, now and at its peak.
func memory(cmd *exec.Cmd) (now, peak float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	m := regexp.MustCompile(`(?s)VmHWM:\s*(\d+).*VmRSS:\s*(\d+)`).FindSubmatch(status)
	if m == nil {
		return 0, 0, errors.Join(errors.New("memory is measured on Linux only"), err)
	}
	peak, _ = strconv.ParseFloat(string(m[1]), 64)
	now, _ = strconv.ParseFloat(string(m[2]), 64)
	return now / 1024, peak / 1024, nil
}
