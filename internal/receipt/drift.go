package receipt

import (
	"context"
	"errors"
	"fmt"
	"os"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/store"
)

// standIn offers one definition, and counts the calls that reach it.
type standIn struct {
	catalog *gate.Catalog
	calls   int
}

func (s *standIn) offer(definition rawjson.Value) {
	s.catalog = &gate.Catalog{Tools: []gate.Tool{{Definition: definition}}}
}

func (s *standIn) Catalog(context.Context, *gate.Peer, gate.Need) (*gate.Catalog, error) {
	return s.catalog, nil
}

func (s *standIn) Call(context.Context, *gate.Admitted) (rawjson.Value, error) {
	s.calls++
	return mcp.TextResult("ran"), nil
}

func (*standIn) Close() error { return nil }

// rehearseDrift pins a tool behind a gate of its own, sees a call through, then
// alters the definition and sees the same call stopped. The real pins and the
// real server take no part.
func rehearseDrift(ctx context.Context, tool *policy.Tool, args rawjson.Value) (_ Drift, err error) {
	dir, err := os.MkdirTemp("", "sluice-attest-")
	if err != nil {
		return Drift{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	state := &home.State{Home: home.At(dir), Keys: keys.New()}
	if state.Store, err = store.Open(state.Home.Store()); err != nil {
		return Drift{}, err
	}
	state.Ledger = ledger.Open(state.Store, state.Keys)
	defer func() { err = errors.Join(err, state.Close()) }()
	cfg, err := config.Parse("", nil)
	if err = errors.Join(err, ledger.Create(state.Store, state.Keys)); err != nil {
		return Drift{}, err
	}

	source := &standIn{}
	g := gate.New(state, secret.Open(state.Store, state.Ledger, state.Keys))
	if err := g.Configure(cfg, []*gate.Mount{{Source: policy.Source{Name: "synthetic"}, Tools: source}}); err != nil {
		return Drift{}, err
	}
	call := func(definition rawjson.Value) error {
		source.offer(definition)
		_, err := g.Call(ctx, gate.ToolCall(&gate.Peer{}, "synthetic", tool.Name, args))
		return err
	}
	if err := call(tool.Definition); err != nil {
		return Drift{}, fmt.Errorf("the unchanged tool did not run: %w", err)
	}
	description := rawjson.Text(rawjson.Get(tool.Definition, "description")) + " (synthetic drift)"
	altered := pin.NewItem(pin.Tool, tool.Name, rawjson.Set(tool.Definition, rawjson.Quote(description), "description"))
	refusal, refused := errors.AsType[*gate.Refusal](call(altered.Definition))
	if !refused || refusal.Status != ledger.Quarantined || source.calls != 1 {
		return Drift{}, errors.New("the altered tool was not quarantined")
	}
	return Drift{Synthetic: true, Hash: altered.Hash, Status: refusal.Status}, nil
}
