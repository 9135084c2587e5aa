package redact

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"sluice/internal/rawjson"
	"sluice/internal/schema"
	"sluice/internal/sluicetest/seed"
)

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

func TestMain(m *testing.M) { seed.Main(m) }

// made returns n characters of an alphabet, the same each time.
func made(alphabet string, n int) string {
	return madeBy(rand.New(rand.NewPCG(1, uint64(n))), alphabet, n)
}

func madeBy(rng *rand.Rand, alphabet string, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return string(text)
}

// ascii is a JSON string as Python, PHP or .NET might write it.
func ascii(s string, also string) string {
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		switch r := rune(unit); {
		case r > '~' || strings.ContainsRune(also, r):
			fmt.Fprintf(&b, `\u%04X`, unit)
		case r == '/':
			b.WriteString(`\/`)
		default:
			b.WriteString(escaped(string(r)))
		}
	}
	return b.String()
}

func wrapped(s string) string {
	var b strings.Builder
	for ; len(s) > 76; s = s[76:] {
		b.WriteString(s[:76] + "\n")
	}
	return b.String() + s
}

func TestHeldValuesInEveryEncoding(t *testing.T) {
	encodings := map[string]func(string) string{
		"plain":          func(s string) string { return s },
		"JSON":           escaped,
		"JSON twice":     func(s string) string { return escaped(escaped(s)) },
		"ASCII JSON":     func(s string) string { return ascii(s, "") },
		".NET JSON":      func(s string) string { return ascii(s, `"+<>&'`) },
		"query":          url.QueryEscape,
		"path":           url.PathEscape,
		"query twice":    func(s string) string { return url.PathEscape(url.PathEscape(s)) },
		"base64":         func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
		"base64url":      func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
		"base64 wrapped": func(s string) string { return wrapped(base64.StdEncoding.EncodeToString([]byte(s))) },
		"base64 query":   func(s string) string { return url.QueryEscape(base64.StdEncoding.EncodeToString([]byte(s))) },
	}
	rapid.Check(t, func(t *rapid.T) {
		value := "Q" + rapid.StringOfN(rapid.RuneFrom([]rune("abcXYZ019 \"\\/+=&?<>@:é😀\n\t~")), 6, 60, -1).Filter(func(s string) bool {
			return !strings.Contains(s, `\/`)
		}).Draw(t, "value") + "z"
		before := strings.Repeat("lorem ", 20)[:rapid.IntRange(0, 120).Draw(t, "offset")]
		r := New([]string{value})
		for name, encode := range encodings {
			text := encode(before + value + " ipsum")
			if out, n := r.Text([]byte(text)); n == 0 {
				t.Fatalf("%s: nothing masked in %s", name, out)
			}
			for _, document := range []string{`["` + escaped(text) + `"]`, `["` + ascii(text, "") + `"]`} {
				out, n := r.JSON([]byte(document))
				if n == 0 || rawjson.Check(out) != nil {
					t.Fatalf("%s: %d masks: %s became %s", name, n, document, out)
				}
				if err := r.CheckArgs([]byte(document)); !errors.Is(err, ErrHeld) {
					t.Fatalf("%s: CheckArgs(%s) = %v", name, document, err)
				}
			}
		}
		for _, document := range []string{escaped(value), ascii(value, letters)} {
			if out, _ := r.JSON([]byte(`"<` + document + `>"`)); string(out) != `"<`+Mask("secret")+`>"` {
				t.Fatalf("%s became %s", document, out)
			}
		}
	})
}

func TestJSONStaysValid(t *testing.T) {
	pieces := []string{"n0t-a-real-value", `\`, `"`, "\n", "%", "%6e", `\u`, `\u006e`, "password", `":"`, "=", ": ", "12345678901", "é", "😀", "://u:", "@h", " ", "x1", "-----BEGIN "}
	r := New([]string{"n0t-a-real-value", "12345678901", `x1":"x1x1`, `","x1x1x1`, `\\\\\\\\`, "u006eu006e"})
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 12), func(p []string) string { return strings.Join(p, "") })
	rapid.Check(t, func(t *rapid.T) {
		object := rapid.MapOfN(text, rapid.SliceOfN(text, 0, 2), 0, 4).Draw(t, "object")
		document := rawjson.Set(rawjson.From(object), []byte("12345678901"), "number")
		out, _ := r.Result(document, nil)
		if err := rawjson.Check(out); err != nil || strings.Contains(string(out), "n0t-a-real-value") || strings.Contains(string(out), "12345678901\x7d") {
			t.Fatalf("%s became %s: %v", document, out, err)
		}
		r.Text([]byte(text.Draw(t, "text")))
	})
}

