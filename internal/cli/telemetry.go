package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"sluice/internal/approval"
	"sluice/internal/front"
	"sluice/internal/telemetry"
	"sluice/internal/web"
)

// observe starts whichever of metrics, traces and call logs are on. They outlast the calls that drain.
func (a *app) observe(h *front.HTTP) (err error) {
	settings := a.config.Telemetry
	var traces *telemetry.Traces
	if settings.Traces != nil {
		if traces, err = telemetry.StartTraces(settings.Traces, a.expand); err != nil {
			return fmt.Errorf("telemetry.traces: %w", err)
		}
		a.onClose(traces.Close)
	}
	var metrics *telemetry.Metrics
	if settings.Metrics != "" {
		readings, err := a.readings(h, traces)
		if err != nil {
			return err
		}
		metrics = telemetry.NewMetrics(readings...)
		if err := a.serveMetrics(settings.Metrics, metrics); err != nil {
			return fmt.Errorf("telemetry.metrics: %w", err)
		}
	}
	h.Gate.Observe = telemetry.Observer(metrics, traces, settings.LogCalls)
	return nil
}

func (a *app) readings(h *front.HTTP, traces *telemetry.Traces) ([]telemetry.Reading, error) {
	desk, err := a.desk()
	readings := []telemetry.Reading{
		{Name: "sluice_ready", Help: "1 while /readyz answers 200.", Read: func() (int64, error) {
			if h.Unready() != "" {
				return 0, nil
			}
			return 1, nil
		}},
		{Name: "sluice_unauthenticated_total", Help: "Requests refused for their credential or its scopes.", Read: func() (int64, error) { return h.Strangers.Load(), nil }},
		{Name: "sluice_approvals_pending", Help: "Calls that wait for a person, across all replicas.", Read: func() (pending int64, _ error) {
			requests, err := desk.Requests(approval.Filter{})
			for _, r := range requests {
				if r.State == approval.Pending {
					pending++
				}
			}
			return pending, err
		}},
	}
	if traces != nil {
		dropped := func() (int64, error) { return traces.Dropped.Load(), nil }
		readings = append(readings, telemetry.Reading{Name: "sluice_spans_dropped_total", Help: "Spans that did not reach the collector.", Read: dropped})
	}
	return readings, err
}

func (a *app) serveMetrics(address string, metrics http.Handler) error {
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	if web.OnLoopback(ln) {
		metrics = web.Guard{}.Wrap(metrics)
	}
	paths := http.NewServeMux()
	paths.Handle("GET /metrics", metrics)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- web.Serve(ctx, ln, paths) }()
	a.onClose(func() error { stop(); return <-ended })
	slog.Info("serving /metrics on " + ln.Addr().String())
	return nil
}
