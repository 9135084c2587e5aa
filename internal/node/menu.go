package node

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/nostr/operation"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
)

// Menu turns the gate's tools into a catalogue.
type Menu struct {
	gate   *gate.Gate
	vault  *secret.Vault
	self   string
	done   chan struct{}
	latest atomic.Pointer[offer]
}

// offer is the catalogue for one list of tools.
type offer struct {
	*operation.Catalogue
	from  []*policy.Tool
	tools map[string]*policy.Tool
}

// NewMenu returns the Menu of the node whose key is self.
func NewMenu(g *gate.Gate, vault *secret.Vault, self string) *Menu {
	return &Menu{gate: g, vault: vault, self: self, done: make(chan struct{})}
}

// Catalogue starts the sources, and returns what they offer. It logs those that fail.
func (m *Menu) Catalogue(ctx context.Context) (*operation.Catalogue, error) {
	for _, report := range m.gate.Survey(ctx, m.peer()) {
		if report.Err != nil && ctx.Err() == nil {
			slog.Warn("a source is not running", "error", report.Err)
		}
	}
	o, err := m.offer(ctx)
	if err != nil {
		return nil, err
	}
	return o.Catalogue, nil
}

// peer leaves out another node's operations: to pass them on would lend out this machine's grants there.
func (m *Menu) peer() *gate.Peer {
	sources := slices.DeleteFunc(slices.Clone(config.Builtins), func(name string) bool { return name == "ops" })
	return &gate.Peer{Sources: slices.AppendSeq(sources, maps.Keys(m.gate.Config().Servers)), Done: m.done}
}

// offer does not wait for a server that is slow or down, whose pins stand in for it.
func (m *Menu) offer(ctx context.Context) (*offer, error) {
	peer := m.peer()
	peer.Merged = true
	tools, err := m.gate.Tools(ctx, peer)
	if err != nil {
		return nil, err
	}
	if o := m.latest.Load(); o != nil && slices.Equal(o.from, tools) {
		return o, nil
	}
	redactor, err := m.vault.Redactor()
	if err != nil {
		return nil, err
	}
	o := &offer{from: tools, tools: map[string]*policy.Tool{}}
	var entries []operation.Entry
	for _, tool := range tools {
		definition, _ := redactor.JSON(tool.Definition)
		// Of a.b's c and a's b.c, the first keeps the name, and its scope goes with it.
		if entry := describe(tool, definition); o.tools[entry.Name] == nil && entry.Name != operation.CatalogueTool {
			o.tools[entry.Name], entries = tool, append(entries, entry)
		}
	}
	o.Catalogue = operation.NewCatalogue(m.self, entries)
	m.latest.Store(o)
	return o, nil
}

func scope(tool *policy.Tool) string {
	if tool.ReadOnly {
		return tool.Source.Name + ".read"
	}
	return tool.Source.Name + ".write"
}

func describe(tool *policy.Tool, definition rawjson.Value) operation.Entry {
	schema := func(name string) rawjson.Value {
		if s := rawjson.Get(definition, name); s.Kind() == '{' {
			return s
		}
		return rawjson.Value(`{"type":"object"}`)
	}
	hint := func(name string) string { return string(rawjson.Get(definition, "annotations", name)) }
	e := operation.Entry{
		Name: tool.Source.Name + "." + tool.Name, Contract: 1, Scopes: []string{scope(tool)},
		Description: strings.Join(strings.Fields(rawjson.Text(rawjson.Get(definition, "description"))), " "),
		Input:       schema("inputSchema"), Output: schema("outputSchema"),
		Verification: rawjson.Value("null"), Sensitivity: rawjson.Value(`{"input":[],"result":[],"untrusted_result":[]}`),
		Effect: "local_change", Risk: "medium", Reversibility: "partial", StateImpact: "application_data",
	}
	e.Approval.Minimum, e.Approval.Elevate = "admin", true
	switch {
	case tool.ReadOnly:
		e.Approval.Minimum, e.Effect, e.Risk, e.Reversibility, e.StateImpact = "none", "read", "low", "reversible", "none"
	case hint("destructiveHint") != "false": // as in MCP, a tool that does not say may destroy
		e.Effect, e.Risk, e.Reversibility = "destructive", "high", "irreversible"
	case hint("openWorldHint") != "false":
		e.Effect = "external_change"
	}
	return e
}
