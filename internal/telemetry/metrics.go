package telemetry

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/mcp"
)

// Metrics counts calls, and serves the counts in Prometheus's text format.
// Every label comes from a fixed set or the configuration, never from a caller or a server.
type Metrics struct {
	readings []Reading
	inFlight atomic.Int64

	mu           sync.Mutex
	calls        map[callLabels]int64
	gate, source map[string]*histogram
}

// Reading is a value that is kept elsewhere. It is a counter if its name ends in _total.
type Reading struct {
	Name, Help string
	Read       func() (int64, error)
}

type callLabels struct{ source, method, status, rule string }

// bounds are the buckets' upper ends, in seconds.
var bounds = [...]float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

type histogram struct {
	counts [len(bounds) + 1]int64
	sum    float64
}

// NewMetrics returns Metrics that have counted nothing. The readings are taken at each scrape.
func NewMetrics(readings ...Reading) *Metrics {
	return &Metrics{readings: readings, calls: map[callLabels]int64{}, gate: map[string]*histogram{}, source: map[string]*histogram{}}
}

func (m *Metrics) count(s *span) {
	m.inFlight.Add(-1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls[callLabels{s.Source, s.Method, s.Status, s.Rule}]++
	if s.Sent.IsZero() {
		return
	}
	if observe(m.source, s.Source, s.ended.Sub(s.Sent)); !s.Held {
		observe(m.gate, s.Source, s.Sent.Sub(s.began))
	}
}

func observe(bySource map[string]*histogram, source string, d time.Duration) {
	h := bySource[source]
	if h == nil {
		h = new(histogram)
		bySource[source] = h
	}
	bucket, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.counts[bucket]++
	h.sum += d.Seconds()
}

// ServeHTTP implements http.Handler.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	var page bytes.Buffer // so that a slow reader holds up no call
	m.writeCalls(&page)
	header(&page, "sluice_build_info", "gauge", "The version of Sluice.")
	fmt.Fprintf(&page, "sluice_build_info{%s} 1\n", label("version", mcp.Version()))
	for _, r := range slices.Concat(m.readings, []Reading{
		{"sluice_calls_in_flight", "Calls in the gate, held ones included.", func() (int64, error) { return m.inFlight.Load(), nil }},
		{"go_goroutines", "Goroutines that exist.", runtimeReading("/sched/goroutines:goroutines")},
		{"go_memstats_sys_bytes", "Memory obtained from the system.", runtimeReading("/memory/classes/total:bytes")},
		{"go_memstats_heap_alloc_bytes", "Memory in objects on the heap.", runtimeReading("/memory/classes/heap/objects:bytes")},
	}) {
		kind := "gauge"
		if strings.HasSuffix(r.Name, "_total") {
			kind = "counter"
		}
		if value, err := r.Read(); err == nil { // what cannot be read is absent, rather than wrong
			header(&page, r.Name, kind, r.Help)
			fmt.Fprintln(&page, r.Name, value)
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = page.WriteTo(w)
}

func (m *Metrics) writeCalls(w io.Writer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	header(w, "sluice_calls_total", "counter", "Calls that the gate has finished with, run or refused.")
	for l, n := range m.calls {
		fmt.Fprintf(w, "sluice_calls_total{%s,%s,%s,%s} %d\n", label("source", l.source), label("method", l.method), label("status", l.status), label("rule", l.rule), n)
	}
	writeHistograms(w, "sluice_gate_seconds", "Time until a call that was not held was on disk and went to its source.", m.gate)
	writeHistograms(w, "sluice_source_seconds", "Time from there until its result was redacted.", m.source)
}

func writeHistograms(w io.Writer, name, help string, bySource map[string]*histogram) {
	header(w, name, "histogram", help)
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		h, labels, total := bySource[source], label("source", source), int64(0)
		for i, n := range h.counts {
			bound := "+Inf"
			if total += n; i < len(bounds) {
				bound = fmt.Sprint(bounds[i])
			}
			fmt.Fprintf(w, "%s_bucket{%s,%s} %d\n", name, labels, label("le", bound), total)
		}
		fmt.Fprintf(w, "%s_sum{%s} %g\n%[1]s_count{%[2]s} %[4]d\n", name, labels, h.sum, total)
	}
}

func header(w io.Writer, name, kind, help string) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

var escaper = sync.OnceValue(func() *strings.Replacer { return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`) })

func label(name, value string) string { return name + `="` + escaper().Replace(value) + `"` }

func runtimeReading(name string) func() (int64, error) {
	return func() (int64, error) {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64()), nil
	}
}
