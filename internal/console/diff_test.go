package console

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/seed"
)

func TestMain(m *testing.M) { seed.Main(m) }

// sides rebuilds both texts from a diff.
func sides(lines []line) (was, now string) {
	var texts [2]strings.Builder
	for _, l := range lines {
		for _, s := range l.Spans {
			for i, other := range []side{added, removed} {
				if l.Side != other {
					texts[i].WriteString(s.Text)
				}
			}
		}
	}
	return texts[0].String(), texts[1].String()
}

func TestDiffLosesNothing(t *testing.T) {
	text := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"a", "bc", " ", "\n", "\n", "\r\n", "é", "(", "\u200b"})), func(p []string) string { return strings.Join(p, "") })
	rapid.Check(t, func(t *rapid.T) {
		was, now := text.Draw(t, "was"), text.Draw(t, "now")
		if a, b := sides(diff(was, now)); a != was || b != now {
			t.Fatalf("the diff shows %q and %q", a, b)
		}
	})
	was, now := strings.Repeat("a b\n", 50_000), strings.Repeat("c d\n", 50_000)
	if a, b := sides(diff(was, now)); a != was || b != now {
		t.Fatal("a long text is not whole")
	}
}

func TestReadCall(t *testing.T) {
	for args, want := range map[string]string{
		`{"path": "a.go", "edits": [{"oldText": "x\nlet n = 1;\n", "newText": "x\nlet m = 1 + k;\n"}]}`: "a.go · edits[0].oldText → newText:|x\n|removed let [n] = 1;\n|added let [m] = 1[ + k];\n",
		`{"old_string": "", "new_string": "new"}`:                                                       "old_string → new_string:|added new",
		`{"patch": "@@ -1 +1 @@\n-a\n+b\n"}`:                                                            "patch:|@@ -1 +1 @@\n|removed a\n|added b\n",
		`{"content": "- a list\n- not a patch"}`:                                                        "content:|- a list\n- not a patch",
		`{"old": 1, "new": 2, "text": "one line"}`:                                                      "",
	} {
		var got strings.Builder
		for _, p := range readCall(rawjson.Value(args)).Passages {
			got.WriteString(p.Path + ":")
			for _, l := range p.Lines {
				got.WriteString("|" + strings.TrimLeft(string(l.Side)+" ", " "))
				for _, s := range l.Spans {
					fmt.Fprintf(&got, map[bool]string{false: "%s", true: "[%s]"}[s.Changed], s.Text)
				}
			}
		}
		if got.String() != want {
			t.Errorf("%s reads as %q, want %q", args, got.String(), want)
		}
	}
}
