package mcp

import (
	"runtime/debug"
	"slices"
	"strings"

	"sluice/internal/rawjson"
)

// The protocol has two eras. Legacy revisions open with initialize and keep a
// session; in the modern one, each request describes itself.
const (
	Modern       = "2026-07-28"
	NewestLegacy = "2025-11-25"
)

// Revisions are all that Sluice speaks, newest first.
var Revisions = []string{Modern, NewestLegacy, "2025-06-18", "2025-03-26", "2024-11-05"}

// IsLegacy reports whether version is a legacy revision that Sluice speaks.
func IsLegacy(version string) bool { return slices.Contains(Revisions[1:], version) }

// Keys of _meta, and names of extensions.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaRelatedTask  = "io.modelcontextprotocol/related-task"

	ExtensionApps  = "io.modelcontextprotocol/ui"
	ExtensionTasks = "io.modelcontextprotocol/tasks"
)

// Version is this build's version.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}

// release is set by the linker in release builds.
var release string

// Self is how Sluice names itself to hosts and servers.
func Self() rawjson.Value {
	return rawjson.Set(rawjson.Value(`{"name":"sluice"}`), rawjson.Quote(Version()), "version")
}

// Client is what a host says of itself. It never changes once made.
type Client struct {
	Modern       bool
	Capabilities rawjson.Value
	// Profile lists, sorted, the capabilities by which servers vary what they offer.
	Profile string
}

// profiled maps each name in a profile to its place in the capabilities.
var profiled = []struct {
	name string
	path []string
}{
	{"apps", []string{"extensions", ExtensionApps}},
	{"elicitation", []string{"elicitation"}},
	{"elicitation.url", []string{"elicitation", "url"}},
	{"roots", []string{"roots"}},
	{"sampling", []string{"sampling"}},
	{"sampling.tools", []string{"sampling", "tools"}},
	{"tasks", []string{"tasks"}},
	{"tasks.extension", []string{"extensions", ExtensionTasks}},
}

// NewClient returns a Client that owns its bytes.
func NewClient(modern bool, capabilities rawjson.Value) *Client {
	if capabilities.Kind() != '{' {
		capabilities = Empty
	}
	if modern { // each era has its own kind of task
		capabilities = rawjson.Delete(capabilities, "tasks")
	} else {
		capabilities = rawjson.Set(capabilities, nil, "extensions", ExtensionTasks)
	}
	c := &Client{Modern: modern, Capabilities: capabilities.Clone()}
	var names []string
	for _, p := range profiled {
		if c.Has(p.path...) {
			names = append(names, p.name)
		}
	}
	c.Profile = strings.Join(names, ",")
	return c
}

// ClientOf returns a Client that has the given profile.
func ClientOf(modern bool, profile string) *Client {
	capabilities := Empty
	for _, p := range profiled {
		if slices.Contains(strings.Split(profile, ","), p.name) {
			capabilities = rawjson.Set(capabilities, Empty, p.path...)
		}
	}
	if rawjson.Get(capabilities, "elicitation", "url") != nil {
		capabilities = rawjson.Set(capabilities, Empty, "elicitation", "form")
	}
	if rawjson.Get(capabilities, "extensions", ExtensionApps) != nil {
		capabilities = rawjson.Set(capabilities, rawjson.Value(`["text/html;profile=mcp-app"]`), "extensions", ExtensionApps, "mimeTypes")
	}
	return NewClient(modern, capabilities)
}

// Has reports whether the client declares a capability.
func (c *Client) Has(path ...string) bool {
	return !rawjson.IsNull(rawjson.Get(c.Capabilities, path...))
}

// Lacks returns the capability that the client would need to answer a
// server's request, or nil if it has it.
func (c *Client) Lacks(method string, params rawjson.Value) rawjson.Value {
	var path []string
	switch method {
	case "roots/list":
		path = []string{"roots"}
	case "sampling/createMessage":
		if path = []string{"sampling"}; rawjson.Get(params, "tools") != nil {
			path = append(path, "tools")
		}
	case "elicitation/create":
		switch path = []string{"elicitation"}; {
		case rawjson.Text(rawjson.Get(params, "mode")) == "url":
			path = append(path, "url")
		case c.Has("elicitation", "url"): // only an empty capability implies forms
			path = append(path, "form")
		}
	}
	if path == nil || c.Has(path...) {
		return nil
	}
	return rawjson.Set(nil, Empty, path...)
}

// ResultType returns a result's resultType, which is "complete" when absent.
func ResultType(result rawjson.Value) string {
	if t := rawjson.Get(result, "resultType"); t != nil {
		return rawjson.Text(t)
	}
	return "complete"
}

// InputRequired is the result that asks a modern host for input. requests may be nil.
func InputRequired(requests rawjson.Value, state string) rawjson.Value {
	result := rawjson.Set(rawjson.Value(`{"resultType":"input_required"}`), requests, "inputRequests")
	return rawjson.Set(result, rawjson.Quote(state), "requestState")
}

// InputRequest is an inputRequests map with one entry.
func InputRequest(key, method string, params rawjson.Value) rawjson.Value {
	return rawjson.Set(rawjson.Set(nil, rawjson.Quote(method), key, "method"), params, key, "params")
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Severity ranks a log level from 0 for debug. It is -1 for any other text.
func Severity(level string) int { return slices.Index(logLevels, level) }
