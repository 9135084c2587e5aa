package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Pos is a place in a file. Decode fills it in where a struct embeds it.
type Pos struct {
	File string `yaml:"-" json:"-"`
	Line int    `yaml:"-" json:"-"`
}

func (p *Pos) setPos(at Pos) { *p = at }

// Errorf returns an error that names the place.
func (p Pos) Errorf(format string, args ...any) error {
	if p.File == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, fmt.Errorf(format, args...))
}

// parseYAML returns the top of a file's one document.
func parseYAML(file string, data []byte) (*yaml.Node, error) {
	var root yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(data))
	if err := documents.Decode(&root); err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxError(file, data, err)
	}
	var second yaml.Node
	if err := documents.Decode(&second); err == nil && second.Content[0].ShortTag() != "!!null" {
		return nil, Pos{file, second.Line}.Errorf("a second document starts here; remove the --- line")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxError(file, data, err)
	}
	if len(root.Content) == 1 {
		return root.Content[0], nil
	}
	return &yaml.Node{Kind: yaml.MappingNode, Line: 1}, nil
}

var yamlLine = pattern(`^yaml: line (\d+): `)

func syntaxError(file string, data []byte, err error) error {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if m := yamlLine().FindStringSubmatch(err.Error()); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = err.Error()[len(m[0]):]
	}
	switch {
	case bytes.Contains(data, []byte("```")):
		message += "; remove the ``` lines that came with the copy"
	case bytes.Contains(data, []byte("\u00a0")):
		message += "; the file has no-break spaces, as text copied from a page may: replace them with plain ones"
	case strings.Contains(message, "cannot start any token"), strings.Contains(message, "tab character"):
		message += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	case strings.Contains(message, "UTF-8"), strings.Contains(message, "control characters"):
		return fmt.Errorf("%s: %s; save the file as UTF-8", file, message)
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		message += "; put a Windows path in 'single quotes'"
	default:
		message += "; check the indentation near this line, and quote values that hold : # { } or ,"
	}
	return Pos{file, line}.Errorf("%s", message)
}

// source is a file's lines, as the parser counts them.
type source [][]rune

func newSource(data []byte) (lines source) {
	if !bytes.Contains(data, []byte("!")) {
		return nil // which tagged needs no look at
	}
	text, start := bytes.Runes(data), 0
	for i, r := range text {
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) || r == '\r' && (i+1 == len(text) || text[i+1] != '\n') {
			lines, start = append(lines, text[start:]), i+1
		}
	}
	return append(lines, text[start:]) // each runs on to the end of the file
}

// tagged reports whether a value begins with !. That makes `when: ! ok` mean
// ok, and of a ! alone the parser keeps no trace.
func (s source) tagged(n *yaml.Node) bool {
	if n.Kind != yaml.ScalarNode || n.Line < 1 || n.Line > len(s) {
		return false
	} else if n.Style&yaml.TaggedStyle != 0 {
		return n.Tag != "!!str"
	}
	line, at := s[n.Line-1], n.Column-1
	if n.Anchor != "" && at < len(line) && line[at] == '&' {
		for at += 1 + len(n.Anchor); at < len(line) && unicode.IsSpace(line[at]); {
			at++
		}
	}
	return at < len(line) && line[at] == '!'
}
