package haidaa

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"sluice/internal/rawjson"
)

// Patterns of the protocol's names, unanchored.
const (
	HashPattern    = `sha256:[0-9a-f]{64}`
	KeyPattern     = `ed25519:[A-Za-z0-9_-]{43}`
	ActorPattern   = `dsm:actor:` + HashPattern
	UUIDPattern    = `(?:[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[1-8][0-9a-fA-F]{3}-[89abAB][0-9a-fA-F]{3}-[0-9a-fA-F]{12}|00000000-0000-0000-0000-000000000000|ffffffff-ffff-ffff-ffff-ffffffffffff)`
	ProjectPattern = `[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}`
)

// Each of these reports whether a whole string is such a name.
var (
	IsHash    = matcher(HashPattern)
	IsKey     = matcher(KeyPattern)
	IsActor   = matcher(ActorPattern)
	IsUUID    = matcher(UUIDPattern)
	IsProject = matcher(ProjectPattern)
)

func matcher(pattern string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") })
	return func(s string) bool { return compiled().MatchString(s) }
}

// shape is a rule for a value, both as code and as the JSON Schema that a service advertises.
type shape struct {
	schema string
	check  func(rawjson.Value) error
}

func rule(schema, want string, holds func(rawjson.Value) bool) shape {
	return shape{schema, func(v rawjson.Value) error {
		if holds(v) {
			return nil
		}
		return errors.New("must be " + want)
	}}
}

func stringRule(keywords, want string, holds func(string) bool) shape {
	return rule(`{"type":"string",`+keywords+`}`, want, func(v rawjson.Value) bool { return v.Kind() == '"' && holds(rawjson.Text(v)) })
}

func matching(pattern, want string) shape {
	return stringRule(`"pattern":`+string(rawjson.Quote("^"+pattern+"$")), want, matcher(pattern))
}

func oneOf(values ...string) shape {
	return stringRule(`"enum":`+string(rawjson.From(values)), strings.Join(values, " or "), func(s string) bool { return slices.Contains(values, s) })
}

func integer(least, most int64) shape {
	return rule(fmt.Sprintf(`{"type":"integer","minimum":%d,"maximum":%d}`, least, most), fmt.Sprintf("an integer from %d to %d", least, most),
		func(v rawjson.Value) bool { n, ok := rawjson.Int(v); return ok && least <= n && n <= most })
}

func sized(most int, unit string, size func(string) int) shape {
	return stringRule(fmt.Sprintf(`"minLength":1,"maxLength":%d`, most), fmt.Sprintf("text of 1 to %d %s", most, unit),
		func(s string) bool { return s != "" && size(s) <= most })
}

func text() shape { return sized(MaxText, "bytes", func(s string) int { return len(s) }) }

func characters(most int) shape { return sized(most, "characters", utf8.RuneCountInString) }

func hash() shape      { return matching(HashPattern, "sha256: and 64 lowercase hex digits") }
func keyID() shape     { return matching(KeyPattern, "ed25519: and 43 characters of base64url") }
func anyUUID() shape   { return matching(UUIDPattern, "a UUID") }
func signature() shape { return matching(`[A-Za-z0-9_-]{86}`, "86 characters of base64url") }

func instant() shape {
	return stringRule(`"format":"date-time"`, "a time such as 2026-09-06T09:36:11.828Z", isTime)
}

func isTime(s string) bool {
	t, err := time.Parse(timeLayout, s)
	return err == nil && Time(t) == s
}

func anything() shape { return shape{`{}`, func(rawjson.Value) error { return nil }} }

func list(most int, item shape) shape {
	return shape{fmt.Sprintf(`{"type":"array","maxItems":%d,"items":%s}`, most, item.schema), func(v rawjson.Value) error {
		items := slices.Collect(rawjson.Elements(v))
		if v.Kind() != '[' || len(items) > most {
			return fmt.Errorf("must be a list of at most %d", most)
		}
		for i, element := range items {
			if err := item.check(element); err != nil {
				return fmt.Errorf("item %d %w", i+1, err)
			}
		}
		return nil
	}}
}

type field struct {
	name string
	shape
}

// object is closed, and every field is required.
func object(fields ...field) shape {
	var names, properties []string
	for _, f := range fields {
		names, properties = append(names, f.name), append(properties, fmt.Sprintf("%q:%s", f.name, f.schema))
	}
	schema := fmt.Sprintf(`{"type":"object","additionalProperties":false,"required":%s,"properties":{%s}}`, rawjson.From(names), strings.Join(properties, ","))
	return shape{schema, func(v rawjson.Value) error {
		found := 0
		for name, member := range rawjson.Members(v) {
			i := slices.Index(names, string(name))
			if i < 0 {
				return fmt.Errorf("has an unknown member %.40q; it takes %s", name, strings.Join(names, ", "))
			}
			if err := fields[i].check(member); err != nil {
				return fmt.Errorf("%s %w", name, err)
			}
			found++
		}
		if found < len(names) {
			return fmt.Errorf("lacks %s", strings.Join(slices.DeleteFunc(slices.Clone(names), func(n string) bool { return rawjson.Get(v, n) != nil }), ", "))
		}
		return nil
	}}
}

// variant is a shape that applies to the values that have a tag at a path.
type variant struct {
	tag string
	shape
}

func tagged(path []string, variants ...variant) shape {
	var tags, schemas []string
	for _, v := range variants {
		tags, schemas = append(tags, v.tag), append(schemas, v.schema)
	}
	return shape{`{"oneOf":[` + strings.Join(schemas, ",") + `]}`, func(v rawjson.Value) error {
		if i := slices.Index(tags, at(v, path...)); i >= 0 {
			return variants[i].check(v)
		}
		return fmt.Errorf("%s must be %s", strings.Join(path, " "), strings.Join(tags, " or "))
	}}
}

// parse holds a request to its size, to Strict and to its shape.
func parse(raw []byte, s shape) (rawjson.Value, error) {
	if len(raw) > MaxRequest {
		return nil, ErrTooLarge
	}
	if err := Strict(raw); err != nil {
		return nil, Errorf(400, "invalid_json", "%v", err)
	}
	v := rawjson.Canonical(raw)
	return v, schemaError(s.check(v))
}

func schemaError(errs ...error) error {
	if err := cmp.Or(errs...); err != nil {
		return Errorf(422, "schema_violation", "%v", err)
	}
	return nil
}

func at(v rawjson.Value, path ...string) string { return rawjson.Text(rawjson.Get(v, path...)) }

func textsOf(v rawjson.Value) []string {
	texts := []string{}
	for element := range rawjson.Elements(v) {
		texts = append(texts, rawjson.Text(element))
	}
	return texts
}
