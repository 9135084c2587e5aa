package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sluice/internal/textfile"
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

// A type may have any of these methods, which Decode calls in this order.
type (
	defaulter interface{ defaults() }
	placed    interface{ setPos(Pos) }
	checker   interface{ check() error }
	// keyChecker is for maps.
	keyChecker interface{ checkKey(string) error }
)

// Decode reads YAML into the struct that into points to. Unknown and repeated
// keys are errors.
func Decode[T any](file string, data []byte, into *T) error {
	data, err := io.ReadAll(textfile.Decode(bytes.NewReader(data)))
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	var root yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(data))
	if err := documents.Decode(&root); err != nil && !errors.Is(err, io.EOF) {
		return syntaxError(file, data, err)
	}
	var second yaml.Node
	if err := documents.Decode(&second); err == nil && second.Content[0].ShortTag() != "!!null" {
		return Pos{file, second.Line}.Errorf("a second document starts here; remove the --- line")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return syntaxError(file, data, err)
	}
	top := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	if len(root.Content) == 1 {
		top = root.Content[0]
	}
	value := reflect.ValueOf(into).Elem()
	setDefaults(value)
	return (&decoder{file: file, lines: bytes.Split(data, []byte("\n"))}).decode(top, value, "")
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

type decoder struct {
	file    string
	lines   [][]byte
	visited int
}

// maxNodes stops aliases that expand without end.
const maxNodes = 1 << 20

func (d *decoder) at(n *yaml.Node) Pos { return Pos{d.file, n.Line} }

func (d *decoder) resolve(n *yaml.Node) (*yaml.Node, error) {
	if d.visited++; d.visited > maxNodes {
		return nil, d.at(n).Errorf("the aliases in this file expand too far")
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias, nil
	}
	return n, nil
}

// tagged reports whether a value begins with !. That makes `when: ! ok` mean
// ok, and the parser keeps no trace of it.
func (d *decoder) tagged(n *yaml.Node) bool {
	if n.Kind != yaml.ScalarNode || n.Line < 1 || n.Line > len(d.lines) || !bytes.Contains(d.lines[n.Line-1], []byte("!")) {
		return false
	}
	line := bytes.Runes(d.lines[n.Line-1])
	rest := string(line[min(n.Column-1, len(line)):])
	return strings.HasPrefix(rest, "!") && !strings.HasPrefix(rest, "!!str ")
}

func setDefaults(v reflect.Value) {
	if v.Kind() == reflect.Struct {
		for f, field := range v.Fields() {
			if f.IsExported() {
				setDefaults(field)
			}
		}
	}
	if d, ok := v.Addr().Interface().(defaulter); ok {
		d.defaults()
	}
}

func fresh(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	setDefaults(v)
	return v
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, key string) error {
	n, err := d.resolve(n)
	if err != nil {
		return err
	}
	if v.Kind() == reflect.Pointer {
		v.Set(fresh(v.Type().Elem()).Addr())
		v = v.Elem()
	}
	target := v.Addr().Interface()
	if p, ok := target.(placed); ok {
		p.setPos(d.at(n))
	}
	_, custom := target.(yaml.Unmarshaler)
	switch {
	case d.tagged(n):
		return d.at(n).Errorf("%s: YAML drops a leading !; put the value in quotes", key)
	case n.ShortTag() == "!!null":
	case custom:
		if err = n.Decode(target); err != nil {
			return d.at(n).Errorf("%s: %w", key, err)
		}
	case v.Kind() == reflect.Struct || v.Kind() == reflect.Map:
		err = d.mapping(n, v, key)
	case v.Kind() == reflect.Slice:
		err = d.sequence(n, v, key)
	default:
		err = d.scalar(n, v, key)
	}
	if c, ok := target.(checker); ok && err == nil {
		if err := c.check(); err != nil {
			return d.at(n).Errorf("%w", err)
		}
	}
	return err
}

