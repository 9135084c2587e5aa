package hostconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// jsonDocument is JSON that may have comments and trailing commas.
type jsonDocument struct {
	// root holds plain JSON as one literal, which open parses only as far as an edit leads.
	// A tree of the whole of Claude Code's history would take 25 times its size.
	root hujson.Value
	// minimal is what the text meant when it was read.
	minimal rawjson.Value
	// unit is one level of indentation.
	newline, unit string
}

var loose = jsontext.AllowInvalidUTF8(true)

func parseJSONC(text []byte) (document, error) {
	d := &jsonDocument{newline: newline(text), unit: "  "}
	err := rawjson.CheckLoose(text)
	if err == nil {
		body := bytes.TrimSpace(text)
		start := bytes.IndexByte(text, body[0])
		d.root = hujson.Value{BeforeExtra: text[:start], Value: hujson.Literal(body), AfterExtra: text[start+len(body):]}
		d.minimal, err = jsontext.AppendFormat(nil, body, loose, jsontext.PreserveRawStrings(true))
	} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); len(text) <= maxCommented {
		err = d.parseCommented(text)
	} else if ok {
		before := text[:syntax.ByteOffset]
		err = syntaxError("JSON", string(text), bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n'),
			"a file over "+visible.Size(maxCommented)+" must be plain JSON, with no comment, trailing comma or repeated key")
	}
	if err != nil {
		return nil, err
	} else if !isObject(d.minimal) {
		return nil, errors.New("it is not a JSON object")
	}
	if top := open(&d.root); len(top.Members) > 0 {
		d.unit = cmp.Or(indentOf(top.Members[0].Name.BeforeExtra), d.unit)
	}
	return d, nil
}

var stringOrComment = compile(`(?s)"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/`)

func (d *jsonDocument) parseCommented(text []byte) (err error) {
	brackets := bytes.Count(text, []byte("{")) + bytes.Count(text, []byte("["))
	if brackets > rawjson.MaxDepth && errors.Is(rawjson.CheckLoose(stringOrComment().ReplaceAll(text, nil)), rawjson.ErrTooDeep) {
		return rawjson.ErrTooDeep // before the parser, which has no limit, runs out of stack
	} else if bytes.Count(text, []byte("\r")) > bytes.Count(text, []byte("\r\n")) { // a comment would run on past it
		return errors.New("a line ends with CR alone; save it with LF or CRLF line endings")
	}
	text = append(slices.Clip(text), '\n') // the parser wants one after a last comment
	if d.root, err = hujson.Parse(text); err != nil {
		empty, emptyErr := hujson.Parse(append(text, "{}"+d.newline+"\n"...)) // only comments, or nothing
		if emptyErr != nil {
			return jsonError(text, err)
		}
		d.root = empty
		d.root.BeforeExtra = bytes.TrimLeft(d.root.BeforeExtra, "\r\n")
	}
	d.root.AfterExtra = d.root.AfterExtra[:len(d.root.AfterExtra)-1]
	plain := d.root.Clone()
	plain.Minimize()
	d.minimal = plain.Pack()
	if err := rawjson.CheckLoose(d.minimal); err != nil {
		return fmt.Errorf("%w; mend that first", err)
	}
	return nil
}

// open returns an object. If that is still a literal, it parses the names, and leaves each value a literal.
func open(v *hujson.Value) *hujson.Object {
	text, closed := v.Value.(hujson.Literal)
	if !closed {
		return v.Value.(*hujson.Object)
	}
	var outline []byte
	var values []hujson.Literal
	end, dec := 0, jsontext.NewDecoder(bytes.NewBuffer(text), loose)
	for _, _ = dec.ReadToken(); dec.PeekKind() == '"'; { // the text has been checked
		_ = dec.SkipValue()
		value, _ := dec.ReadValue()
		start := int(dec.InputOffset()) - len(value)
		outline, end = append(append(outline, text[end:start]...), '0'), start+len(value)
		values = append(values, text[start:end])
	}
	parsed, _ := hujson.Parse(append(outline, text[end:]...))
	obj := parsed.Value.(*hujson.Object)
	for i, value := range values {
		obj.Members[i].Value.Value = value
	}
	v.Value = obj
	return obj
}

func jsonError(text []byte, err error) error {
	var line, column int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column) // every error of the parser starts so
	return syntaxError("JSON", string(text), line, column, "look for a missing comma, quote or bracket there, or just before")
}

func (d *jsonDocument) value() (rawjson.Value, error) { return d.minimal, nil }

func (d *jsonDocument) text() []byte { return d.root.Pack() }

func memberIndex(obj *hujson.Object, name string) int {
	return slices.IndexFunc(obj.Members, func(m hujson.ObjectMember) bool {
		return string(rawjson.Unquote([]byte(m.Name.Value.(hujson.Literal)))) == name
	})
}

