package policy

import (
	"net/netip"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// Labels returns what a tool touches, for the data-flow rule. server is nil
// for a built-in source, and definition for anything but a tool.
func Labels(server *config.Server, tool string, definition rawjson.Value) []config.Label {
	var labels []config.Label
	if rawjson.IsTrue(rawjson.Get(definition, "annotations", "openWorldHint")) {
		labels = []config.Label{config.Untrusted, config.Outbound}
	}
	if server == nil {
		return labels
	}
	switch own, given := toolLabels(server, tool); {
	case given:
		labels = own
	case server.Labels != nil && len(server.Labels) == 0:
		labels = nil
	case server.Labels != nil:
		labels = append(labels, server.Labels...)
	case labels == nil && isLocal(server):
		labels = []config.Label{config.Private}
	}
	return slices.Compact(slices.Sorted(slices.Values(labels)))
}

// toolLabels prefers a tool's own name to the patterns that match it.
func toolLabels(server *config.Server, tool string) (labels []config.Label, given bool) {
	if own, ok := server.ToolLabels[tool]; ok {
		return own, true
	}
	for pattern, more := range server.ToolLabels {
		if config.Match(pattern, tool) {
			labels, given = append(labels, more...), true
		}
	}
	return labels, given
}

// isLocal counts a URL whose host cannot be told as local, which is the careful side.
func isLocal(server *config.Server) bool {
	address, _ := config.Expand(server.URL, func(string) (string, error) { return "secret", nil })
	name, err := host(address)
	ip, _ := netip.ParseAddr(name)
	return err != nil || ip.IsLoopback() || name == "localhost" || strings.HasSuffix(name, ".localhost")
}

func (t *Tool) has(label config.Label) bool { return slices.Contains(t.Labels, label) }
