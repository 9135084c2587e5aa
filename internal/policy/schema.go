package policy

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"sluice/internal/rawjson"
)

// schema is a tool's input schema. Its shape vouches for the usual call on the
// raw bytes; the full validator is compiled only for a call that needs it.
type schema struct {
	shape    *shape
	declared map[string]bool // the names of its properties, at any depth
	full     func() (*jsonschema.Schema, error)
}

func (t *Tool) inputSchema() *schema {
	t.compile.Do(func() {
		raw := rawjson.Get(t.Definition, "inputSchema")
		b := &shaper{root: raw, refs: map[string]*shape{}, declared: map[string]bool{}}
		t.schema = &schema{shape: b.shape(raw), declared: b.declared}
		t.schema.full = sync.OnceValues(func() (*jsonschema.Schema, error) {
			full, err := compileSchema(raw)
			if b.unbounded {
				err = errors.New("it has a reference that is not a pointer into itself")
			}
			if err != nil {
				slog.Warn("this tool's input schema cannot be used, so its server alone checks the arguments", "tool", t.String(), "error", fmt.Sprintf("%.200s", err))
			}
			return full, err
		})
	})
	return t.schema
}

// CheckArgs reports why args do not fit the pinned input schema, or hold a key
// that differs only by case from one of its properties. A schema that cannot
// be compiled refuses nothing but such keys. The error quotes no value.
func (t *Tool) CheckArgs(args rawjson.Value) error {
	s := t.inputSchema()
	w := walker{steps: baseSteps + stepsPerByte*len(args)}
	fits := w.walk(s.shape, s.shape, args, 0)
	if w.err != nil || fits || w.circular {
		return w.err
	}
	err := s.validate(args)
	if err == nil || t.Source.Builtin {
		return err
	}
	// Models write null for an optional argument that they leave out. The server decides what that means.
	var nulls []string
	for name, value := range rawjson.Members(args) {
		if rawjson.IsNull(value) {
			nulls = append(nulls, string(name))
		}
	}
	if nulls != nil && len(nulls) <= maxNulls && s.validate(rawjson.Delete(args, nulls...)) == nil {
		return nil
	}
	return err
}

const maxNulls = 256

func (s *schema) validate(args rawjson.Value) error {
	full, err := s.full()
	if err != nil {
		return nil //nolint:nilerr // a broken schema does not disable its tool
	}
	if hasHugeNumber(args) {
		return errors.New("a number in the arguments is too long or too large to check against the tool's schema; the limits are 1,000 characters and an exponent of 999")
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(args))
	if err == nil {
		err = full.Validate(value)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		faults := slices.Compact(slices.Sorted(slices.Values(describe(nil, invalid))))
		return fmt.Errorf("the arguments do not fit the tool's schema: %s", strings.Join(faults[:min(len(faults), maxFaults)], "; "))
	}
	return err
}

func compileSchema(raw rawjson.Value) (*jsonschema.Schema, error) {
	if hasHugeNumber(raw) {
		return nil, errors.New("it holds a number that is too large")
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return nil, err
	}
	withoutFormats(doc)
	// Many servers write draft 7 without saying so.
	var full *jsonschema.Schema
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7} {
		const name = "sluice:///input"
		c := jsonschema.NewCompiler()
		c.DefaultDraft(draft)
		c.UseLoader(jsonschema.SchemeURLLoader{}) // no scheme, so nothing is ever fetched or opened
		if err := c.AddResource(name, doc); err != nil {
			return nil, err
		}
		if full, err = c.Compile(name); err == nil {
			break
		}
	}
	return full, err
}

// withoutFormats drops `format`, and each `pattern` that Go cannot compile.
// Servers disagree about the first, and the second would cost the whole schema.
func withoutFormats(doc any) {
	switch v := doc.(type) {
	case []any:
		for _, e := range v {
			withoutFormats(e)
		}
	case map[string]any:
		for name, member := range v {
			text, isText := member.(string)
			switch {
			case isText && name == "format":
				delete(v, name)
			case isText && name == "pattern":
				if _, err := regexp.Compile(text); err != nil {
					delete(v, name)
				}
			case name == "properties", name == "$defs", name == "definitions":
				named, _ := member.(map[string]any)
				for _, sub := range named {
					withoutFormats(sub)
				}
			case name != "const" && name != "enum":
				withoutFormats(member)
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

const maxFaults = 5

// describe lists where and how a value fails, leaving the value itself out: it may be a secret.
func describe(faults []string, e *jsonschema.ValidationError) []string {
	for _, cause := range e.Causes[:min(len(e.Causes), 100)] {
		faults = describe(faults, cause)
	}
	if len(e.Causes) > 0 {
		return faults
	}
	var fault string
	switch k := e.ErrorKind.(type) {
	case *kind.Type, *kind.Required, *kind.AdditionalProperties, *kind.Enum, *kind.Const, *kind.DependentRequired,
		*kind.MinLength, *kind.MaxLength, *kind.MinItems, *kind.MaxItems:
		fault = k.LocalizedString(message.NewPrinter(language.English))
	case *kind.Minimum:
		fault = "is under the minimum of " + decimal(k.Want)
	case *kind.Maximum:
		fault = "is over the maximum of " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		fault = "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		fault = "must be less than " + decimal(k.Want)
	case *kind.Pattern:
		fault = "does not match the pattern " + k.Want
	default:
		fault = "breaks the schema's " + strings.Join(append(k.KeywordPath(), "rule"), " ")
	}
	return append(faults, fmt.Sprintf("%.100s: %.200s", strings.Join(append([]string{"args"}, e.InstanceLocation...), "."), fault))
}

func decimal(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
