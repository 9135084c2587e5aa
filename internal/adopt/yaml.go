package adopt

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sluice/internal/config"
	"sluice/internal/hostconfig"
)

// written is the part of config.Server that import and add fill in.
type written struct {
	Type          string            `yaml:"type,omitempty"`
	Command       string            `yaml:"command,omitempty"`
	Args          []string          `yaml:"args,omitempty,flow"`
	SecretsInArgs bool              `yaml:"secrets_in_args,omitempty"`
	Env           map[string]string `yaml:"env,omitempty"`
	PassEnv       []string          `yaml:"pass_env,omitempty,flow"`
	Cwd           string            `yaml:"cwd,omitempty"`
	URL           string            `yaml:"url,omitempty"`
	Headers       map[string]string `yaml:"headers,omitempty"`
	Auth          writtenAuth       `yaml:"auth,omitempty"`
	Project       config.Path       `yaml:"project,omitempty"`
}

type writtenAuth struct {
	ClientID     string   `yaml:"client_id,omitempty"`
	ClientSecret string   `yaml:"client_secret,omitempty"`
	Scopes       []string `yaml:"scopes,omitempty,flow"`
	RedirectURI  string   `yaml:"redirect_uri,omitempty"`
}

func serverNodes(sources []*Source) (*yaml.Node, error) {
	all := &yaml.Node{Kind: yaml.MappingNode}
	for _, source := range sources {
		s := source.Server
		w := written{s.Type, s.Command, s.Args, s.SecretsInArgs, s.Env, s.PassEnv, s.Cwd, s.URL, s.Headers, writtenAuth{}, s.Project}
		if a := s.Auth; a != nil {
			w.Auth = writtenAuth{a.ClientID, a.ClientSecret, a.Scopes, a.RedirectURI}
		}
		var one yaml.Node
		if err := one.Encode(map[string]written{source.Name: w}); err != nil {
			return nil, err
		}
		all.Content = append(all.Content, one.Content...)
	}
	return all, nil
}

// editConfig changes sluice.yaml, provided that the result loads. edit sees UTF-8 with plain line ends.
func editConfig(path string, edit func([]byte) ([]byte, error)) error {
	f, err := hostconfig.Load(path)
	if err != nil {
		return err
	}
	old, err := config.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		old = config.FirstUse
	} else if err != nil {
		return err
	}
	text, err := edit(bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n")))
	if err == nil {
		_, err = config.Parse(path, text)
	}
	if err != nil {
		return fmt.Errorf("%s was left as it is, since this change would break it: %w", path, err)
	}
	if bytes.Contains(old, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if len(old) != len(f.Raw) && f.Raw != nil { // it had a byte order mark
		text = append([]byte("\ufeff"), text...)
	}
	return f.Write(text)
}

// layout is where the servers are in sluice.yaml.
type layout struct {
	lines []string
	root  yaml.Node
	// key and servers are nil if the file has no such section.
	key, servers *yaml.Node
	// flow is set if lines are no guide: the servers are in braces, or YAML counts other line breaks.
	flow bool
}

const otherBreaks = "\r\u0085\u2028\u2029"

func locate(text []byte) (*layout, error) {
	l := &layout{lines: slices.Collect(strings.Lines(string(text)))}
	if n := len(l.lines); n > 0 && !strings.HasSuffix(l.lines[n-1], "\n") {
		l.lines[n-1] += "\n"
	}
	if err := yaml.Unmarshal(text, &l.root); err != nil || len(l.root.Content) == 0 {
		return l, err
	}
	top := l.root.Content[0]
	if top.Tag == "!!null" && (top.Value != "" || bytes.ContainsAny(text, otherBreaks)) { // a file that says only null
		top.Kind, top.Tag, top.Value, top.Style = yaml.MappingNode, "", "", yaml.FlowStyle
	}
	l.key, l.servers = member(top, "servers")
	l.flow = top.Style == yaml.FlowStyle || l.servers != nil && (l.servers.Style == yaml.FlowStyle || l.servers.Value != "") ||
		bytes.ContainsAny(text, otherBreaks)
	return l, nil
}

func member(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}

// end returns the number of the last line that is indented under key.
func (l *layout) end(key *yaml.Node) int {
	last := key.Line
	for i := last; i < len(l.lines); i++ {
		rest := strings.TrimLeft(l.lines[i], " ")
		if blank := strings.TrimSpace(rest) == ""; !blank && len(l.lines[i])-len(rest) >= key.Column {
			last = i + 1
		} else if !blank && rest[0] != '#' {
			break
		}
	}
	return last
}

func encode(n *yaml.Node, indent int) ([]byte, error) {
	var text bytes.Buffer
	e := yaml.NewEncoder(&text)
	e.SetIndent(indent)
	err := errors.Join(e.Encode(n), e.Close())
	return text.Bytes(), err
}

// withServers adds lines at the end of the servers section, and changes no other.
func withServers(text []byte, sources []*Source) ([]byte, error) {
	l, err := locate(text)
	if err != nil {
		return nil, err
	}
	added, err := serverNodes(sources)
	if err != nil {
		return nil, err
	}
	switch {
	case l.flow && l.key == nil:
		top := l.root.Content[0]
		top.Style, top.Content = 0, append(top.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "servers"}, added)
		return encode(&l.root, 2)
	case l.flow:
		added.Content, added.FootComment, l.key.LineComment = append(l.servers.Content, added.Content...), l.servers.FootComment, l.key.LineComment+l.servers.LineComment
		*l.servers = *added
		return encode(&l.root, 2)
	case l.key == nil:
		l.lines = append(l.lines, "servers:\n")
		l.key, l.servers = &yaml.Node{Line: len(l.lines), Column: 1}, new(yaml.Node)
	}
	indent := l.key.Column + 1
	if len(l.servers.Content) > 0 {
		indent = l.servers.Content[0].Column - 1
	}
	block, err := encode(added, max(indent, 2))
	var lines []string
	for line := range strings.Lines(string(block)) {
		lines = append(lines, strings.Repeat(" ", indent)+line)
	}
	return []byte(strings.Join(slices.Insert(l.lines, l.end(l.key), lines...), "")), err
}

// RemoveServer takes a server's lines out of sluice.yaml.
func RemoveServer(path, name string) error {
	return editConfig(path, func(text []byte) ([]byte, error) { return withoutServer(text, name) })
}

func withoutServer(text []byte, name string) ([]byte, error) {
	l, err := locate(text)
	if err != nil {
		return nil, err
	}
	var key *yaml.Node
	if l.servers != nil {
		key, _ = member(l.servers, name)
	}
	switch {
	case key == nil:
		return nil, fmt.Errorf("%s is not written under servers itself, but through an alias", name)
	case l.flow:
		i := slices.Index(l.servers.Content, key)
		l.servers.Content = slices.Delete(l.servers.Content, i, i+2)
		return encode(&l.root, 2)
	}
	return []byte(strings.Join(slices.Delete(l.lines, key.Line-1, l.end(key)), "")), nil
}
