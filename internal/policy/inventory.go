package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// Inventory is the tools that a policy is tried on, with no server running.
type Inventory struct {
	// Approvers are the names that are enrolled, or nil if that is not known.
	Approvers []string

	servers  config.Servers
	describe func(source string) Source
	tools    []*Tool
	byName   map[string]*Tool
}

// NewInventory returns an Inventory of the configured servers, as yet without tools.
func NewInventory(servers config.Servers, describe func(source string) Source) *Inventory {
	return &Inventory{servers: servers, describe: describe, byName: map[string]*Tool{}}
}

// Add takes in a pinned tool, unless its server hides it, and returns it for the caller to complete.
func (in *Inventory) Add(source, name, hash string, definition rawjson.Value) *Tool {
	t := in.tool(source, name, definition)
	t.Hash = hash
	if server := in.servers[source]; in.byName[t.String()] == nil && (server == nil || server.Offers(name)) {
		in.tools, in.byName[t.String()] = append(in.tools, t), t
	}
	return t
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

// Size returns the number of pinned tools.
func (in *Inventory) Size() int { return len(in.tools) }

// Unpinned warns, if it must, that an action is decided without its tool's definition.
func (in *Inventory) Unpinned(a *Action) string {
	t := a.Tool
	if t.Definition != nil || a.Method != callMethod {
		return ""
	}
	hint := "`sluice tools` lists and pins the tools of each server"
	if in.listed(t.Source.Name) {
		hint = config.Suggest(t.String(), in.names())
	}
	return fmt.Sprintf("%s is not pinned, so it is taken to have no hints and no schema; %s", t, hint)
}

// Unlisted returns the servers that fit a pattern and have yet to list their tools.
func (in *Inventory) Unlisted(pattern string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(in.servers)) {
		if config.Match(pattern, name) && !in.servers[name].Disabled && !in.listed(name) {
			names = append(names, name)
		}
	}
	return names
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