func TestNeighboursDoNotHideAValue(t *testing.T) {
	r := New([]string{"abcd-starts-like-hex", "u0041-starts-like-an-escape", "ends-like-an-escape%4"})
	for _, text := range []string{"100%abcd-starts-like-hex", `C:\u0041-starts-like-an-escape`, "ends-like-an-escape%41"} {
		if out, n := r.Text([]byte(strings.Repeat(" ", 1000) + text)); n != 1 || strings.Contains(string(out), "like") {
			t.Errorf("%s was not masked", text)
		}
	}
}

func TestPartsOfHeldValues(t *testing.T) {
	key := made(letters, 40)
	for _, value := range []string{
		"Bearer " + key,
		"Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+key)),
		"postgres://app:" + key + "@db.example/app",
		`{"type":"service","nested":{"refresh":"` + key + `"}}`,
		`{"auths":{},"token":"` + key + `"}`,
		"first line\n" + key + "\nlast line\n",
		" " + key + "\r\n",
	} {
		if out, _ := New([]string{value}).Text([]byte("got " + key + " from service")); string(out) != "got "+Mask("secret")+" from service" {
			t.Errorf("holding %q: %s", value, out)
		}
	}
}

func TestShortAndCommonValuesPass(t *testing.T) {
	const text = "true, postgres on 5432 in Production"
	if out, n := New([]string{"true", "postgres", "5432", "Production", ""}).Text([]byte(text)); n != 0 {
		t.Error(string(out))
	}
}

func TestOverlappingAndLongValues(t *testing.T) {
	long := made(letters, 3000)
	r := New([]string{"one-two-three", "two-three-four", long})
	for text, want := range map[string]string{"<one-two-three-four>": "<*>", "<" + long + ">": "<*>", "<" + long[:1000] + "…": "<*…", long + " " + long: "* *"} {
		if out, _ := r.Text([]byte(text)); string(out) != strings.ReplaceAll(want, "*", Mask("secret")) {
			t.Errorf("%.30s became %.100s", text, out)
		}
	}
}

func TestWithLeavesTheOriginal(t *testing.T) {
	value := func(i int) string { return fmt.Sprintf("demo_value_%05d_end", i) }
	all := []*Redactor{New(nil)}
	for i := range 700 { // past the point at which recent patterns settle
		all = append(all, all[i].With([]string{value(i)}))
	}
	for i := range 700 {
		_, before := all[i].Text([]byte(value(i)))
		_, last := all[700].Text([]byte(value(i)))
		if before != 0 || last != 1 {
			t.Fatalf("value %d: %d masks before it was added, and %d at the end", i, before, last)
		}
	}
}

func TestNumbersAndNames(t *testing.T) {
	r := New([]string{"86753091234", "first-held-name", "second-held-name"})
	out, n := r.JSON([]byte(`{"pin":86753091234,"id":1867530912345,"first-held-name":1,"second-held-name":2}`))
	want := `{"pin":"` + Mask("secret") + `","id":1867530912345,"` + Mask("secret-1") + `":1,"` + Mask("secret-2") + `":2}`
	if string(out) != want || n != 3 {
		t.Errorf("%d masks in %s", n, out)
	}
}

func TestBinaryBlocksAreUntouched(t *testing.T) {
	value := made(letters, 30)
	data := base64.StdEncoding.EncodeToString([]byte(value))
	r := New([]string{value})
	for document, masks := range map[string]int{
		`{"content":[{"type":"image","data":"X"},{"type":"resource","resource":{"blob":"X"}}]}`: 0,
		`{"contents":[{"uri":"a:b","blob":"X"}]}`:                                               0,
		`{"messages":[{"content":{"type":"audio","data":"X"}}]}`:                                0,
		`{"content":[{"type":"text","text":"X"}],"structuredContent":{"data":"X","blob":"X"}}`:  3,
	} {
		if out, n := r.Result([]byte(strings.ReplaceAll(document, "X", data)), nil); n != masks {
			t.Errorf("%d masks in %s", n, out)
		}
	}
}

