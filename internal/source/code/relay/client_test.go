package relay

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/source/code/host"
)

// gated is an engine whose runs end when the test lets them.
type gated struct {
	finish chan struct{}
	runs   atomic.Int64
}

func (g *gated) Describe() host.Descriptor {
	return host.Descriptor{Backend: "gated", Version: "1", Build: host.Digest(nil), Profiles: []string{host.Profiles["js"]}, Operations: []string{host.RuntimeGet, host.Eval}}
}

func (g *gated) Run(ctx context.Context, _ *host.Request) (host.Output, error) {
	g.runs.Add(1)
	select {
	case <-g.finish:
		return host.Output{}, nil
	case <-ctx.Done():
		return host.Output{}, ctx.Err()
	}
}

// crossing is a Client and a Relay, with a test between them.
type crossing struct {
	*testing.T
	gated
	relay     *Relay
	hosts     host.Coordinator
	registers atomic.Int64
}

// cross runs before once, ahead of the first request that has this member. If it returns false, that request is lost.
func cross(t *testing.T, member string, before func(*crossing) bool) *crossing {
	x := &crossing{T: t, gated: gated{finish: make(chan struct{})}}
	x.relay = New(&x.hosts, Options{Token: token, Hosts: 1})
	var once sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		req.Body = io.NopCloser(bytes.NewReader(body))
		if req.URL.Path == registerPath {
			x.registers.Add(1)
		}
		delivered := true
		if rawjson.Get(body, member) != nil {
			once.Do(func() { delivered = before(x) })
		}
		if delivered {
			x.relay.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	client := Client{Port: server.Listener.Addr().(*net.TCPAddr).Port, Token: token, ID: "a", Slots: 1, Engine: &x.gated, Log: slog.New(slog.DiscardHandler)}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := client.Serve(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(serving.Wait)
	sluicetest.Eventually(t, "the host", func() bool { _, err := x.hosts.Describe(host.Profiles["js"]); return err == nil })
	return x
}

func (x *crossing) run(ctx context.Context) string {
	result, err := x.hosts.Run(ctx, host.Request{Operation: host.Eval, Profile: host.Profiles["js"], Source: "1", Limits: host.Limits{WallMs: host.MaxWallMs}})
	if err != nil {
		return err.Code
	}
	return result.Status
}

func (x *crossing) await(what string, done func(*link) bool) {
	sluicetest.Eventually(x, what, func() bool {
		x.relay.mu.Lock()
		defer x.relay.mu.Unlock()
		return done(x.relay.links["a"])
	})
}

// carriesOn checks how the first run ended, that the next one works, and that each ran once.
func (x *crossing) carriesOn(first, want string) {
	x.Helper()
	x.await("the slot", func(l *link) bool { return l.active == nil })
	if next := x.run(x.Context()); first != want || next != host.Completed || x.runs.Load() != 2 {
		x.Errorf("the runs ended as %s and %s, and the engine ran %d times", first, next, x.runs.Load())
	}
}

func TestResultOvertakesAcknowledgement(t *testing.T) {
	x := cross(t, "acknowledgedCommandId", func(x *crossing) bool {
		close(x.finish)
		x.await("the result", func(l *link) bool { return len(l.settled) > 0 })
		return true
	})
	if x.carriesOn(x.run(t.Context()), host.Completed); x.registers.Load() != 1 {
		t.Error("the host took that for a lost connection")
	}
}

func TestResultCrossesCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	x := cross(t, "result", func(x *crossing) bool {
		cancel()
		x.await("the cancel", func(l *link) bool { return l.active.offer.Kind == "cancel" })
		return true
	})
	close(x.finish)
	x.carriesOn(x.run(ctx), host.Aborted)
}

func TestLostMessagesRunNothingTwice(t *testing.T) {
	x := cross(t, "acknowledgedCommandId", func(x *crossing) bool { close(x.finish); return false })
	x.carriesOn(x.run(t.Context()), host.Completed)

	x = cross(t, "result", func(*crossing) bool { return false })
	close(x.finish)
	x.carriesOn(x.run(t.Context()), host.Completed)
}
