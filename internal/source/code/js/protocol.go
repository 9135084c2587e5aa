// Package js runs JavaScript on QuickJS, in a fresh VM for each run, inside a
// worker process that has no files, network or environment.
//
// The Engine trusts nothing that a worker says, and keeps the clock and the
// count of output itself. Whatever goes wrong, it kills the worker, so a crash
// or a runaway costs one run.
package js

import (
	"bufio"
	"io"

	"sluice/internal/rawjson"
	"sluice/internal/source/code/host"
)

// WorkerName is the first argument with which Sluice runs itself as a worker.
const WorkerName = "js-worker"

const (
	// MaxCalls is how many tool calls one script may make.
	MaxCalls = 1000
	// maxArgs bounds the arguments of one tool call. Quoted in a line from a worker, they may double.
	maxArgs  = 16 << 20
	maxEvent = 2*maxArgs + 4<<10
	// script is the operation whose code may call tools.
	script = "script"
)

// order is one line to a worker: a run, or the answer to one of its calls.
type order struct {
	Run    *host.Request `json:"run,omitzero"`
	Memory int64         `json:"memory,omitzero"`

	Call int `json:"call,omitzero"`
	Answer
}

// Answer is how a script's tool call ended. Its JSON travels as text, which only the VM parses.
type Answer struct {
	// Value is what the call returns, unless Error is set.
	Value string `json:"value,omitzero"`
	// Error is an object whose members are copied to the error that the call throws.
	Error string `json:"error,omitzero"`
}

// event is one line from a worker: printed text, a tool call, or the end of the run.
type event struct {
	Stdout string `json:"stdout,omitzero"`
	Stderr string `json:"stderr,omitzero"`
	// Full stands for more output than the run may have.
	Full bool `json:"full,omitzero"`

	Call int    `json:"call,omitzero"`
	Tool string `json:"tool,omitzero"`
	Args string `json:"args,omitzero"`

	End *host.Output `json:"end,omitzero"`
}

func lines(r io.Reader, longest int) *bufio.Scanner {
	s := bufio.NewScanner(r)
	s.Buffer(nil, longest)
	return s
}

func line[T order | event](v T) []byte { return append(rawjson.From(v), '\n') }
