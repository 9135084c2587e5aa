package js

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"modernc.org/quickjs"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/sandbox"
	"sluice/internal/source/code/host"
)

const (
	// idleStop is how long a worker waits for another run.
	idleStop = time.Minute
	// parallelCalls is how many of a script's tool calls are under way at once.
	parallelCalls = 16
)

// Engine implements host.Engine. It starts no process before its first run.
type Engine struct {
	home   home.Home
	memory config.Size
	runs   int

	mu      sync.Mutex
	idle    []*worker
	running map[bool]int // by whether they are scripts, so that a script can call js_eval
	closed  bool
}

// New returns an Engine that gives each run this much memory, and takes this many at once.
func New(h home.Home, memory config.Size, runs int) *Engine {
	return &Engine{home: h, memory: memory, runs: runs, running: map[bool]int{}}
}

type worker struct {
	*sandbox.Process
	events *bufio.Scanner
	expiry *time.Timer
}

// Describe implements host.Engine.
func (e *Engine) Describe() host.Descriptor {
	return host.Descriptor{
		Backend: "quickjs", Version: "QuickJS " + quickjs.Version(), Build: host.Digest([]byte(quickjs.Version() + prelude)),
		Profiles: []string{host.Profiles["js"]}, Operations: []string{host.RuntimeGet, host.Eval, host.Call, host.Check},
	}
}

// Run implements host.Engine.
func (e *Engine) Run(ctx context.Context, req *host.Request) (host.Output, error) {
	return e.run(ctx, req, nil)
}

// Caller starts one tool call of a script, and returns a function that makes it.
// Calls are started in the script's order, and then made concurrently. args is unchecked text.
type Caller func(tool string, args []byte) func() Answer

// Script runs source with the power to call tools. It returns once every call
// that it began has ended, and with an error still returns what was printed.
func (e *Engine) Script(ctx context.Context, source string, limits host.Limits, call Caller) (host.Output, error) {
	return e.run(ctx, &host.Request{Operation: script, Source: source, Limits: limits}, call)
}

func (e *Engine) run(ctx context.Context, req *host.Request, call Caller) (host.Output, error) {
	isScript := call != nil
	if err := e.enter(isScript); err != nil {
		return host.Output{}, err
	}
	defer e.leave(isScript)
	w, err := e.take(isScript)
	if err != nil {
		return host.Output{}, fmt.Errorf("cannot start the JavaScript worker: %w", err)
	}
	disarm := context.AfterFunc(ctx, w.Kill)
	var calls sync.WaitGroup
	w.send(order{Run: req, Memory: int64(e.memory)})
	out, reusable := w.follow(ctx, req.Limits.Output, call, &calls)
	if !disarm() {
		out.Value, out.Diagnostics, err = nil, nil, ctx.Err()
	}
	if reusable && !isScript && err == nil {
		e.put(w)
	} else {
		w.discard()
	}
	calls.Wait()
	return out, err
}

func (e *Engine) enter(isScript bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running[isScript] >= e.runs {
		return host.Errorf(host.Busy, "%d runs are under way, the most that code.runs allows; try again when one has ended", e.runs)
	}
	e.running[isScript]++
	return nil
}

func (e *Engine) leave(isScript bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.running[isScript]--
}

// take returns a worker. A script acts with its caller's rights, so it gets a
// process in which no one else's code has ever run.
func (e *Engine) take(fresh bool) (*worker, error) {
	e.mu.Lock()
	if n := len(e.idle); n > 0 && !fresh {
		defer e.mu.Unlock()
		w := e.idle[n-1]
		e.idle = e.idle[:n-1]
		w.expiry.Stop()
		return w, nil
	}
	e.mu.Unlock()
	spec := sandbox.Worker(WorkerName)
	spec.Home = e.home
	p, err := sandbox.Start(spec)
	if err != nil {
		return nil, err
	}
	w := &worker{Process: p, events: lines(p.Stdout, maxEvent)}
	w.expiry = time.AfterFunc(idleStop, func() { e.drop(w) })
	go func() {
		_ = p.Wait() // a run reports its own worker's death, and an idle one's must cost no run
		e.drop(w)
	}()
	return w, nil
}

func (e *Engine) put(w *worker) {
	e.mu.Lock()
	e.idle = append(e.idle, w)
	w.expiry.Reset(idleStop)
	closed := e.closed
	e.mu.Unlock()
	if closed {
		e.drop(w)
	}
}

// drop ends a worker if it is idle.
func (e *Engine) drop(w *worker) {
	e.mu.Lock()
	i := slices.Index(e.idle, w)
	if i >= 0 {
		e.idle = slices.Delete(e.idle, i, i+1)
	}
	e.mu.Unlock()
	if i >= 0 {
		w.discard()
	}
}

// Close ends the idle workers, and the others as their runs end.
func (e *Engine) Close() error {
	e.mu.Lock()
	idle := e.idle
	e.idle, e.closed = nil, true
	e.mu.Unlock()
	for _, w := range idle {
		w.discard()
	}
	return nil
}

func (w *worker) discard() {
	w.expiry.Stop()
	w.Kill()
	w.Stdout.Close()
}

func (w *worker) send(o order) {
	_, _ = w.Stdin.Write(line(o)) // a dead worker shows as the end of its events
}

// follow reads a run's events to its end, and reports whether the worker is fit for another.
func (w *worker) follow(ctx context.Context, limit int, call Caller, calls *sync.WaitGroup) (out host.Output, reusable bool) {
	var stdout, stderr strings.Builder
	underWay, made := make(chan struct{}, parallelCalls), 0
	out = host.Failure("js/crashed", "the JavaScript worker crashed; the next run gets a new one")
	for w.events.Scan() {
		var e event
		if json.Unmarshal(w.events.Bytes(), &e) != nil {
			break
		}
		stdout.WriteString(e.Stdout)
		stderr.WriteString(e.Stderr)
		if e.Full || stdout.Len()+stderr.Len() > limit {
			return host.TooLarge(limit), false
		}
		if e.End != nil {
			// A process seldom gives memory back.
			out = *e.End
			reusable = !slices.ContainsFunc(out.Diagnostics, func(d host.Diagnostic) bool { return d.Code == outOfMemory })
			break
		}
		if e.Call == 0 {
			continue
		}
		if made++; call == nil || made > MaxCalls {
			out = host.Failure("js/call-limit", "a script may make at most %d tool calls", MaxCalls)
			break
		}
		if len(e.Args) > maxArgs {
			out = overlong()
			break
		}
		underWay <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		finish := call(e.Tool, []byte(e.Args))
		calls.Go(func() {
			defer func() { <-underWay }()
			w.send(order{Call: e.Call, Answer: finish()})
		})
	}
	if errors.Is(w.events.Err(), bufio.ErrTooLong) {
		out = overlong()
	}
	out.Stdout, out.Stderr = stdout.String(), stderr.String()
	return out, reusable
}

func overlong() host.Output {
	return host.Failure("run/output-limit", "a value, a printed line or the arguments of a call had more than %d MiB", maxArgs>>20)
}
