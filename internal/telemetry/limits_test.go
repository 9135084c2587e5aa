package telemetry

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	asked, answer := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(asked); <-answer })
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { stall() }))
	defer collector.Close()
	traces, err := StartTraces(&config.Traces{URL: collector.URL, Sample: 1}, func(text string) (string, error) { return text, nil })
	if err != nil {
		t.Fatal(err)
	}
	defer traces.Close() //nolint:errcheck // it never fails
	defer close(answer)
	observe := Observer(nil, traces, false)
	call := func() {
		_, end := observe("")
		end(&gate.Observation{})
	}
	limit.Holds(t, "Spans that wait for the collector", func() {
		call()
		<-asked
		for range 8192 {
			call()
		}
		atLimit := traces.Dropped.Load()
		if call(); atLimit != 0 || traces.Dropped.Load() != 1 {
			t.Errorf("%d were dropped at the limit, and %d past it", atLimit, traces.Dropped.Load())
		}
	})
}
