package hostconfig

import (
	"path/filepath"
	"slices"

	"sluice/internal/rawjson"
)

// Override returns the private entry that the host prefers to a project's, or
// nil if it has no such thing. Its Value is nil if there is none yet.
func (e *Entry) Override() (*Entry, error) {
	if e.Host.ID != ClaudeCode || filepath.Base(e.Path) != ".mcp.json" {
		return nil, nil
	}
	p, err := e.private()
	if err != nil {
		return nil, err
	}
	local := &Entry{Place: e.Host.User(), Name: e.Name, Keys: []string{"projects", p.project, "mcpServers", e.Name}}
	local.Value = p.user.At(local.Keys)
	if slices.Contains(p.declined, e.Name) {
		local.Off = "you declined it in Claude Code"
	} else if slices.Contains(p.off, e.Name) {
		local.Off = "it is switched off"
	}
	return local, nil
}

// private is what Claude Code keeps about a project, outside its .mcp.json.
type private struct {
	user          *File
	project       string
	declined, off []string
}

func (p Place) readPrivate() (own *private, err error) {
	own = &private{project: claudeProject(p.Project)}
	if own.user, err = Read(p.Host.User().Path); err != nil {
		return nil, err
	}
	all := []rawjson.Value{own.user.At([]string{"projects", own.project})}
	for _, name := range []string{"settings.json", "settings.local.json"} {
		f, err := Read(filepath.Join(p.Project, ".claude", name))
		if err != nil {
			return nil, err
		}
		all = append(all, f.Value)
	}
	for _, settings := range all {
		own.declined = append(own.declined, texts(rawjson.Get(settings, "disabledMcpjsonServers"))...)
		own.off = append(own.off, texts(rawjson.Get(settings, "disabledMcpServers"))...)
	}
	return own, nil
}
