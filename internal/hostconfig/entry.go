package hostconfig

import (
	"path/filepath"
	"slices"
	"sync"

	"sluice/internal/rawjson"
)

// Entry is one server in a host's file.
type Entry struct {
	// Place always has a Host. Its Project is the entry's own.
	Place
	Name string
	// Keys lead to Value in the file.
	Keys  []string
	Value rawjson.Value
	// Off says why the host does not start it, if it does not.
	Off string

	// private is shared by the entries of one file, so that it is read once.
	private func() (*private, error)
}

// Entries returns the servers in a file. A file of no known host is read as the host whose key it uses would.
func (p Place) Entries(hosts []*Host, f *File) (entries []*Entry) {
	once := sync.OnceValues(p.readPrivate)
	collect := func(at Place, foreign bool, root ...string) {
		for name, v := range rawjson.Members(f.At(root)) {
			e := &Entry{Place: at, Name: string(name), Keys: append(slices.Clip(root), string(name)), Value: v, private: once}
			switch {
			case foreign && first(v, "command", "url", "httpUrl", "serverUrl") == nil:
				continue
			case foreign && p.Host != nil:
				e.Off = p.Host.Name + " reads its servers from " + p.Host.root + ", and this is under " + root[0]
			case rawjson.IsTrue(rawjson.Get(v, "disabled")), string(rawjson.Get(v, "enabled")) == "false",
				root[0] == "projects" && slices.Contains(texts(f.At([]string{"projects", root[1], "disabledMcpServers"})), e.Name):
				e.Off = "it is switched off"
			}
			entries = append(entries, e)
		}
	}
	for _, root := range [][]string{{"mcpServers"}, {"servers"}, {"mcp", "servers"}, {"mcp"}, {"mcp_servers"}, {"context_servers"}} {
		at, key := p, root[len(root)-1]
		if at.Host == nil {
			at.Host = &Host{ID: "file", Name: filepath.Base(p.Path), root: key, dialect: &plainDialect}
			if key != "mcpServers" {
				at.Host = hosts[slices.IndexFunc(hosts, func(h *Host) bool { return h.root == key })]
			}
		}
		collect(at, at.Host.root != key || p.Host == nil && key == "mcp", root...)
	}
	if p.Host != nil && p.Host.ID == ClaudeCode {
		for dir := range rawjson.Members(f.At([]string{"projects"})) {
			collect(Place{Host: p.Host, Path: p.Path, Project: filepath.FromSlash(string(dir))}, false, "projects", string(dir), "mcpServers")
		}
	}
	return entries
}

// NewEntry returns the place for a new server in the user's own file.
func (h *Host) NewEntry(name string) *Entry {
	return &Entry{Place: h.User(), Name: name, Keys: []string{h.root, name}}
}

// Managed reports whether the entry is the machine's administrator's.
func (e *Entry) Managed() bool { return e.managed }

// Where names the entry's host and, if it has one, its project.
func (e *Entry) Where() string {
	if e.Project == "" {
		return e.Host.Name
	}
	return e.Host.Name + " in " + filepath.Base(e.Project)
}

func first(obj rawjson.Value, names ...string) rawjson.Value {
	for _, name := range names {
		if v := rawjson.Get(obj, name); !rawjson.IsNull(v) && string(v) != `""` {
			return v
		}
	}
	return nil
}

// scalar returns a string's contents, or a number or boolean as it is written.
func scalar(v rawjson.Value) string {
	if len(v) > 0 && v[0] == '"' {
		return rawjson.Text(v)
	}
	return string(v)
}

func texts(list rawjson.Value) (all []string) {
	for v := range rawjson.Elements(list) {
		all = append(all, scalar(v))
	}
	return all
}

// launch returns the object that holds an entry's args and env, and its command line.
func launch(entry rawjson.Value) (holder rawjson.Value, argv []string) {
	command := first(entry, "command")
	if isObject(command) { // Zed's older form
		entry, command = command, first(command, "path")
	}
	if argv = texts(command); command != nil && !isArray(command) {
		argv = []string{scalar(command)}
	}
	return entry, append(argv, texts(rawjson.Get(entry, "args"))...)
}
