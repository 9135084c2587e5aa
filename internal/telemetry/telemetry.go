// Package telemetry tells operators about calls: as Prometheus metrics,
// OpenTelemetry spans and log lines. It sees only a gate.Observation, so no
// argument, result or secret can reach any of them.
//
// It writes the two wire formats itself. Their usual libraries would add
// megabytes of memory to every laptop's process, used or not.
package telemetry

import (
	"cmp"
	"log/slog"
	"time"

	"sluice/internal/gate"
)

// Observer returns the gate's hook. Either of metrics and traces may be nil; with nothing on, so is the hook.
func Observer(metrics *Metrics, traces *Traces, logCalls bool) gate.Observer {
	if metrics == nil && traces == nil && !logCalls {
		return nil
	}
	return func(traceparent string) (own string, end func(*gate.Observation)) {
		s := span{began: time.Now()}
		if s.parent = parseContext(traceparent); traces != nil {
			s.own = traces.child(s.parent)
			own = s.own.String()
		}
		if metrics != nil {
			metrics.inFlight.Add(1)
		}
		return own, func(o *gate.Observation) {
			if s.Observation, s.ended = o, time.Now(); metrics != nil {
				metrics.count(&s)
			}
			if s.own.sampled {
				traces.add(&s)
			}
			if logCalls {
				s.log()
			}
		}
	}
}

// span is one call's stay in the gate.
type span struct {
	*gate.Observation
	parent, own  traceContext
	began, ended time.Time
}

func (s *span) log() {
	attrs := []any{"caller", s.Caller, "source", s.Source, "method", s.Method, "tool", s.Tool, "status", s.Status, "rule", s.Rule, "micros", s.ended.Sub(s.began).Microseconds()}
	if !s.Sent.IsZero() {
		attrs = append(attrs, "seq", s.Seq)
	}
	if trace := cmp.Or(s.own.trace, s.parent.trace); trace != "" {
		attrs = append(attrs, "trace_id", trace)
	}
	slog.Info("call", attrs...)
}
