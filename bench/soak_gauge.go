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
	"sync/atomic"
	"syscall"
	"time"
)

// gauge reads what a running Sluice holds, from /proc and from the Go
// runtime's own traces, so the binary needs no debugging endpoint.
type gauge struct {
	process          *exec.Cmd
	home             *home
	goroutines, heap atomic.Int64
}

// measures are what a reading holds. slack is how far the late readings of each may lie above the early ones.
var measures = []struct {
	name  string
	slack int
}{{"MiB resident", 12}, {"MiB live heap", 4}, {"goroutines", 20}, {"descriptors", 20}, {"processes", 0}}

type reading []int

func (r reading) String() string {
	var parts []string
	for i, m := range measures {
		parts = append(parts, fmt.Sprintf("%4d %s", r[i], m.name))
	}
	return strings.Join(parts, "  ")
}

// startGauged starts `sluice serve`, and returns its URL too.
func startGauged(h *home) (*gauge, string, error) {
	g := &gauge{home: h, process: h.command("serve", "--listen", "127.0.0.1:0")}
	g.process.Env = append(g.process.Env, "GODEBUG=gctrace=1,schedtrace=1000,scheddetail=1")
	stderr, err := g.process.StderrPipe()
	if err == nil {
		err = h.env.start(g.process)
	}
	if err != nil {
		return nil, "", err
	}
	address := make(chan string, 1)
	go g.follow(stderr, address)
	if url := <-address; url != "" {
		return g, url, nil
	}
	return nil, "", errors.New("sluice serve ended without listening")
}

func (g *gauge) follow(stderr io.Reader, address chan<- string) {
	defer close(address)
	serving, collected := regexp.MustCompile(`serving MCP at (\S+)`), regexp.MustCompile(`->(\d+) MB, \d+ MB goal`)
	var alive int64
	var dying bool
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		line := lines.Text()
		if dying = dying || strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") || strings.HasPrefix(line, "SIGQUIT"); dying {
			fmt.Fprintln(os.Stderr, line)
		} else if strings.HasPrefix(line, "SCHED ") {
			g.goroutines.Store(alive)
			alive = 0
		} else if strings.HasPrefix(line, "  G") && !strings.Contains(line, "status=6") { // 6 is dead
			alive++
		} else if m := collected.FindStringSubmatch(line); m != nil {
			live, _ := strconv.ParseInt(m[1], 10, 64)
			g.heap.Store(live)
		} else if m := serving.FindStringSubmatch(line); m != nil {
			address <- m[1]
		}
	}
}

func (g *gauge) read() (reading, error) {
	resident, _, err := memory(g.process)
	descriptors, dirErr := os.ReadDir(fmt.Sprintf("/proc/%d/fd", g.process.Process.Pid))
	return reading{int(resident), int(g.heap.Load()), int(g.goroutines.Load()), len(descriptors), g.processes()}, errors.Join(err, dirErr)
}

// processes counts Sluice's children, dead or alive, and the orphans of its servers.
func (g *gauge) processes() (n int) {
	all, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	child := fmt.Appendf(nil, "\nPPid:\t%d\n", g.process.Process.Pid)
	for _, dir := range all {
		status, _ := os.ReadFile(dir + "/status") // it may have ended
		command, _ := os.ReadFile(dir + "/cmdline")
		if bytes.Contains(status, child) || bytes.HasPrefix(command, []byte(g.home.env.self+"\x00soak-")) {
			n++
		}
	}
	return n
}

// stop ends Sluice, which must leave no process behind.
func (g *gauge) stop() error {
	if err := g.process.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	defer time.AfterFunc(time.Minute, func() { _ = g.process.Process.Signal(syscall.SIGQUIT) }).Stop()
	err := g.process.Wait()
	left := g.processes()
	if report("processes left after SIGTERM", fmt.Sprint(left), goal(left == 0, "none")); left > 0 {
		return errors.Join(err, errors.New("processes were left behind"))
	}
	return err
}

// flat compares the median of the later half of the readings with that of the earlier half.
func flat(readings []reading) error {
	var errs []error
	for i, m := range measures {
		var values []int
		for _, r := range readings {
			values = append(values, r[i])
		}
		early, late := median(values[:len(values)/2]), median(values[len(values)/2:])
		report(m.name, fmt.Sprintf("%d → %d", early, late), goal(late <= early+m.slack, "grows by at most %d", m.slack))
		if late > early+m.slack {
			errs = append(errs, fmt.Errorf("%s grew", m.name))
		} else if slices.Max(values) == 0 {
			errs = append(errs, fmt.Errorf("%s could not be read", m.name))
		}
	}
	return errors.Join(errs...)
}
