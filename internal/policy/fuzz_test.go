package policy

import (
	"bytes"
	"log/slog"
	"math/big"
	"strconv"
	"testing"

	"cel.dev/cel-go/common/types"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"sluice/internal/rawjson"
)

// FuzzArguments holds the shortcut on raw bytes to the full validator, and numbers to exact arithmetic.
func FuzzArguments(f *testing.F) {
	f.Add(`{"type":"object","required":["a"],"properties":{"a":{"type":["integer","null"],"minimum":1,"maximum":9}},"additionalProperties":false}`, `{"a":5}`)
	f.Add(`{"$ref":"#/$defs/n","$defs":{"n":{"items":{"$ref":"#/$defs/n"},"maxItems":2,"minLength":1}}}`, `[["\u00e9"],1.50e1]`)
	f.Add(`{"anyOf":[{"enum":[1,"a"]},{"const":0.1}],"allOf":[{"$ref":"#/anyOf/0"}],"x-note":1}`, `1`)
	f.Add(`{"$schema":"http://json-schema.org/draft-07/schema#","definitions":{"a~b":true},"oneOf":[{"not":{}}],"$id":"a:b"}`, `9007199254740993.0`)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	f.Fuzz(func(t *testing.T, schema, args string) {
		value := rawjson.Value(bytes.TrimSpace([]byte(args)))
		if rawjson.Check([]byte(schema)) != nil || rawjson.Check([]byte(args)) != nil || hasHugeNumber(value) {
			return
		}
		if value.Kind() == '0' {
			checkNumber(t, value)
		}
		s := withSchema(schema).inputSchema()
		w := walker{steps: baseSteps}
		if fits := w.walk(s.shape, s.shape, value, 0); !fits || w.err != nil || w.circular {
			return
		}
		if full, err := s.full(); err == nil {
			instance, _ := jsonschema.UnmarshalJSON(bytes.NewReader(value))
			if err := full.Validate(instance); err != nil {
				t.Fatalf("the shortcut lets %s pass %s: %v", args, schema, err)
			}
		}
	})
}

func checkNumber(t *testing.T, literal rawjson.Value) {
	var got string
	want, _ := new(big.Rat).SetString(string(literal))
	switch n := number(literal).(type) {
	case types.Int:
		got = strconv.FormatInt(int64(n), 10)
	case types.Uint:
		got = strconv.FormatUint(uint64(n), 10)
	case types.Double:
		got = strconv.FormatFloat(float64(n), 'e', -1, 64)
	default:
		if want.IsInt() && (want.Num().IsInt64() || want.Num().IsUint64()) {
			t.Fatalf("%s is a whole number of 64 bits, and was refused", literal)
		}
		return
	}
	if read, _ := new(big.Rat).SetString(got); read.Cmp(want) != 0 {
		t.Fatalf("%s was read as %s", literal, got)
	}
}
