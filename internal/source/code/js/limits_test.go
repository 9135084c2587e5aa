package js

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/sandbox"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
	"sluice/internal/source/code/host"
)

// runScript returns a failed script's diagnostic as an error.
func runScript(t *testing.T, e *Engine, during func(), format string, args ...any) error {
	out, err := e.Script(t.Context(), fmt.Sprintf(format, args...), limits, func(string, []byte) func() Answer {
		return func() Answer { during(); return Answer{Value: "1"} }
	})
	if err == nil && out.Failed() {
		return errors.New(summary(out))
	}
	return err
}

func TestLimitsOfTheLanguage(t *testing.T) {
	t.Parallel()
	defaults := new(config.Config).CodeOrDefault()
	e := New(home.At(t.TempDir()), defaults.Memory, defaults.Runs)
	try := func(format string) func(int) error {
		return func(n int) error { return runScript(t, e, func() {}, format, n) }
	}
	limit.Refuses(t, "Memory of a run of code", 127, "a run may use 128 MiB", try("new ArrayBuffer(%d << 20).byteLength"))
	limit.Refuses(t, "Call depth of JavaScript", 5, "js/stack-overflow", try("const f = n => n && 1 + f(n - 1); f(%d * 1000 - 100)"))
	const nested = "let a = {}; for (let i = 1; i < %d; i++) a = {a}; "
	for _, use := range []string{"a", "await tools.a.b(a)"} {
		limit.Refuses(t, "Nesting of a JavaScript value or of a script's arguments", 256, "deeper than 256", try(nested+use))
	}
	limit.Refuses(t, "Tool calls of one script", 1000, "at most 1000 tool calls", try("for (let i = 0; i < %d; i++) tools.a.b(); 0"))
}

// The test plays the worker, since under the race detector a VM takes most of a minute over these.
func TestLimitOfArguments(t *testing.T) {
	t.Parallel()
	limit.Refuses(t, "Arguments of a script's call", 16<<20, "more than 16 MiB", func(n int) error {
		said := `{"call":1,"tool":"a/b","args":"\"` + strings.Repeat("x", n-2) + `\""}` + "\n" + `{"end":{}}`
		w := &worker{Process: &sandbox.Process{Stdin: (*os.File)(nil)}, events: lines(strings.NewReader(said), maxEvent)}
		var calls sync.WaitGroup
		defer calls.Wait()
		if out, _ := w.follow(t.Context(), limits.Output, func(string, []byte) func() Answer { return func() Answer { return Answer{} } }, &calls); out.Failed() {
			return errors.New(summary(out))
		}
		return nil
	})
}

func TestLimitsAtOnce(t *testing.T) {
	e := engine(t)
	limit.Holds(t, "Tool calls of one script at once", func() {
		var began atomic.Int64
		release := make(chan struct{})
		go func() {
			defer close(release)
			sluicetest.Eventually(t, "16 calls", func() bool { return began.Load() >= 16 })
			if time.Sleep(100 * time.Millisecond); began.Load() != 16 {
				t.Errorf("%d calls are under way", began.Load())
			}
		}()
		if err := runScript(t, e, func() { began.Add(1); <-release }, "for (let i = 0; i < 17; i++) tools.a.b(); 0"); err != nil || began.Load() != 17 {
			t.Errorf("%d calls were made: %v", began.Load(), err)
		}
	})
	limit.Refuses(t, "Runs of code at once", e.runs, host.Busy, func(n int) error {
		go run(t.Context(), e, "for (;;);") //nolint:errcheck // cancelled with the test
		sluicetest.Eventually(t, "the runs before", func() bool { _, running := e.count(); return running == n-1 })
		_, err := run(t.Context(), e, "1")
		return err
	})
}
