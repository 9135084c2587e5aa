package policy

import (
	"errors"
	"log/slog"

	"sluice/internal/rawjson"
	"sluice/internal/schema"
)

const maxNulls = 256

func (t *Tool) inputSchema() *schema.Schema {
	t.compile.Do(func() { t.schema = schema.New(rawjson.Get(t.Definition, "inputSchema")) })
	return t.schema
}

// CheckArgs reports why args do not fit the pinned input schema, or hold a key
// that differs only by case from one of its properties. A schema that cannot
// be compiled refuses nothing but such keys. The error quotes no value.
func (t *Tool) CheckArgs(args rawjson.Value) error {
	err := t.inputSchema().Check(args)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, schema.ErrUnusable):
		t.warn.Do(func() { slog.Warn("this tool's server alone checks its arguments", "tool", t.String(), "error", err) })
		return nil
	case t.Source.Builtin || !errors.Is(err, schema.ErrUnfit):
		return err
	}
	// Models write null for an optional argument that they leave out. The server decides what that means.
	var nulls []string
	for name, value := range rawjson.Members(args) {
		if rawjson.IsNull(value) {
			nulls = append(nulls, string(name))
		}
	}
	if nulls != nil && len(nulls) <= maxNulls && t.schema.Check(rawjson.Delete(args, nulls...)) == nil {
		return nil
	}
	return err
}
