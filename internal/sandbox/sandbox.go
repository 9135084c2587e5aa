// Package sandbox starts the processes that Sluice does not trust, confines
// them, and ends each with all of its descendants.
package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
)

// Spec describes a process to start.
type Spec struct {
	Argv []string
	// Env is the whole environment: nil gives an empty one.
	Env []string
	// Dir is the working folder, or empty for Sluice's own.
	Dir string
	// Stderr may be nil, which discards it.
	Stderr io.Writer
	// Home is hidden from the process.
	Home home.Home
	// Narrow is the server's `sandbox:` section, or nil for the default.
	Narrow *config.Sandbox
	// Refused, if set, is told of each host:port that the egress proxy turns down.
	Refused func(host string)

	worker bool
}

// Worker describes Sluice's own binary, run with args and with no files,
// network or environment. The caller may set Stderr and Home.
func Worker(args ...string) Spec {
	return Spec{Argv: append([]string{"sluice"}, args...), worker: true}
}

// Process is a running server and its descendants.
type Process struct {
	// Stdin and Stdout are *os.File pipes straight to the server. Stdout stays
	// open after the server ends, for its reader to drain and close.
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// grace is how long Stop waits after each of its gentler steps.
const grace = 2 * time.Second

// Start starts a process.
func Start(spec Spec) (*Process, error) {
	if spec.worker {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		spec.Argv[0] = self
	}
	cmd := exec.Command(spec.Argv[0], spec.Argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stderr, cmd.WaitDelay = append([]string{}, spec.Env...), spec.Dir, spec.Stderr, time.Second
	inR, inW, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer inR.Close()
	outR, outW, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, inW.Close())
	}
	defer outW.Close()
	cmd.Stdin, cmd.Stdout = inR, outW
	group(cmd)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start %s: %w", spec.Argv[0], err), inW.Close(), outR.Close())
	}
	p := &Process{Stdin: inW, Stdout: outR, cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		signal(cmd, true)
		close(p.done)
	}()
	return p, nil
}

// Wait returns once the whole tree has ended: nil for exit status 0, or else
// an error that has an ExitCode method.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop closes Stdin, then asks the tree to end, and then kills it. It returns once the tree has ended.
func (p *Process) Stop() {
	p.Stdin.Close()
	if p.endsWithin(grace) {
		return
	}
	signal(p.cmd, false)
	if !p.endsWithin(grace) {
		p.Kill()
	}
}

// Kill ends the tree at once, and returns when it has ended.
func (p *Process) Kill() {
	p.Stdin.Close()
	if !p.endsWithin(0) {
		signal(p.cmd, true)
	}
	<-p.done
}

func (p *Process) endsWithin(d time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(d):
		return false
	}
}
