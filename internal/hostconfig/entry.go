package hostconfig

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
}

// Entries returns the servers in a file. A file of no known host is read as the host whose key it uses would.
func (p Place) Entries(hosts []*Host, f *File) (entries []*Entry) {
	collect := func(at Place, foreign bool, root ...string) {
		for name, v := range rawjson.Members(rawjson.Get(f.Value, root...)) {
			e := &Entry{Place: at, Name: string(name), Keys: append(slices.Clip(root), string(name)), Value: v}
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
		for dir := range rawjson.Members(rawjson.Get(f.Value, "projects")) {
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

// Override returns the private entry that the host prefers to a project's, or
// nil if it has no such thing. Its Value is nil if there is none yet.
func (e *Entry) Override() (*Entry, error) {
	if e.Host.ID != ClaudeCode || filepath.Base(e.Path) != ".mcp.json" {
		return nil, nil
	}
	project := []string{"projects", claudeProject(e.Project)}
	local := &Entry{Place: e.Host.User(), Name: e.Name, Keys: append(slices.Clip(project), "mcpServers", e.Name)}
	for _, path := range []string{filepath.Join(e.Project, ".claude", "settings.json"), filepath.Join(e.Project, ".claude", "settings.local.json"), local.Path} {
		f, err := Read(path)
		if err != nil {
			return nil, err
		}
		settings := f.Value
		if path == local.Path {
			settings, local.Value = rawjson.Get(f.Value, project...), rawjson.Get(f.Value, local.Keys...)
		}
		if slices.Contains(texts(rawjson.Get(settings, "disabledMcpjsonServers")), e.Name) {
			local.Off = "you declined it in Claude Code"
		} else if slices.Contains(texts(rawjson.Get(settings, "disabledMcpServers")), e.Name) {
			local.Off = "it is switched off"
		}
	}
	return local, nil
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

// Link is how an entry reaches Sluice.
type Link struct {
	Command string
	// Source is empty unless the entry is `sluice mcp SOURCE`.
	Source string
	// Home is the entry's SLUICE_HOME, if it sets one.
	Home string
}

// ToSluice returns nil unless an entry runs Sluice.
func ToSluice(entry rawjson.Value) *Link {
	holder, argv := launch(entry)
	if len(argv) == 1 && strings.Contains(argv[0], " ") {
		argv = splitLine(argv[0])
	}
	if len(argv) < 2 || argv[1] != "mcp" && argv[1] != "wrap" {
		return nil
	}
	if self, _ := os.Executable(); strings.TrimSuffix(filepath.Base(argv[0]), ".exe") != "sluice" && argv[0] != self {
		return nil
	}
	link := &Link{Command: argv[0], Home: rawjson.Text(rawjson.Get(first(holder, "env", "environment"), "SLUICE_HOME"))}
	if len(argv) > 2 && argv[1] == "mcp" && !strings.HasPrefix(argv[2], "-") {
		link.Source = argv[2]
	}
	return link
}

// Launcher is how a host starts Sluice.
type Launcher struct {
	Command string
	// Env is written out. Forward names variables that Sluice needs from the host's own environment.
	Env     map[string]string
	Forward []string
}

// moved are the keys whose meaning goes to sluice.yaml.
var moved = strings.Fields("url httpUrl serverUrl headers http_headers env_http_headers bearer_token bearer_token_env_var " +
	"cwd oauth auth scopes oauth_resource")

// Redirected returns the entry as one that runs `sluice mcp SOURCE`, with the host's own settings kept.
// t is what Translate made of it, or nil for a new entry.
func (e *Entry) Redirected(l Launcher, source string, t *Translation) rawjson.Value {
	v, env := rawjson.Value("{}"), map[string]string{}
	maps.Copy(env, l.Env)
	forward := l.Forward
	if t != nil {
		v, forward = rawjson.Delete(e.Value, moved...), slices.Concat(forward, t.forward)
		maps.Copy(env, t.carried)
	}
	for _, name := range forward {
		if listed := rawjson.Get(v, "env_vars"); e.Host.ID == codex && !slices.Contains(texts(listed), name) {
			v = rawjson.Set(v, rawjson.Array(append(slices.Collect(rawjson.Elements(listed)), rawjson.Quote(name))), "env_vars")
		} else if d := e.Host.dialect; d != nil && d.refer != "" {
			env[name] = strings.Replace(d.refer, "NAME", name, 1)
		}
	}
	kind, envKey, at := "stdio", "env", []string(nil)
	if e.Host.ID == openCode {
		kind, envKey = "local", "environment"
	}
	for _, key := range []string{"type", "transport", "transportType"} {
		if rawjson.Get(v, key) != nil || key == "type" && t == nil && slices.Contains([]string{ClaudeCode, vsCode, openCode}, e.Host.ID) {
			v = rawjson.Set(v, rawjson.Quote(kind), key)
		}
	}
	if rawjson.Get(v, "env") != nil {
		envKey = "env"
	} else if rawjson.Get(v, "environment") != nil {
		envKey = "environment"
	}
	command, args := rawjson.Quote(l.Command), rawjson.From([]string{"mcp", source})
	set := func(key string, member rawjson.Value) { v = with(v, member, append(slices.Clip(at), key)) }
	switch was := rawjson.Get(v, "command"); {
	case isObject(was):
		at = []string{"command"}
		set("path", command)
	case isArray(was) || was == nil && e.Host.ID == openCode:
		set("command", rawjson.From([]string{l.Command, "mcp", source}))
		args = nil
	default:
		set("command", command)
	}
	set("args", args)
	var variables rawjson.Value
	for _, name := range slices.Sorted(maps.Keys(env)) {
		variables = rawjson.Set(variables, rawjson.Quote(env[name]), name)
	}
	if holder, _ := launch(v); variables != nil || string(rawjson.Get(holder, envKey)) != "{}" {
		set(envKey, variables)
	}
	return v
}

// Where names the entry's host and, if it has one, its project.
func (e *Entry) Where() string {
	if e.Project == "" {
		return e.Host.Name
	}
	return e.Host.Name + " in " + filepath.Base(e.Project)
}
