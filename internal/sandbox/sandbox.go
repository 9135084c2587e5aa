// Package sandbox starts the processes that Sluice does not trust, confines
// them, and ends each with all of its descendants.
//
// By default a server runs as it would without Sluice, but cannot reach Sluice's
// files, memory or keyring entry. A `sandbox:` section narrows that. What was
// asked for and cannot be enforced stops the server; a gap in the default stops
// it until the person has accepted the gap for this machine.
package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
)

// Spec describes a process to start.
type Spec struct {
	// Name is the source's. Runs under one name share a private folder; without one, runs of one command line do.
	Name string
	Argv []string
	// Env is the whole environment: nil gives an empty one.
	Env []string
	// Dir is the working folder, or empty for Sluice's own.
	Dir string
	// Stderr may be nil, which discards it.
	Stderr io.Writer
	// Home is hidden from the process.
	Home home.Home
	// Hide lists further files to hide, such as a TLS key.
	Hide []string
	// Narrow is the server's `sandbox:` section, or nil for the default.
	Narrow *config.Sandbox
	// Refused, if set, is told of each host:port that the egress proxy turns down.
	Refused func(host string)
	// Cancel, once closed, abandons the fetch of a package. It does not end a started process.
	Cancel <-chan struct{}

	worker bool
	// probe tries the confinement and runs nothing.
	probe bool
}

// Worker describes Sluice's own binary, run with args and with no files,
// network or environment. The caller may set Stderr and Home.
func Worker(args ...string) Spec {
	return Spec{
		Argv: append([]string{"sluice"}, args...), Dir: "/", worker: true,
		Narrow: &config.Sandbox{Read: config.Folders{}, Network: config.Network{Limited: true}},
	}
}

// Process is a running server and its descendants.
type Process struct {
	// Stdin and Stdout are *os.File pipes straight to the server. Stdout stays
	// open after the server ends, for its reader to drain and close.
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	tree *tree
	done chan struct{}
	err  error
}

// ExitError says how a server ended, if not with status 0.
type ExitError struct {
	code   int
	reason string
}

func (e *ExitError) Error() string { return e.reason }

// ExitCode is the exit status, or -1 if the server was killed.
func (e *ExitError) ExitCode() int { return e.code }

// grace is how long Stop waits after each of its gentler steps.
const grace = 2 * time.Second

// Start starts a process. The first start of an npx or uvx server with a
// narrowed network fetches its package, which may take minutes.
func Start(spec Spec) (*Process, error) {
	if len(spec.Argv) == 0 {
		return nil, errors.New("there is no command to start")
	}
	r, err := newRules(spec)
	if err == nil {
		err = r.fetch()
	}
	var p *Process
	if err == nil {
		p, err = r.start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", spec.Argv[0], err)
	}
	return p, nil
}

func (r *rules) start() (*Process, error) {
	inR, inW, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = inR.Close() }()
	outR, outW, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, inW.Close())
	}
	defer func() { _ = outW.Close() }()
	t, err := r.launch(inR, outW)
	if err != nil {
		return nil, errors.Join(err, inW.Close(), outR.Close())
	}
	p := &Process{Stdin: inW, Stdout: outR, tree: t, done: make(chan struct{})}
	go func() {
		p.err = t.wait()
		close(p.done)
	}()
	return p, nil
}

// Wait returns once the whole tree has ended: nil for exit status 0, or else an *ExitError.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop closes Stdin, then asks the tree to end, and then kills it. It returns once the tree has ended.
func (p *Process) Stop() {
	_ = p.Stdin.Close()
	if p.endsWithin(grace) {
		return
	}
	p.tree.terminate()
	if !p.endsWithin(grace) {
		p.Kill()
	}
}

// Kill ends the tree at once, and returns when it has ended.
func (p *Process) Kill() {
	p.tree.kill()
	<-p.done
	_ = p.Stdin.Close()
}

func (p *Process) endsWithin(d time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(d):
		return false
	}
}