// indentOf returns the blanks that start the last line of extra, if it has several.
func indentOf(extra []byte) string {
	i := bytes.LastIndexByte(extra, '\n')
	if i < 0 {
		return ""
	}
	line := extra[i+1:]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

func (d *jsonDocument) set(path []string, v rawjson.Value) error {
	obj, outer := open(&d.root), ""
	for _, name := range path[:len(path)-1] {
		m := &obj.Members[memberIndex(obj, name)]
		obj, outer = open(&m.Value), cmp.Or(indentOf(m.Name.BeforeExtra), outer)
	}
	name := path[len(path)-1]
	i := memberIndex(obj, name)
	if i < 0 {
		i = d.add(obj, name, outer)
	}
	m := &obj.Members[i]
	indent := indentOf(m.Name.BeforeExtra)
	kept := d.comments(m.Value, cmp.Or(indent, outer))
	if v == nil {
		remove(obj, i, kept)
		return nil
	}
	format := []jsontext.Options{loose, jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)}
	if indent != "" && isObject(v) {
		format = []jsontext.Options{loose, jsontext.WithIndent(d.unit), jsontext.WithIndentPrefix(indent)}
	}
	text, err := jsontext.AppendFormat(nil, v, format...)
	if err != nil {
		return err
	}
	parsed, err := hujson.Parse(bytes.ReplaceAll(text, []byte("\n"), []byte(d.newline)))
	m.Name.BeforeExtra, m.Value.Value = slices.Concat(m.Name.BeforeExtra, kept), parsed.Value
	return err
}

// comments returns those inside a value that is about to go, each followed by a new line.
func (d *jsonDocument) comments(v hujson.Value, indent string) (kept hujson.Extra) {
	keep := func(extra []byte) {
		if extra = bytes.TrimSpace(extra); len(extra) > 0 {
			kept = append(append(kept, extra...), d.newline+indent...)
		}
	}
	v.BeforeExtra, v.AfterExtra = nil, nil
	for inner := range v.All() {
		keep(inner.BeforeExtra)
		keep(inner.AfterExtra)
		switch c := inner.Value.(type) {
		case *hujson.Object:
			keep(c.AfterExtra)
		case *hujson.Array:
			keep(c.AfterExtra)
		}
	}
	return kept
}

// add appends a member laid out like the last, and returns its index.
func (d *jsonDocument) add(obj *hujson.Object, name, outer string) int {
	m := hujson.ObjectMember{Name: hujson.Value{Value: hujson.String(name)}, Value: hujson.Value{BeforeExtra: []byte(" "), Value: hujson.Literal("null")}}
	indent, n := outer+d.unit, len(obj.Members)
	if n > 0 {
		last := obj.Members[n-1]
		if indent = indentOf(last.Name.BeforeExtra); last.Value.AfterExtra != nil { // a trailing comma
			m.Value.AfterExtra = []byte{}
		}
	}
	if m.Name.BeforeExtra = []byte(" "); indent != "" {
		// A comment after the last member stays on its line.
		m.Name.BeforeExtra = slices.Concat(bytes.TrimRight(obj.AfterExtra, " \t\r\n"), []byte(d.newline+indent))
		if closing := indentOf(obj.AfterExtra); n == 0 || bytes.Contains(obj.AfterExtra, []byte("\n")) {
			obj.AfterExtra = []byte(d.newline + cmp.Or(closing, outer))
		} else {
			obj.AfterExtra = nil
		}
	}
	obj.Members = append(obj.Members, m)
	return n
}

// remove deletes a member, and hands its comments to whatever follows.
func remove(obj *hujson.Object, i int, inner hujson.Extra) {
	m := obj.Members[i]
	obj.Members = slices.Delete(obj.Members, i, i+1)
	next := &obj.AfterExtra
	if i < len(obj.Members) {
		next = &obj.Members[i].Name.BeforeExtra
	} else if i > 0 && m.Value.AfterExtra != nil && obj.Members[i-1].Value.AfterExtra == nil {
		obj.Members[i-1].Value.AfterExtra = []byte{} // the trailing comma
	} else if i > 0 && m.Value.AfterExtra == nil {
		*next, obj.Members[i-1].Value.AfterExtra = slices.Concat(obj.Members[i-1].Value.AfterExtra, *next), nil
	}
	kept := slices.Concat(m.Name.BeforeExtra, inner, m.Name.AfterExtra, m.Value.BeforeExtra, m.Value.AfterExtra)
	if len(bytes.TrimSpace(kept)) == 0 {
		if i == 0 && len(obj.Members) > 0 && string(*next) == " " {
			*next = m.Name.BeforeExtra
		}
		return
	}
	if bytes.HasPrefix(bytes.TrimLeft(*next, " \t\r"), []byte("\n")) {
		kept = bytes.TrimRight(kept, " \t\r\n")
	}
	*next = slices.Concat(kept, *next)
}
