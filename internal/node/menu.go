package node

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"sluice/internal/gate"
	"sluice/internal/nostr/operation"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// Menu turns the gate's tools into a catalogue.
type Menu struct {
	gate   *gate.Gate
	self   string
	peer   *gate.Peer
	latest atomic.Pointer[offer]
}

// offer is the catalogue for one list of tools.
type offer struct {
	*operation.Catalogue
	from  []*policy.Tool
	tools map[string]*policy.Tool
}

// NewMenu returns the Menu of the node whose key is self.
func NewMenu(g *gate.Gate, self string) *Menu {
	return &Menu{gate: g, self: self, peer: &gate.Peer{Done: make(chan struct{})}}
}

// Catalogue returns what the node offers now.
func (m *Menu) Catalogue(ctx context.Context) (*operation.Catalogue, error) {
	o, err := m.offer(ctx)
	if err != nil {
		return nil, err
	}
	return o.Catalogue, nil
}

func (m *Menu) offer(ctx context.Context) (*offer, error) {
	tools, err := m.gate.Tools(ctx, m.peer)
	if err != nil {
		return nil, err
	}
	if o := m.latest.Load(); o != nil && slices.Equal(o.from, tools) {
		return o, nil
	}
	o := &offer{from: tools, tools: map[string]*policy.Tool{}}
	var entries []operation.Entry
	for _, tool := range tools {
		// Of a.b's c and a's b.c, the first keeps the name, and its scope goes with it.
		if entry := describe(tool); o.tools[entry.Name] == nil && entry.Name != operation.CatalogueTool {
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

func describe(tool *policy.Tool) operation.Entry {
	schema := func(name string) rawjson.Value {
		if s := rawjson.Get(tool.Definition, name); s.Kind() == '{' {
			return s
		}
		return rawjson.Value(`{"type":"object"}`)
	}
	hint := func(name string) string { return string(rawjson.Get(tool.Definition, "annotations", name)) }
	e := operation.Entry{
		Name: tool.Source.Name + "." + tool.Name, Contract: 1, Scopes: []string{scope(tool)},
		Description: strings.Join(strings.Fields(rawjson.Text(rawjson.Get(tool.Definition, "description"))), " "),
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
