package hostconfig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// tomlDocument is edited as text, one statement at a time.
type tomlDocument struct {
	source, newline string
	// parsed is nil until the first edit.
	parsed []statement
}

func (d *tomlDocument) text() []byte { return []byte(d.source) }

func (d *tomlDocument) value() (rawjson.Value, error) {
	if len(d.source) > maxCommented {
		return nil, errors.New("it is over the limit of " + visible.Size(maxCommented) + " for TOML")
	}
	all := map[string]any{}
	if err := toml.Unmarshal([]byte(d.source), &all); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := syntax.Position()
			return nil, syntaxError("TOML", d.source, line, column, "look for a key that is set twice, or a missing quote or bracket")
		}
		return nil, err
	}
	v, err := json.Marshal(all, json.Deterministic(true), json.WithMarshalers(json.MarshalFunc(tomlFloat)))
	if err != nil || rawjson.CheckLoose(v) != nil {
		return nil, fmt.Errorf("it nests deeper than %d levels", rawjson.MaxDepth)
	}
	return v, nil
}

// nonFinite pairs the floats that JSON lacks with numbers that no TOML file can hold, which stand for them.
var nonFinite = map[string]string{"+Inf": "1e999", "-Inf": "-1e999", "NaN": "1e-999"}

// tomlFloat keeps a whole float from turning into an integer when it is written back.
func tomlFloat(f float64) ([]byte, error) {
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(text, ".eIN") {
		text += ".0"
	}
	return []byte(cmp.Or(nonFinite[text], text)), nil
}

// statement is a table's header, or a key with its value.
type statement struct {
	// key starts with that of the table, which has depth parts.
	key   []string
	depth int
	// start and end bound its whole lines. value and valueEnd bound its value, or are where a header ends.
	start, value, valueEnd, end int
	// comments are those inside the value.
	comments string
}

func (s statement) header() bool { return s.depth == len(s.key) }

func (s statement) under(path []string) bool {
	return len(s.key) >= len(path) && slices.Equal(s.key[:len(path)], path)
}

func (d *tomlDocument) statements() []statement {
	if d.parsed == nil {
		d.parsed = d.parse(0, len(d.source))
	}
	return d.parsed
}

// parse reads part of the text, which starts at the top or at a header.
func (d *tomlDocument) parse(from, to int) (all []statement) {
	p := unstable.Parser{KeepComments: true}
	p.Reset([]byte(d.source[from:to]))
	var table []string
	for p.NextExpression() {
		n := p.Expression()
		if n.Kind == unstable.Comment {
			continue
		}
		var s statement
		for part := n.Key(); part.Next(); {
			raw := part.Node().Raw
			s.key, s.start, s.value = append(s.key, string(part.Node().Data)), from+int(raw.Offset), from+int(raw.Offset+raw.Length)
		}
		if n.Kind == unstable.KeyValue {
			s.key, s.valueEnd, s.comments = slices.Concat(table, s.key), from+int(n.Raw.Offset+n.Raw.Length), d.comments(n.Value())
			s.value = len(d.source) - len(strings.TrimLeft(d.source[s.value:], " \t="))
		} else {
			table = s.key
			s.valueEnd = len(d.source) - len(strings.TrimLeft(d.source[s.value:], " \t]"))
		}
		rest, _, _ := strings.Cut(d.source[s.valueEnd:], "\n")
		s.depth, s.start, s.end = len(table), strings.LastIndexByte(d.source[:s.start], '\n')+1, min(s.valueEnd+len(rest)+1, len(d.source))
		all = append(all, s)
	}
	return all
}

func (d *tomlDocument) comments(n *unstable.Node) (lines string) {
	if n.Kind == unstable.Comment {
		lines = strings.TrimSpace(string(n.Data)) + d.newline
	}
	for child := n.Children(); child.Next(); {
		lines += d.comments(child.Node())
	}
	return lines
}

