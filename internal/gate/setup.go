package gate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/pass"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/store"
)

// Gate checks, records and forwards calls. It is safe for concurrent use.
type Gate struct {
	// Command returns how a person runs Sluice in this home, for the commands in refusals.
	Command func() string
	// Observe, if set before the first call, hears of each.
	Observe Observer

	store  *store.Store
	ledger *ledger.Ledger
	pins   *pin.Pins
	guard  *policy.Guard
	desk   *approval.Desk
	passes *pass.Issuer
	vault  *secret.Vault

	states  keys.Box
	taskKey []byte

	setup atomic.Pointer[setup]

	mu       sync.Mutex
	watchers []chan struct{}
}

// setup is the configuration and sources at one time. A call is decided under one of them.
type setup struct {
	config   *config.Config
	policy   *policy.Policy
	lock     *pin.Lock // the administrator's, or nil
	mounts   []*Mount  // by name
	byName   map[string]*Mount
	byPrefix map[string]*Mount
	routes   sync.Map // caller's name → *routes
}

// Mount is a source under its name.
type Mount struct {
	policy.Source
	Tools Source
	// Server is nil for a built-in source.
	Server *config.Server
	// Apart keeps the source out of the merged list.
	Apart bool
	// Foreign marks a built-in source whose definitions come from outside, and are pinned like a server's.
	Foreign bool

	prefix string
	asleep sync.Map // profile → *sleeping
}

// New returns a gate on an open home. It has no sources until Configure.
func New(state *home.State, vault *secret.Vault) *Gate {
	desk := approval.Open(state.Store, state.Ledger, state.Keys)
	desk.Secret = vault.Value
	return &Gate{
		Command: func() string { return "sluice" },
		store:   state.Store,
		ledger:  state.Ledger,
		pins:    pin.Open(state.Store, state.Ledger),
		guard:   policy.OpenGuard(state.Store),
		desk:    desk,
		passes:  pass.NewIssuer(state.Store, state.Keys),
		vault:   vault,
		states:  state.Keys.Box("request state"),
		taskKey: state.Keys.Seed("task id"),
	}
}

// Close waits for announcements of held calls. Whoever made the sources closes them.
func (g *Gate) Close() error { return g.desk.Close() }

// Configure puts a configuration into force, once the ledger has recorded it.
// After an error, the one before stays.
func (g *Gate) Configure(cfg *config.Config, mounts []*Mount) error {
	rules, err := policy.Compile(cfg.Policy)
	if err != nil {
		return err
	}
	s := &setup{config: cfg, policy: rules, mounts: mounts, byName: map[string]*Mount{}, byPrefix: map[string]*Mount{}}
	slices.SortFunc(mounts, func(a, b *Mount) int { return strings.Compare(a.Name, b.Name) })
	for _, m := range mounts {
		if m.prefix = mcp.Prefix(m.Name); s.byPrefix[m.prefix] != nil {
			return errors.New("the sources " + m.Name + " and " + s.byPrefix[m.prefix].Name + " would share their tools' names; rename one")
		}
		s.byName[m.Name], s.byPrefix[m.prefix] = m, m
	}
	if err := s.applyLock(); err != nil {
		return err
	}
	if err := g.recordConfig(s); err != nil {
		return err
	}
	g.setup.Store(s)
	g.changed()
	return nil
}

func (g *Gate) recordConfig(s *setup) error {
	var seen string
	if err := g.store.Row(`SELECT digest FROM config_seen`).Scan(&seen); err != nil || seen == s.config.Digest {
		return err
	}
	_, err := g.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		changed, err := tx.Count(`UPDATE config_seen SET digest = $1 WHERE digest <> $1`, s.config.Digest)
		if changed == 0 { // another process was first
			return nil, err
		}
		data := rawjson.Set(nil, rawjson.Quote(s.config.Digest), "file")
		return []ledger.Entry{{Kind: ledger.KindConfig, Status: "loaded", Policy: s.policy.Version(), Data: data}}, err
	})
	return err
}

// Config returns the configuration in force, which is nil before Configure.
func (g *Gate) Config() *config.Config {
	if s := g.setup.Load(); s != nil {
		return s.config
	}
	return nil
}

// CheckStore reports whether the store can be read.
func (g *Gate) CheckStore() error { return g.store.Refresh() }

// Has reports whether a source is mounted.
func (g *Gate) Has(source string) bool { return g.setup.Load().byName[source] != nil }

// Changes signals, until ctx ends, each time that some list may have changed.
func (g *Gate) Changes(ctx context.Context) <-chan struct{} {
	ours, out := make(chan struct{}, 1), make(chan struct{})
	g.mu.Lock()
	g.watchers = append(g.watchers, ours)
	g.mu.Unlock()
	stored := g.store.Changed()
	go func() {
		defer close(out)
		for ctx.Err() == nil {
			select {
			case <-ours:
			case <-stored:
			case <-ctx.Done():
			}
			stored = g.store.Changed()
			select {
			case out <- struct{}{}:
			case <-ctx.Done():
			}
		}
	}()
	return out
}

func (g *Gate) changed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, w := range g.watchers {
		select {
		case w <- struct{}{}:
		default:
		}
	}
}
