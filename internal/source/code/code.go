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
	"time"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source"
	"sluice/internal/source/code/host"
	"sluice/internal/source/code/js"
	"sluice/internal/source/code/relay"
	"sluice/internal/web"
)

// Name is the source's name.
const Name = "code"

// ModeTool reports whether a tool is one of the three through which the others
// are reached. A compact list has only these, and they cannot reach each other.
func ModeTool(source, tool string) bool {
	return source == Name && (tool == "run_script" || tool == "find_tools" || tool == "call_tool")
}

// Gate is what code mode needs of the gate.
type Gate interface {
	Call(context.Context, *gate.Call) (rawjson.Value, error)
	Tools(context.Context, *gate.Peer) ([]*policy.Tool, error)
}

// Options configure a Source.
type Options struct {
	Home home.Home
	// Gate returns the gate that this source is behind. It is not called before the first call.
	Gate func() Gate
	// Settings returns the code section as it is now.
	Settings func() *config.Code
	// Relay, with its token filled in, turns the relay on.
	Relay *config.HostRelay
	// SharePort waits for the relay's port if it is taken, as it is when several
	// Sluice processes read one file. Otherwise that is an error.
	SharePort bool
}

// Source implements gate.Source.
type Source struct {
	*source.Set
	// plain lacks call_tool, which only a compact list needs.
	plain *source.Set

	options   Options
	engine    *js.Engine
	hosts     *host.Coordinator
	stopRelay func() error
}

// Open returns the source, and starts the relay if there is one.
func Open(o Options) (*Source, error) {
	s := &Source{options: o, engine: js.New(o.Home, o.Settings), stopRelay: func() error { return nil }}
	s.hosts = &host.Coordinator{Last: host.NewLocal("sluice.local", 1, s.engine)}
	tools := slices.Concat([]source.Tool{s.scriptTool(), s.findTool()}, s.jsTools())
	if o.Relay != nil {
		if err := s.startRelay(); err != nil {
			return nil, err
		}
		tools = slices.Concat(tools, s.haraTools(), s.wasiTools())
	}
	s.plain, s.Set = source.NewSet("", tools), source.NewSet("", append(tools, s.callTool()))
	return s, nil
}

// Catalog implements gate.Source.
func (s *Source) Catalog(ctx context.Context, p *gate.Peer, need gate.Need) (*gate.Catalog, error) {
	if s.options.Settings().Compact {
		return s.Set.Catalog(ctx, p, need)
	}
	return s.plain.Catalog(ctx, p, need)
}

// Close implements gate.Source.
func (s *Source) Close() error { return errors.Join(s.stopRelay(), s.engine.Close()) }

func (s *Source) startRelay() error {
	settings := s.options.Relay
	address := fmt.Sprintf("127.0.0.1:%d", settings.Port)
	ln, err := net.Listen("tcp", address)
	if err != nil && !s.options.SharePort {
		return fmt.Errorf("the relay cannot start: %w; end what has the port, or choose another", err)
	}
	if err != nil {
		slog.Warn("no outside execution host can reach this process until the relay's port is free", "reason", err)
	}
	r := relay.New(s.hosts, relay.Options{Token: settings.Token, Origin: settings.Origin, Hosts: settings.Hosts})
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		for ln == nil {
			select {
			case <-ctx.Done():
				ended <- nil
				return
			case <-time.After(time.Second):
				ln, _ = net.Listen("tcp", address) // the reason has been logged
			}
		}
		ended <- web.Serve(ctx, ln, r)
	}()
	s.stopRelay = func() error {
		r.Close()
		stop()
		return <-ended
	}
	return nil
}
