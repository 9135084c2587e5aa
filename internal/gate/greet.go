package gate

import (
	"context"
	"strings"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// everything is what the merged endpoint declares: a source that joins later may need any of it.
const everything = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"logging":{},"completions":{}}`

// Greet starts the sources on a peer's endpoint, and returns the capabilities
// and pinned instructions that open a connection.
func (g *Gate) Greet(ctx context.Context, p *Peer) (rawjson.Value, error) {
	views, err := g.views(ctx, g.setup.Load(), p, ToRecall)
	if err != nil {
		return nil, err
	}
	capabilities := rawjson.Value(everything)
	var instructions []string
	for _, v := range views {
		own := v.catalog.Capabilities
		if p.Endpoint != "" && !v.catalog.fromPins {
			// Our lists change with pins and policy, whatever the server's do.
			capabilities = rawjson.Set(rawjson.Delete(own, "tasks"), rawjson.Value("true"), "tools", "listChanged")
			if rawjson.Get(own, "prompts") != nil {
				capabilities = rawjson.Set(capabilities, rawjson.Value("true"), "prompts", "listChanged")
			}
			capabilities = rawjson.Set(capabilities, nil, "extensions", mcp.ExtensionTasks)
		}
		// Tasks pass only between peers of one era. A legacy host cannot list those of a server that others share.
		if tasks := rawjson.Get(own, "tasks"); tasks != nil && !p.Client.Modern && !v.catalog.Modern {
			if v.mount.shared() {
				tasks = rawjson.Delete(tasks, "list")
			}
			capabilities = rawjson.Set(capabilities, tasks, "tasks")
		}
		if tasks := rawjson.Get(own, "extensions", mcp.ExtensionTasks); tasks != nil && p.Client.Modern && v.catalog.Modern {
			capabilities = rawjson.Set(capabilities, tasks, "extensions", mcp.ExtensionTasks)
		}
		if v.instructions != "" && p.Endpoint == "" {
			instructions = append(instructions, "## Tools named "+v.mount.prefix+"__*\n\n"+v.instructions)
		} else if v.instructions != "" {
			instructions = append(instructions, v.instructions)
		}
	}
	greeting := rawjson.Set(nil, capabilities, "capabilities")
	if instructions != nil {
		greeting = rawjson.Set(greeting, rawjson.Quote(strings.Join(instructions, "\n\n")), "instructions")
	}
	return g.Redact(greeting), nil
}

func (m *Mount) shared() bool { return m.Server != nil && m.Server.Shared }

// Tell passes a host's log level or change of roots to its sources.
func (g *Gate) Tell(p *Peer, method string, params rawjson.Value) {
	_, _ = sideBySide(g.setup.Load().mountsOf(p), func(m *Mount) (struct{}, error) {
		if l, ok := m.Tools.(Listener); ok {
			l.Tell(p, method, params)
		}
		return struct{}{}, nil
	})
}

// Leave tells the sources that p.Host has gone.
func (g *Gate) Leave(p *Peer) {
	for _, m := range g.setup.Load().mounts {
		if l, ok := m.Tools.(Listener); ok {
			l.Leave(p)
		}
	}
}
