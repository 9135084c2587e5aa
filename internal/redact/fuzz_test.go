package redact

import (
	"bytes"
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/rawjson"
)

// FuzzRedactor drives the views, the matcher, the rules and the rewriting of JSON.
func FuzzRedactor(f *testing.F) {
	f.Add(`{"password":"hunter2","a":[1,"x\u00e9\ud83d\ude00\/"],"12345678":12345678}`, "12345678")
	f.Add("DB_PASS=a%2520b\n<secret>s3cr3t!</secret> --api-key Ab1Cd2Ef3 pg://u:p4ss@h Bearer eyJ", `a "held" value/é`)
	f.Add("-----BEGIN "+"PRIVATE KEY-----\n"+wrapped(made(letters, 170))+"\n-----END", made(letters, 70))
	f.Add(`"ghp_`+made(letters, 36)+` {\"api_key\":\"\\u0041bc\"}"`, `{"token":"a1B2c3D4e5"}`)
	f.Add("a value whose own % is decoded with the rest", "22%00000")
	f.Fuzz(func(t *testing.T, text, value string) {
		r := New([]string{value})
		end := 0
		for _, s := range r.find([]byte(text)) {
			if s.start < end || s.end <= s.start || s.end > len(text) {
				t.Fatalf("the span %v is empty, out of order or outside the text", s)
			}
			end = s.end
		}
		if n := Whole([]byte(text)); n > 0 && text[n-1] != '\n' {
			t.Fatalf("Whole cuts a line at %d", n)
		}
		if rawjson.CheckLoose([]byte(text)) == nil {
			checkJSON(t, r, []byte(text))
		}
		checkJSON(t, r, rawjson.Quote(text))
		if value = strings.TrimSpace(value); Searchable(value) && utf8.ValidString(text) && utf8.ValidString(value) && len(value) <= decisive {
			checkHeld(t, r, text[:len(text)/2], value, text[len(text)/2:])
		}
	})
}

// checkJSON demands the same structure, and nothing else changed where there is no mask.
func checkJSON(t *testing.T, r *Redactor, document rawjson.Value) {
	out, masks := r.JSON(document)
	if err := rawjson.CheckLoose(out); err != nil || rawjson.Check(document) == nil && rawjson.Check(out) != nil {
		t.Fatalf("%s became %s: %v", document, out, err)
	}
	was, now := loosely(document), loosely(out)
	for {
		a, err := was.ReadToken()
		b, _ := now.ReadToken()
		if err != nil {
			break
		}
		if a.Kind() == b.Kind() && a.String() == b.String() {
			continue
		}
		if masks--; masks < 0 || a.Kind() != '"' && a.Kind() != '0' || !strings.Contains(b.String(), marker) {
			t.Fatalf("%s became %s", document, out)
		}
	}
}

func loosely(v rawjson.Value) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(v), jsontext.AllowInvalidUTF8(true))
}

// checkHeld hides a value between two texts in each encoding, and has the libraries look for it in what comes out.
func checkHeld(t *testing.T, r *Redactor, before, value, after string) {
	for _, encode := range []func(string) string{func(s string) string { return s }, escaped, url.QueryEscape, url.PathEscape} {
		form := encode(value)
		text := strings.ToValidUTF8(before, "") + form + strings.ToValidUTF8(after, "")
		out, _ := r.Text([]byte(text))
		quoted, _ := r.JSON(rawjson.Quote(text))
		for _, left := range []string{string(out), rawjson.Text(quoted)} {
			if strings.Contains(masked.ReplaceAllString(left, "\xff"), form) {
				t.Fatalf("%q is still in %q", form, left)
			}
		}
		if err := r.CheckArgs(rawjson.Quote(text)); !errors.Is(err, ErrHeld) && strings.Trim(value, "0123456789") != "" {
			t.Fatalf("CheckArgs(%q) = %v", text, err)
		}
	}
	if _, masks := r.Text([]byte(wrapped(base64.StdEncoding.EncodeToString([]byte(before + value + after))))); masks == 0 {
		t.Fatalf("%q was not found in base64", value)
	}
}

var masked = regexp.MustCompile(`\[` + marker + `:[a-z0-9-]+\]`)
