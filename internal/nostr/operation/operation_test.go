package operation

import (
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"sluice/internal/nostr"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func shared(t *testing.T, name string) rawjson.Value {
	t.Helper()
	data, err := os.ReadFile(sluicetest.Shared(t, "vectors/nostrhost/"+name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestNostrHostCatalogue(t *testing.T) {
	c, err := ParseCatalogue(shared(t, "catalogue-excerpt.json"))
	if err != nil {
		t.Fatal(err)
	}
	if got := NewCatalogue("", c.Operations).Digest; got != c.Digest {
		t.Errorf("the digest is %s, want %s", got, c.Digest)
	}
}

func TestDigestsPrintAsPythonDoes(t *testing.T) {
	got := appendPython(nil, rawjson.Value(`{"b": [1.0, null], "a": "é<&\/😀\n\u007f", "B": {}}`))
	if want := `{"B":{},"a":"\u00e9<&/\ud83d\ude00\n\u007f","b":[1.0,null]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadCatalogues(t *testing.T) {
	const head = `{"schema_version":2,"digest":"d","operations":`
	for data, want := range map[string]string{
		`[{"name":"a","scope":"b"}]`:                            "not 2",
		`{"schema_version":2}`:                                  "no digest",
		head + `[`:                                              "not JSON",
		head + `[{"name":"a"}]}`:                                "no input_schema",
		head + `[{"name":"op_status"}]}`:                        "reserved",
		head + `[{"name":"a","scopes":"a.read"}]}`:              "malformed",
		head + `[{"name":"a","input_schema":{}},{"name":"a"}]}`: "repeated",
	} {
		if _, err := ParseCatalogue([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", data, err, want)
		}
	}
}

func TestNostrHostVerdicts(t *testing.T) {
	var file struct {
		Fixtures []struct {
			ID     string
			Event  *nostr.Event
			Expect struct{ Code string }
		}
	}
	if err := json.Unmarshal(shared(t, "grant-verdicts.json"), &file, json.MatchCaseInsensitiveNames(true)); err != nil || len(file.Fixtures) == 0 {
		t.Fatal("no fixtures", err)
	}
	for _, f := range file.Fixtures {
		code := ""
		if _, err := ParseRight(f.Event); err != nil {
			code = err.Error()
		}
		if code != f.Expect.Code {
			t.Errorf("%s gave %q, want %q", f.ID, code, f.Expect.Code)
		}
	}
}
