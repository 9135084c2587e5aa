package host

import (
	"context"
	"time"
)

// Engine evaluates code, in a new sandbox for each run.
type Engine interface {
	// Describe returns the backend, build, version, profiles and operations.
	Describe() Descriptor
	// Run returns as soon as ctx ends. What the code does wrong is a diagnostic, and not an error.
	Run(ctx context.Context, req *Request) (Output, error)
}

// Local is a Host that runs an Engine on this machine.
type Local struct {
	engine     Engine
	descriptor Descriptor
}

// NewLocal returns a host with the gateway's own maxima.
func NewLocal(id string, generation int64, engine Engine) *Local {
	d := engine.Describe()
	d.Protocol, d.ID, d.Generation, d.Kind, d.State = Protocol, id, generation, "native", Ready
	d.Limits = Maxima{MaxSource, MaxOutput, MaxWallMs}
	return &Local{engine, d}
}

// Describe implements Host.
func (l *Local) Describe() Descriptor {
	d := l.descriptor
	d.ObservedAt = Time(time.Now())
	return d
}

// Run implements Host.
func (l *Local) Run(ctx context.Context, req *Request) (*Result, error) {
	started := time.Now()
	out, err := l.engine.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	if out.Size() > req.Limits.Output {
		out = TooLarge(req.Limits.Output)
	}
	status := Completed
	if out.Failed() {
		status = Failed
	}
	return l.descriptor.Result(req, started, status, out), nil
}

// Result returns this host's result for a run that ends now.
func (d *Descriptor) Result(req *Request, started time.Time, status string, out Output) *Result {
	now := time.Now()
	return &Result{
		Protocol: ResultProtocol, RequestID: req.ID, RunID: "run:" + req.ID, Status: status, Output: out, Runtime: d.Runtime(),
		Evidence: Evidence{
			Profile: req.Profile, SourceDigest: req.SourceDigest, StartedAt: Time(started), CompletedAt: Time(now),
			ElapsedMs: float64(now.Sub(started).Microseconds()) / 1000, Cleanup: "completed",
		},
	}
}
