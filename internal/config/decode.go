package config

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sluice/internal/textfile"
)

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
	top, err := parseYAML(file, data)
	if err != nil {
		return err
	}
	value := reflect.ValueOf(into).Elem()
	setDefaults(value)
	return (&decoder{file: file, source: newSource(data)}).decode(top, value, "")
}

type decoder struct {
	file    string
	source  source
	visited int
}

// These stop aliases that expand without end.
const maxNodes, maxMerges = 1 << 20, 32

func (d *decoder) at(n *yaml.Node) Pos { return Pos{d.file, n.Line} }

func (d *decoder) resolve(n *yaml.Node) (*yaml.Node, error) {
	if d.visited++; d.visited > maxNodes {
		return nil, d.at(n).Errorf("with its aliases expanded, this file holds over %d values", maxNodes)
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias, nil
	}
	return n, nil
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
	case d.source.tagged(n):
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
	d.visited-- // pairs counts it again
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
	if depth > maxMerges {
		return nil, d.at(n).Errorf("the << merges in %s form a loop, or nest over %d deep", section(key), maxMerges)
	} else if n.Kind != yaml.MappingNode {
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
			merged, d.visited = append(merged, more...), d.visited+len(more)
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