func TestResultsFitTheirSchema(t *testing.T) {
	token, hexKey := "ghp_"+made(letters, 36), made("0123456789abcdef", 32)
	id := hexKey[:8] + "-1234-4abc-8def-" + hexKey[20:]
	r := New([]string{hexKey, id, "86753091234", "held-but-public"})
	properties := []struct{ schema, value string }{
		{`{"type":"string"}`, `"` + token + `"`},
		{`{"pattern":"^ghp_[A-Za-z0-9]{36}$"}`, `"` + token + `"`},
		{`{"pattern":"^[0-9a-f]{32}$"}`, `"` + hexKey + `"`},
		{`{"minLength":40}`, `"` + token + `"`},
		{`{"format":"uuid"}`, `"` + id + `"`},
		{`{"format":"uri"}`, `"https://me:` + hexKey + `@example.com/"`},
		{`{"type":"integer"}`, `86753091234`},
		{`{"enum":["held-but-public"]}`, `"held-but-public"`},
	}
	var output, result rawjson.Value
	for i, p := range properties {
		output = rawjson.Set(output, []byte(p.schema), "properties", fmt.Sprint(i))
		result = rawjson.Set(result, []byte(p.value), "structuredContent", fmt.Sprint(i))
	}
	out, n := r.Result(result, output)
	if faults := schema.New(output).Faults("", rawjson.Get(out, "structuredContent")); len(faults) > 0 || n != len(properties)-1 || rawjson.Get(out, "isError") != nil {
		t.Fatalf("%d masks and faults %v in %s", n, faults, out)
	}
	for name, value := range rawjson.Members(rawjson.Get(out, "structuredContent")) {
		if err := r.CheckArgs(value); string(name) < "6" && !errors.Is(err, ErrMask) {
			t.Errorf("writing back %s: %v", value, err)
		}
	}

	impossible := `{"properties":{"k":{"pattern":"^` + hexKey[:6] + `"}}}`
	out, _ = r.Result([]byte(`{"content":[],"structuredContent":{"k":"`+hexKey+`"}}`), []byte(impossible))
	if !rawjson.IsTrue(rawjson.Get(out, "isError")) || rawjson.Get(out, "structuredContent") != nil {
		t.Errorf("no mask fits, yet: %s", out)
	}
}

func TestABranchingSchemaDoesNotHoldAResultUp(t *testing.T) {
	const branching = `{"oneOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`
	result := `{"structuredContent":` + strings.Repeat("[", 99) + `"held-value"` + strings.Repeat("]", 99) + `}`
	if out, n := New([]string{"held-value"}).Result([]byte(result), []byte(branching)); n != 1 || strings.Contains(string(out), "held") {
		t.Errorf("%d masks in %s", n, out)
	}
}

func TestMasksAreNotWrittenBack(t *testing.T) {
	r := New(nil)
	file, _ := r.Text([]byte("PORT=80\nDB_PASSWORD=" + made(letters, 12) + "\n"))
	for _, content := range []string{string(file), base64.StdEncoding.EncodeToString(file), url.QueryEscape(string(file))} {
		if err := r.CheckArgs(rawjson.From(map[string]string{"content": content})); !errors.Is(err, ErrMask) {
			t.Errorf("%s: %v", content, err)
		}
	}
	if again, n := r.Text(file); n != 0 {
		t.Errorf("a mask was masked: %s", again)
	}
	if err := r.CheckArgs([]byte(`{"content":"[REDACTED] ${secret:work/key} password=hunter22"}`)); err != nil {
		t.Error(err)
	}
}

func TestNoCopyWithoutAMatch(t *testing.T) {
	r := New([]string{made(letters, 30)})
	result := []byte(`{"content":[{"type":"text","text":"a \u003c b; token := next(); see https://example.com/a%20b"}]}`)
	if out, n := r.Result(result, nil); n != 0 || &out[0] != &result[0] {
		t.Errorf("copied: %s", out)
	}
}
