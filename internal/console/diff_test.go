package console

import (
	"crypto/ed25519"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/approval"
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

// A diff holds both texts whole, and a passkey or a signature that parses is the one that was written.
func FuzzDiffAndPasskey(f *testing.F) {
	a := newAuthenticator(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	s := &approval.Statement{What: approval.Approve, ID: "one"}
	signature, key := a.assert(f, challengeFor(s)), "passkey:localhost:AQ:"+a.public(f)
	signed, _ := parseAssertion(signature)
	f.Add("x\nlet n = 1;\r\n\xff", "x\nlet m = 1 + k;\n")
	f.Add(`{"edits":[{"old":"a\nb","new":"a\nc"}],"patch":"@@\n-a\n+b"}`, "@@ -1 +1 @@\n-a\n+b")
	f.Add(key, signature)
	f.Fuzz(func(t *testing.T, was, now string) {
		if a, b := sides(diff(was, now)); a != was || b != now {
			t.Fatalf("the diff shows %q and %q", a, b)
		}
		var shown string
		for _, l := range textLines(now) {
			shown += map[side]string{removed: "-", added: "+"}[l.Side] + l.Spans[0].Text
		}
		if shown != now {
			t.Fatalf("the patch shows as %q", shown)
		}
		if rawjson.Check([]byte(was)) == nil && len(readCall(rawjson.Value(was)).Passages) > maxPassages {
			t.Fatal("too many passages")
		}
		if k := asPasskey(was); k != nil && (asPasskey(k.String()) == nil || asPasskey(k.String()).String() != k.String()) {
			t.Fatalf("%s does not read back", k)
		}
		if asPasskey(key).Verify(s, now) == nil {
			if got, _ := parseAssertion(now); !reflect.DeepEqual(got, signed) {
				t.Fatal("another assertion verifies")
			}
		}
	})
}
