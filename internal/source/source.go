// Package source turns a list of Go functions into a source behind the gate.
package source

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// Func runs an admitted call and returns a tool result.
type Func func(ctx context.Context, c *gate.Admitted) (rawjson.Value, error)

// Tool is one tool of a built-in source.
type Tool struct {
	Name        string
	Title       string
	Description string
	// Input is a JSON Schema, which the gate checks before Run. Output may be empty.
	Input, Output string

	ReadOnly, Destructive, Idempotent, OpenWorld bool
	gate.Traits

	Run Func
}

// Resource is a text that a built-in source offers.
type Resource struct {
	URI         string `json:"uri"`
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	MIMEType    string `json:"mimeType,omitzero"`
	Text        string `json:"-"`
}

// With returns a Func that decodes the arguments for f.
func With[Args any](f func(context.Context, *gate.Admitted, Args) (rawjson.Value, error)) Func {
	return func(ctx context.Context, c *gate.Admitted) (rawjson.Value, error) {
		var args Args
		if err := json.Unmarshal(c.Args(), &args); err != nil {
			return nil, fmt.Errorf("invalid arguments: %w", err)
		}
		return f(ctx, c, args)
	}
}

// Set is a fixed list of tools and resources. It implements gate.Source; embed
// it to replace Close or to add methods.
type Set struct {
	catalog   *gate.Catalog
	tools     map[string]Func
	resources map[string]Resource
}

// NewSet returns a Set.
func NewSet(instructions string, tools []Tool, resources ...Resource) *Set {
	s := &Set{&gate.Catalog{Instructions: instructions}, map[string]Func{}, map[string]Resource{}}
	s.catalog.Capabilities = rawjson.Value(`{"tools":{}}`)
	for _, t := range tools {
		s.catalog.Tools = append(s.catalog.Tools, gate.Tool{Definition: t.Definition(), Traits: t.Traits})
		s.tools[t.Name] = t.Run
	}
	for _, r := range resources {
		s.catalog.Capabilities = rawjson.Value(`{"tools":{},"resources":{}}`)
		s.catalog.Resources = append(s.catalog.Resources, rawjson.From(r))
		s.resources[r.URI] = r
	}
	return s
}

// Definition returns the tool as hosts see it.
func (t *Tool) Definition() rawjson.Value {
	type hints struct {
		ReadOnly    bool `json:"readOnlyHint"`
		Destructive bool `json:"destructiveHint"`
		Idempotent  bool `json:"idempotentHint,omitzero"`
		OpenWorld   bool `json:"openWorldHint"`
	}
	return rawjson.From(struct {
		Name        string        `json:"name"`
		Title       string        `json:"title,omitzero"`
		Description string        `json:"description"`
		Input       rawjson.Value `json:"inputSchema"`
		Output      rawjson.Value `json:"outputSchema,omitempty"`
		Hints       hints         `json:"annotations"`
	}{
		t.Name, t.Title, t.Description, rawjson.Value(t.Input), append(rawjson.Value(nil), t.Output...),
		hints{t.ReadOnly, t.Destructive, t.Idempotent, t.OpenWorld},
	})
}

// Catalog implements gate.Source.
func (s *Set) Catalog(context.Context, *gate.Peer, gate.Need) (*gate.Catalog, error) {
	return s.catalog, nil
}

// Call implements gate.Source.
func (s *Set) Call(ctx context.Context, c *gate.Admitted) (rawjson.Value, error) {
	switch c.Method() {
	case "tools/call":
		if run := s.tools[c.Name()]; run != nil {
			return run(ctx, c)
		}
		return nil, mcp.Errorf(mcp.InvalidParams, "unknown tool %q", c.Name())
	case "resources/read":
		r, ok := s.resources[c.Name()]
		if !ok {
			return nil, mcp.Errorf(mcp.ResourceNotFound, "unknown resource %q", c.Name())
		}
		contents := rawjson.From(map[string]string{"uri": r.URI, "mimeType": r.MIMEType, "text": r.Text})
		return rawjson.Set(nil, rawjson.Array([]rawjson.Value{contents}), "contents"), nil
	}
	return nil, mcp.Errorf(mcp.MethodNotFound, "this source has no method %q", c.Method())
}

// Close implements gate.Source.
func (s *Set) Close() error { return nil }
