// Package code is the built-in source that runs code for agents.
//
// Its pure tools (js_eval and its kin) run code that has no authority at all.
// run_script runs code whose one power is to call the caller's own tools, each
// call through the gate like any other.
package code

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/process"
	"sluice/internal/source"
	"sluice/internal/source/code/host"
	"sluice/internal/source/code/js"
	"sluice/internal/source/code/relay"
	"sluice/internal/web"
)

// Name is the source's name.
const Name = "code"

// Options configure a Source.
type Options struct {
	Home     home.Home
	Settings *config.Code
	// Relay, with its token filled in, turns the relay on.
	Relay *config.HostRelay
	// Gate returns the gate that this source is behind, which is made after it.
	Gate func() *gate.Gate
}

// Source implements gate.Source.
type Source struct {
	*source.Set

	gate      func() *gate.Gate
	engine    *js.Engine
	hosts     *host.Coordinator
	stopRelay func() error
}

// Open returns the source, and starts the relay if there is one.
func Open(o Options) *Source {
	s := &Source{gate: o.Gate, engine: js.New(o.Home, o.Settings.Memory, o.Settings.Runs), stopRelay: func() error { return nil }}
	s.hosts = &host.Coordinator{Last: host.NewLocal("sluice.local", 1, s.engine)}
	tools := []source.Tool{s.scriptTool(), s.findTool()}
	if o.Settings.Compact {
		tools = append(tools, s.callTool())
	}
	tools = append(tools, s.jsTools()...)
	if o.Relay != nil {
		s.startRelay(o.Relay)
		tools = slices.Concat(tools, s.haraTools(), s.wasiTools())
	}
	s.Set = source.NewSet("", tools)
	return s
}

// Close implements gate.Source.
func (s *Source) Close() error { return errors.Join(s.stopRelay(), s.engine.Close()) }

// startRelay waits in the background for a port that is taken, as it is when
// several Sluice processes read one file, and for a moment after a reload.
func (s *Source) startRelay(settings *config.HostRelay) {
	address := fmt.Sprintf("127.0.0.1:%d", settings.Port)
	ln, err := net.Listen("tcp", address)
	r := relay.New(s.hosts, relay.Options{Token: settings.Token, Origin: settings.Origin, Hosts: settings.Hosts})
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		for tries := 1; err != nil; tries++ {
			if tries == 2 {
				slog.Warn("no outside execution host can reach this process until the relay's port is free", "reason", err)
			}
			if process.Sleep(ctx, 250*time.Millisecond) != nil {
				ended <- nil
				return
			}
			ln, err = net.Listen("tcp", address)
		}
		ended <- web.Serve(ctx, ln, r)
	}()
	s.stopRelay = sync.OnceValue(func() error {
		r.Close()
		stop()
		return <-ended
	})
}
