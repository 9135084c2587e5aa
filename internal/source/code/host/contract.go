// Package host holds the contracts between a gateway and the hosts that run
// code for it, and the coordinator that picks a host for each run.
//
// The contracts are those of Hara's execution hosts, version 0-alpha. A run
// either ends in a Result that is bound to its Request, or in an Error.
package host

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// The tags of descriptors and requests, and of results.
const (
	Protocol       = "hara.execution-host/0-alpha"
	ResultProtocol = "hara.execution-result/0-alpha"
)

// Profiles by the prefix of their tools. Each promises a new sandbox for each
// run, with no files, network or memory of other runs.
var Profiles = map[string]string{
	"hara": "hara.mcp-pure/0-alpha",
	"js":   "sluice.js-pure/0-alpha",
	"wasi": "sluice.wasi-pure/0-alpha",
}

// Operations.
const (
	RuntimeGet = "runtime.get"
	Eval       = "sandbox.eval"
	Call       = "sandbox.call"
	Check      = "sandbox.check"
)

// States of a host. Only a ready one is given work.
const (
	Ready    = "ready"
	Degraded = "degraded"
	Offline  = "offline"
)

// Statuses of a result.
const (
	Completed = "completed"
	Failed    = "failed"
	Cancelled = "cancelled"
	TimedOut  = "timed-out"
)

// The limits of a run that names none, and the most that one may name.
const (
	DefaultWallMs = 5_000
	DefaultOutput = 256 << 10
	MaxWallMs     = 30_000
	MaxOutput     = 1 << 20
	MaxSource     = 64 << 10
)

// MaxMessage is a length that every message of the contracts may have.
const MaxMessage = 4000

// Descriptor is what a host says of itself.
type Descriptor struct {
	Protocol   string   `json:"protocol"`
	ID         string   `json:"hostId"`
	Generation int64    `json:"generation"`
	Kind       string   `json:"kind"`
	State      string   `json:"state"`
	Backend    string   `json:"backend"`
	Build      string   `json:"runtimeBuild"`
	Version    string   `json:"haraVersion"`
	Profiles   []string `json:"profiles"`
	Operations []string `json:"operations"`
	Limits     Maxima   `json:"limits"`
	ObservedAt string   `json:"observedAt"`
}

// Maxima are the largest limits that a host takes.
type Maxima struct {
	Source int `json:"maxSourceBytes"`
	Output int `json:"maxOutputBytes"`
	WallMs int `json:"maxWallMs"`
}

// Runtime is how the results of this host must name it.
func (d *Descriptor) Runtime() Runtime {
	return Runtime{d.ID, d.Generation, d.Backend, d.Build, d.Version}
}

// Request is one run.
type Request struct {
	Protocol     string          `json:"protocol"`
	ID           string          `json:"requestId"`
	Operation    string          `json:"operation"`
	Profile      string          `json:"profile"`
	Source       string          `json:"source,omitzero"`
	SourceDigest string          `json:"sourceDigest"`
	Namespace    string          `json:"namespace,omitzero"`
	Symbol       string          `json:"symbol,omitzero"`
	Arguments    []rawjson.Value `json:"arguments,omitzero"`
	CheckProfile string          `json:"checkProfile,omitzero"`
	Limits       Limits          `json:"limits"`
}

// Limits bound one run.
type Limits struct {
	WallMs int `json:"wallMs"`
	Output int `json:"outputBytes"`
}

// Wall is WallMs as a duration.
func (l Limits) Wall() time.Duration { return time.Duration(l.WallMs) * time.Millisecond }

// Result is how a run ended.
type Result struct {
	Protocol  string `json:"protocol"`
	RequestID string `json:"requestId"`
	RunID     string `json:"runId"`
	Status    string `json:"status"`
	Output
	Runtime  Runtime  `json:"runtime"`
	Evidence Evidence `json:"evidence"`
}

// Output is the part of a result that Limits.Output bounds.
type Output struct {
	Value       *Value       `json:"value"`
	Stdout      string       `json:"stdout"`
	Stderr      string       `json:"stderr"`
	Diagnostics []Diagnostic `json:"diagnostics"`
}

// Size is the length of the output as compact JSON.
func (o *Output) Size() int { return len(rawjson.From(o)) }

// Failed reports whether any diagnostic is an error.
func (o *Output) Failed() bool {
	return slices.ContainsFunc(o.Diagnostics, func(d Diagnostic) bool { return d.Severity == "error" })
}

// Failure returns the output of a run that has only an error to show.
func Failure(code, format string, args ...any) Output {
	return Output{Diagnostics: []Diagnostic{{Code: code, Severity: "error", Message: visible.Clip(fmt.Sprintf(format, args...), MaxMessage)}}}
}

// TooLarge returns the output of a run that made more than limit bytes. None of it is
// kept, since a part could pass for the whole.
func TooLarge(limit int) Output {
	return Failure("run/output-limit", "the output is over %d bytes; return less, or raise limits.outputBytes", limit)
}

// Value is what a run evaluated to. JSON is nil if it has no such form.
type Value struct {
	Text string        `json:"text"`
	JSON rawjson.Value `json:"json,omitzero"`
}

// Diagnostic is one finding about the source or its run.
type Diagnostic struct {
	Code     string `json:"code"`
	Severity string `json:"severity"`
	Message  string `json:"message"`
	Path     string `json:"path,omitzero"`
	Line     int    `json:"line,omitzero"`
	Column   int    `json:"column,omitzero"`
}

// Runtime names the host that made a result.
type Runtime struct {
	HostID     string `json:"hostId"`
	Generation int64  `json:"hostGeneration"`
	Backend    string `json:"backend"`
	Build      string `json:"runtimeBuild"`
	Version    string `json:"haraVersion"`
}

// Evidence says what was run, and when.
type Evidence struct {
	Profile      string  `json:"profile"`
	SourceDigest string  `json:"sourceDigest"`
	StartedAt    string  `json:"startedAt"`
	CompletedAt  string  `json:"completedAt"`
	ElapsedMs    float64 `json:"elapsedMs"`
	Cleanup      string  `json:"cleanup"`
}

// Answers reports whether r is the result of req on the host d.
func (r *Result) Answers(req *Request, d *Descriptor) bool {
	return r.RequestID == req.ID && r.Runtime == d.Runtime() &&
		r.Evidence.Profile == req.Profile && r.Evidence.SourceDigest == req.SourceDigest
}

// Codes of an Error.
const (
	Unavailable    = "host_unavailable"
	Incompatible   = "host_incompatible"
	Busy           = "host_busy"
	Collision      = "host_collision"
	LimitExceeded  = "limit_exceeded"
	ResultInvalid  = "host_result_invalid"
	RequestInvalid = "request_invalid"
	Aborted        = "cancelled"
	Expired        = "timed_out"
	Internal       = "internal_error"
)

// Error is why there is no result.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Errorf returns an Error.
func Errorf(code, format string, args ...any) *Error {
	return &Error{code, visible.Clip(fmt.Sprintf(format, args...), MaxMessage)}
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Digest returns the digest of source text or of a runtime.
func Digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Time returns t as the contracts write it.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
