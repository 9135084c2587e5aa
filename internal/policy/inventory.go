package policy

import (
	"fmt"
	"strings"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// Inventory is the tools that a policy is tried on, with no server running.
type Inventory struct {
	servers  config.Servers
	describe func(source string) Source
	tools    []*Tool
	byName   map[string]*Tool
}

// NewInventory returns an Inventory of the configured servers, as yet without tools.
func NewInventory(servers config.Servers, describe func(source string) Source) *Inventory {
	return &Inventory{servers: servers, describe: describe, byName: map[string]*Tool{}}
}

// Add takes in a pinned tool.
func (in *Inventory) Add(source, name, hash string, definition, provenance rawjson.Value) {
	t := in.tool(source, name, definition)
	t.Hash, t.Provenance = hash, provenance
	in.tools, in.byName[t.String()] = append(in.tools, t), t
}

func (in *Inventory) tool(source, name string, definition rawjson.Value) *Tool {
	t := &Tool{Source: in.describe(source), Name: name, Definition: definition}
	t.ReadOnly = rawjson.IsTrue(rawjson.Get(definition, "annotations", "readOnlyHint"))
	server := in.servers[source]
	if server == nil && !t.Source.Builtin {
		server = config.NewServer() // a wrapped one
	}
	t.Labels = Labels(server, name, definition)
	return t
}

// Find returns the tool called SOURCE/NAME. One that is not pinned has no definition.
func (in *Inventory) Find(target, method string) (*Tool, error) {
	source, name, _ := strings.Cut(target, "/")
	if source == "" || name == "" {
		return nil, fmt.Errorf("%q is not SOURCE/TOOL", target)
	}
	if t := in.byName[target]; t != nil && method == callMethod {
		return t, nil
	}
	return in.tool(source, name, nil), nil
}

// Unpinned says why nothing is known of a tool.
func (in *Inventory) Unpinned(t *Tool) string {
	if in.listed(t.Source.Name) {
		return fmt.Sprintf("%s is not pinned; %s", t, config.Suggest(t.String(), in.names()))
	}
	return fmt.Sprintf("%s is not pinned; `sluice tools` lists and pins the tools of each server", t)
}

func (in *Inventory) names() (names []string) {
	for _, t := range in.tools {
		names = append(names, t.String())
	}
	return names
}

// listed reports whether the tools of any source that fits a pattern are known.
func (in *Inventory) listed(pattern string) bool {
	for _, t := range in.tools {
		if config.Match(pattern, t.Source.Name) {
			return true
		}
	}
	return false
}