// scalar never quotes the value in an error: it may be a key.
func (d *decoder) scalar(n *yaml.Node, v reflect.Value, key string) error {
	if n.Decode(v.Addr().Interface()) != nil {
		want := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.String: "text; put it in quotes"}[v.Kind()]
		if want == "" {
			want = "a number"
		}
		return d.at(n).Errorf("%s must be %s", key, want)
	}
	if path, ok := v.Addr().Interface().(*Path); ok {
		*path = path.from(filepath.Dir(d.file))
	}
	return nil
}

func (d *decoder) sequence(n *yaml.Node, v reflect.Value, key string) error {
	if n.Kind != yaml.SequenceNode {
		return d.at(n).Errorf("%s must be a list, such as [a, b]", key)
	}
	v.Set(reflect.MakeSlice(v.Type(), 0, len(n.Content)))
	for _, item := range n.Content {
		if item.ShortTag() == "!!null" {
			if item.Value == "" {
				return d.at(item).Errorf("%s has an empty item", key)
			}
			item.Tag = "!!str" // a bare ~ in a list is the home folder
		}
		element := fresh(v.Type().Elem())
		if err := d.decode(item, element, key); err != nil {
			return err
		}
		v.Set(reflect.Append(v, element))
	}
	return nil
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, parent string) error {
	pairs, err := d.pairs(n, parent, 0)
	if err != nil {
		return err
	}
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, p := range pairs {
		name := p.key.Value
		key := strings.TrimPrefix(parent+"."+name, ".")
		var field reflect.Value
		if v.Kind() == reflect.Map {
			field = fresh(v.Type().Elem())
			if c, ok := v.Interface().(keyChecker); ok {
				err = c.checkKey(name)
			}
		} else {
			field, err = structField(v, name, parent)
		}
		if err != nil {
			return d.at(p.key).Errorf("%w", err)
		}
		if err := d.decode(p.value, field, key); err != nil {
			return err
		}
		if v.Kind() == reflect.Map {
			v.SetMapIndex(reflect.ValueOf(name).Convert(v.Type().Key()), field)
		}
	}
	return nil
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's entries, with those that it merges in by <<.
func (d *decoder) pairs(n *yaml.Node, key string, depth int) ([]pair, error) {
	n, err := d.resolve(n)
	if err != nil {
		return nil, err
	}
	if n.Kind != yaml.MappingNode || depth > 32 {
		return nil, d.at(n).Errorf("%s must hold `key: value` pairs, with a space after each colon", section(key))
	}
	var own, merged []pair
	lines := map[string]int{}
	for kv := range slices.Chunk(n.Content, 2) {
		if first, repeated := lines[kv[0].Value]; repeated {
			return nil, d.at(kv[0]).Errorf("%q is already set on line %d; keep one of them", kv[0].Value, first)
		}
		lines[kv[0].Value] = kv[0].Line
		if kv[0].ShortTag() != "!!merge" {
			own = append(own, pair{kv[0], kv[1]})
			continue
		}
		bases := kv[1:]
		if kv[1].Kind == yaml.SequenceNode {
			bases = kv[1].Content
		}
		for _, base := range bases {
			more, err := d.pairs(base, key, depth+1)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
	}
	for _, p := range merged {
		if _, set := lines[p.key.Value]; !set {
			lines[p.key.Value] = p.key.Line
			own = append(own, p)
		}
	}
	return own, nil
}

func structField(v reflect.Value, name, parent string) (reflect.Value, error) {
	var known []string
	for f, field := range v.Fields() {
		tag, _, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		if tag == "" || tag == "-" {
			continue
		}
		if tag == name {
			return field, nil
		}
		known = append(known, tag)
	}
	return v, fmt.Errorf("unknown key %q in %s; %s", name, section(parent), Suggest(name, known))
}

func section(key string) string {
	if key == "" {
		return "the file"
	}
	return key
}
