package visible

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"sluice/internal/rawjson"
)

func TestHiddenCharactersShow(t *testing.T) {
	const text = "é 東\n\x1b[2J\r\u202e\u200b\u00a0\u3164\ufe0f\U000e0041\u009b"
	const escapes = `\u001b[2J\u000d\u202e\u200b\u00a0\u3164\ufe0f\udb40\udc41\u009b`
	if got := Text(text); got != "é 東\n"+escapes {
		t.Errorf("Text gave %s", got)
	}
	if got := Line(text); got != `é 東\u000a`+escapes {
		t.Errorf("Line gave %s", got)
	}
	v := rawjson.Set(rawjson.Value(`{"n":9007199254740993}`), rawjson.Quote(text), text)
	if got := JSON(v); got != Text(got) || !bytes.Equal(rawjson.Canonical(rawjson.Value(got)), rawjson.Canonical(v)) {
		t.Errorf("JSON gave %s", got)
	}
}

func TestDeepJSONDoesNotSwell(t *testing.T) {
	deep := func(levels, zeros int) rawjson.Value {
		return rawjson.Value(strings.Repeat("[", levels) + strings.Repeat("0,", zeros) + `"[[,"` + strings.Repeat("]", levels))
	}
	if v := deep(500, 100_000); JSON(v) != string(v) {
		t.Errorf("%d bytes became %d", len(v), len(JSON(v)))
	}
	for _, v := range []rawjson.Value{deep(500, 1), deep(8, 1_000_000)} {
		if !strings.HasPrefix(JSON(v), "[\n  [\n") {
			t.Errorf("%.20s… of %d bytes was not indented", v, len(v))
		}
	}
}

// What is shown hides nothing, and means what the original meant.
func FuzzVisible(f *testing.F) {
	f.Add("é\x1b\U000e0041\xff", 3)
	f.Add("{\"a\u202e\": [1.0, \"\\\\\u200b\\\"[\", {}]}", 9)
	f.Fuzz(func(t *testing.T, s string, n int) {
		if line := Line(s); !utf8.ValidString(line) || strings.ContainsFunc(line, Hidden) || Line(line) != line {
			t.Errorf("Line gave %q", line)
		}
		n &= 63
		kept, cut := strings.CutSuffix(Clip(s, n), "…")
		if len(s) > n && (!cut || len(kept) > n || len(kept) < n-3 || !strings.HasPrefix(s, kept) || utf8.ValidString(s) && !utf8.ValidString(kept)) {
			t.Errorf("Clip to %d gave %q", n, Clip(s, n))
		}
		shown := JSON(rawjson.Value(s))
		if shown != Text(shown) {
			t.Errorf("JSON hides something in %q", shown)
		}
		if v := rawjson.Value(strings.TrimSpace(s)); rawjson.Check([]byte(s)) == nil && !bytes.Equal(rawjson.Canonical(rawjson.Value(shown)), rawjson.Canonical(v)) {
			t.Errorf("JSON gave another value: %s", shown)
		}
	})
}
