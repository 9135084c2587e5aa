package rawjson

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"sluice/internal/sluicetest/seed"
)

func TestMain(m *testing.M) { seed.Main(m) }

var keys = rapid.SampledFrom([]string{"a", "b", "", `"`, `\`, "é", "\n", "\uFF5E", "😀", "{", ","})

// values draws what encoding/json would decode a document to.
func values(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), keys.AsAny(), rapid.String().AsAny(),
		rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64).AsAny(),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(values(depth-1), 0, 3).AsAny(), objects(depth-1).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func objects(depth int) *rapid.Generator[map[string]any] {
	return rapid.MapOfN(keys, values(depth), 0, 4)
}

func encode(t *rapid.T, v any) Value {
	b, err := json.Marshal(v, jsontext.Multiline(rapid.Bool().Draw(t, "spaced")), jsontext.EscapeForHTML(true), json.Deterministic(true))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestEditsAgreeWithADecoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := objects(2).Draw(t, "object")
		obj := encode(t, want)
		for range 4 {
			key := keys.Draw(t, "key")
			if rapid.Bool().Draw(t, "delete") {
				other := keys.Draw(t, "other")
				delete(want, key)
				delete(want, other)
				obj = Delete(obj, key, other)
			} else if patch := objects(0).Draw(t, "patch"); len(patch) > 1 {
				maps.Copy(want, patch)
				obj = Merge(obj, encode(t, patch))
			} else {
				want[key] = values(1).Draw(t, "value")
				v := encode(t, want[key])
				if obj = Set(obj, v, key); !bytes.Equal(Get(obj, key), v) || !bytes.Equal(Pick(obj, "none", key)[1], v) {
					t.Fatalf("set %q to %s in %s", key, v, obj)
				}
			}
			var got map[string]any
			if err := json.Unmarshal(obj, &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s (%v), want %v", obj, err, want)
			}
		}
	})
}

func TestStringEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{`"`, `\`, "a", "#", strings.Repeat("a", 70)})
		s := Quote(strings.Join(rapid.SliceOfN(pieces, 0, 60).Draw(t, "text"), ""))
		if got := StringEnd(append(s, `,"\"","\"","\""`...), 0); got != len(s) {
			t.Fatalf("%s ends at %d, not %d", s, got, len(s))
		}
	})
}

func TestSetFollowsAPath(t *testing.T) {
	for _, c := range [][3]string{
		{``, `1`, `{"a":{"b":1}}`},
		{`{"z":0,"a":{"b":2,"c":3}}`, `1`, `{"z":0,"a":{"b":1,"c":3}}`},
		{`{"a":null}`, `1`, `{"a":{"b":1}}`},
		{`{"a":{"b":2,"c":3}}`, ``, `{"a":{"c":3}}`},
		{`{"z":0}`, ``, `{"z":0}`},
	} {
		if got := Set(Value(c[0]), append(Value(nil), c[1]...), "a", "b"); string(got) != c[2] {
			t.Errorf("%s with a.b = %q is %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

// Where every number is a double, the canonical form is that of RFC 8785.
func TestCanonicalAgreesWithRFC8785(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := encode(t, values(3).Draw(t, "value"))
		want := v.Clone()
		if err := want.Canonicalize(); err != nil {
			t.Fatal(err)
		}
		if got := Canonical(v); !bytes.Equal(got, want) {
			t.Fatalf("%s, want %s", got, want)
		}
	})
}

func TestCanonicalKeepsExactNumbers(t *testing.T) {
	for literal, want := range map[string]string{
		"9007199254740993": "9007199254740993", "9007199254740993.000": "9007199254740993", "90071992547409930e-1": "9007199254740993",
		"0.10000000000000001": "0.10000000000000001", "1E400": "1e+400", "-0.0": "0", "1.50e+3": "1500", "0.00000012": "1.2e-7",
		"123456789012345678901234567890": "1.2345678901234567890123456789e+29",
	} {
		if got := Canonical(Value(literal)); string(got) != want {
			t.Errorf("%s is %s, want %s", literal, got, want)
		}
	}
	distinct := map[string]bool{Digest("other", Value("1")): true}
	for i, v := range []string{"1", "9007199254740992", "9007199254740993", `"\ud800"`, `"\ud801"`, `"\ufffd"`} {
		if distinct[Digest("test", Value(v))] = true; len(distinct) != i+2 {
			t.Errorf("%s shares a digest", v)
		}
	}
}

func TestCheck(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, good := range []string{nested(MaxDepth), " {} \r\n", strconv.Quote(strings.Repeat("[", 2*MaxDepth))} {
		if err := Check([]byte(good)); err != nil {
			t.Errorf("%.20s: %v", good, err)
		}
	}
	for _, bad := range []string{"", " ", "{}{}", "{} x", `{"a":1,"\u0061":2}`, `{"a":`, "\"\xff\"", `"\ud800"`} {
		if Check([]byte(bad)) == nil {
			t.Errorf("%q passed", bad)
		}
	}
	if err := Check([]byte(nested(MaxDepth + 1))); !errors.Is(err, ErrTooDeep) {
		t.Errorf("too deep: %v", err)
	}
	if err := CheckLoose([]byte(`"\ud800"`)); err != nil {
		t.Error(err)
	}
}

// On valid JSON the scanner sees what a decoder sees. On anything else it must at least not panic.
func FuzzScanner(f *testing.F) {
	for _, s := range []string{`{"a":"\\","b\"":[1,{"c":"]"}],"\u0064":-1e3}`, ` [ 1 , "x" ] `, `{"a"`, `{"a":}`, `"`} {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		before, members := bytes.Clone(b), map[string]Value{}
		for name, v := range Members(b) {
			members[string(name)] = v
		}
		err, canonical := Check(b), Canonical(b)
		if !bytes.Equal(b, before) {
			t.Fatal("the input was changed")
		}
		if err != nil {
			return
		}
		if want := (map[string]Value{}); Value(b).Kind() == '{' && (json.Unmarshal(b, &want) != nil || !reflect.DeepEqual(members, want)) {
			t.Fatalf("members %s, want %s", members, want)
		}
		if Check(canonical) != nil || !bytes.Equal(Canonical(canonical), canonical) {
			t.Fatalf("the canonical form %s does not hold still", canonical)
		}
		// The library rounds numbers, so it is asked only to agree once it has done that.
		if theirs := Value(bytes.Clone(b)); theirs.Canonicalize() != nil || !bytes.Equal(Canonical(theirs), theirs) ||
			canonical.Canonicalize(jsontext.ReorderRawObjects(false)) != nil || !bytes.Equal(canonical, theirs) {
			t.Fatalf("the canonical form is %s, and the library's %s", canonical, theirs)
		}
		for name := range members {
			deleted, set := Delete(b, name), Set(b, Value("[0]"), name, "x")
			if Check(deleted) != nil || Get(deleted, name) != nil || Check(set) != nil || string(Get(set, name, "x")) != "[0]" ||
				!bytes.Equal(Canonical(Merge(deleted, b)), Canonical(b)) || !bytes.Equal(Canonical(Delete(set, name)), Canonical(deleted)) {
				t.Fatalf("without %q it is %s, and with it set, %s", name, deleted, set)
			}
			break
		}
	})
}
