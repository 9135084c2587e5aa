// Package schema checks values against JSON Schemas, and fetches nothing.
//
// A walk over the raw bytes vouches for the usual call, and bounds the work
// that a schema and a value could make the full validator do.
package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"sluice/internal/rawjson"
)

// What an error of Check may wrap.
var (
	ErrUnfit = errors.New("the arguments do not fit the tool's schema")
	// ErrUnusable is for a schema that cannot be compiled, or whose work cannot be bounded.
	ErrUnusable = errors.New("the schema cannot be used")
)

// Schema is a tool's input or output schema. It is safe for concurrent use.
type Schema struct {
	shape    *shape
	declared map[string]bool // the names of its properties, at any depth
	// The full validator is compiled only for a value that needs it.
	full, withFormats func() (*jsonschema.Schema, error)
}

// New reads a schema, which may be absent.
func New(raw rawjson.Value) *Schema {
	b := newShaper(raw)
	s := &Schema{shape: b.shape(raw), declared: b.declared}
	unbounded := b.unbounded
	lazily := func(formats bool) func() (*jsonschema.Schema, error) {
		return sync.OnceValues(func() (*jsonschema.Schema, error) {
			if unbounded {
				return nil, fmt.Errorf("%w: it has a reference that is not a pointer into itself, or over %d of them", ErrUnusable, maxReferences)
			}
			return compileLeniently(raw, formats)
		})
	}
	s.full, s.withFormats = lazily(false), lazily(true)
	return s
}

// Check reports why arguments do not fit, or hold a key that differs only by
// case from one of the schema's properties. It does not check `format`. The error quotes no value.
func (s *Schema) Check(args rawjson.Value) error {
	w, fits := s.walk(args)
	if err := cmp.Or(w.twin, w.err); err != nil || fits || w.circular {
		return err
	}
	invalid, err := validate(s.full, args)
	if invalid == nil {
		return err
	}
	faults := slices.Compact(slices.Sorted(slices.Values(describe(nil, invalid))))
	return fmt.Errorf("%w: %s", ErrUnfit, strings.Join(faults[:min(len(faults), maxFaults)], "; "))
}

// Faults returns the places below root at which v breaks the schema, `format` included. If that cannot be told, there are none.
func (s *Schema) Faults(root jsontext.Pointer, v rawjson.Value) map[jsontext.Pointer]bool {
	faults := map[jsontext.Pointer]bool{}
	var collect func(*jsonschema.ValidationError)
	collect = func(e *jsonschema.ValidationError) {
		for _, cause := range e.Causes {
			collect(cause)
		}
		if at := root; len(e.Causes) == 0 {
			for _, token := range e.InstanceLocation {
				at = at.AppendToken(token)
			}
			faults[at] = true
		}
	}
	if w, _ := s.walk(v); w.err == nil && !w.circular {
		if invalid, _ := validate(s.withFormats, v); invalid != nil {
			collect(invalid)
		}
	}
	return faults
}

func validate(compiled func() (*jsonschema.Schema, error), v rawjson.Value) (*jsonschema.ValidationError, error) {
	full, err := compiled()
	if err != nil {
		return nil, err
	}
	if hasHugeNumber(v) {
		return nil, errors.New("a number in the arguments is too long or too large to check against the tool's schema; the limits are 1,000 characters and an exponent of 999")
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(v))
	if err == nil {
		err = full.Validate(value)
	}
	invalid, _ := errors.AsType[*jsonschema.ValidationError](err)
	return invalid, err
}

// Compile compiles a schema of our own or the user's, as it is written.
func Compile(raw rawjson.Value) (*jsonschema.Schema, error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return nil, err
	}
	return compile(doc, jsonschema.Draft2020, false)
}

func compile(doc any, draft *jsonschema.Draft, formats bool) (*jsonschema.Schema, error) {
	const name = "sluice:///schema"
	c := jsonschema.NewCompiler()
	c.DefaultDraft(draft)
	c.UseLoader(jsonschema.SchemeURLLoader{}) // no scheme, so nothing is ever fetched or opened
	if formats {
		c.AssertFormat()
	}
	if err := c.AddResource(name, doc); err != nil {
		return nil, err
	}
	return c.Compile(name)
}

// compileLeniently makes what it can of a server's schema.
func compileLeniently(raw rawjson.Value, formats bool) (full *jsonschema.Schema, err error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if hasHugeNumber(raw) {
		err = errors.New("it holds a number that is too large")
	}
	if err == nil {
		prune(doc, formats)
		if full, err = compile(doc, jsonschema.Draft2020, formats); err != nil { // many servers write draft 7 without saying so
			full, err = compile(doc, jsonschema.Draft7, formats)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %.200s", ErrUnusable, err.Error())
	}
	return full, nil
}

// prune drops each `pattern` that Go cannot compile, which would cost the whole
// schema. It also drops `format`, about which servers disagree, unless told to keep that.
func prune(doc any, formats bool) {
	switch v := doc.(type) {
	case []any:
		for _, e := range v {
			prune(e, formats)
		}
	case map[string]any:
		for name, member := range v {
			text, isText := member.(string)
			switch {
			case isText && name == "format" && !formats:
				delete(v, name)
			case isText && name == "pattern":
				if _, err := regexp.Compile(text); err != nil {
					delete(v, name)
				}
			case name == "properties", name == "$defs", name == "definitions":
				named, _ := member.(map[string]any)
				for _, sub := range named {
					prune(sub, formats)
				}
			case name != "const" && name != "enum":
				prune(member, formats)
			}
		}
	}
}

// hasHugeNumber spares the validator, whose arithmetic is exact, a number such as 1e999999.
func hasHugeNumber(v rawjson.Value) bool {
	for i := 0; i < len(v); i++ {
		if v[i] == '"' {
			i = rawjson.StringEnd(v, i) - 1
		} else if v[i] >= '0' && v[i] <= '9' {
			rest := bytes.TrimLeft(v[i:], "0123456789.eE+-")
			literal := v[i : len(v)-len(rest)]
			e := bytes.IndexAny(literal, "eE")
			if len(literal) > 1000 || e >= 0 && len(bytes.TrimLeft(literal[e+1:], "+-0")) > 3 {
				return true
			}
			i += len(literal) - 1
		}
	}
	return false
}