// splice replaces some text, and parses again only the tables that it touches.
func (d *tomlDocument) splice(start, end int, text string) {
	if before := d.source[:start]; start == len(d.source) && before != "" && !strings.HasSuffix(before, "\n") {
		text = d.newline + text
	}
	all, from, to := d.statements(), 0, len(d.source)
	first, after := 0, len(all)
	for i, s := range all {
		if s.header() && s.start < start {
			first, from = i, s.start
		} else if s.header() && s.start > end {
			after, to = i, s.start
			break
		}
	}
	grown := len(text) - (end - start)
	d.source = d.source[:start] + text + d.source[end:]
	for i := range all[after:] {
		s := &all[after+i]
		s.start, s.value, s.valueEnd, s.end = s.start+grown, s.value+grown, s.valueEnd+grown, s.end+grown
	}
	d.parsed = slices.Replace(all, first, after, d.parse(from, to+grown)...)
}

func (d *tomlDocument) set(path []string, v rawjson.Value) error {
	var below []statement
	for _, s := range d.statements() {
		if s.under(path) {
			below = append(below, s)
		}
		if s.header() || len(s.key) > len(path) || !slices.Equal(s.key, path[:len(s.key)]) {
			continue
		}
		if len(s.key) < len(path) { // inside an inline table
			table, err := (&tomlDocument{source: "t = " + d.source[s.value:s.valueEnd]}).value()
			if err != nil {
				return err
			}
			v = with(rawjson.Get(table, "t"), v, path[len(s.key):])
		}
		if v != nil {
			d.splice(s.start, s.valueEnd, s.comments+d.source[s.start:s.value]+inline(v))
			return nil
		}
	}
	for _, s := range slices.Backward(below) {
		if after := strings.TrimLeft(d.source[s.valueEnd:s.end], " \t"); strings.HasPrefix(after, "#") {
			s.comments += after
		} else if s.header() && strings.HasSuffix(d.source[:s.start], d.newline+d.newline) {
			s.start -= len(d.newline)
		}
		d.splice(s.start, s.end, s.comments)
	}
	if v != nil {
		d.add(path, v)
	}
	return nil
}

// add writes a new member after the last line of its table, or else in a new table at the end.
func (d *tomlDocument) add(path []string, v rawjson.Value) {
	parent := path[:len(path)-1]
	if len(path) > 2 || !isObject(v) { // a server, and the table of servers, get headers
		for _, s := range slices.Backward(d.statements()) {
			if s.under(parent) && s.depth <= len(parent) {
				d.splice(s.end, s.end, dotted(path[s.depth:]...)+" = "+inline(v)+d.newline)
				return
			}
		}
		v, path = rawjson.Set(nil, v, path[len(parent)]), parent
	}
	if len(path) == 1 && len(parent) == 0 && !rawjson.IsEmpty(v) {
		for name, server := range rawjson.Members(v) {
			d.add([]string{path[0], string(name)}, server)
		}
		return
	}
	table := "[" + dotted(path...) + "]" + d.newline
	for name, member := range rawjson.Members(v) {
		table += dotted(string(name)) + " = " + inline(member) + d.newline
	}
	if d.source != "" {
		table = d.newline + table
	}
	d.splice(len(d.source), len(d.source), table)
}

func dotted(path ...string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if part == "" || strings.Trim(strings.ToLower(part), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
			parts[i] = inline(rawjson.Quote(part))
		}
	}
	return strings.Join(parts, ".")
}

// inline writes JSON as TOML. Their strings, numbers and booleans are spelt alike.
func inline(v rawjson.Value) string {
	var parts []string
	switch {
	case isObject(v):
		for name, member := range rawjson.Members(v) {
			parts = append(parts, dotted(string(name))+" = "+inline(member))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case isArray(v):
		for element := range rawjson.Elements(v) {
			parts = append(parts, inline(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	for float, standIn := range nonFinite {
		if string(v) == standIn {
			return strings.ToLower(float)
		}
	}
	return strings.ReplaceAll(string(v), "\x7f", `\u007f`) // which only TOML must escape
}
