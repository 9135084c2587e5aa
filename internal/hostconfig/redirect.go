package hostconfig

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sluice/internal/rawjson"
)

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
