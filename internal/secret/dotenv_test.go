package secret

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestParseEnv(t *testing.T) {
	const file = "# a comment\n\nexport A_TOKEN = one two  # why\nB_SECRET=\"x\\ny \\\"z\\\" \\d # in\"\nC_SECRET='raw\\n\nline' # why\n" +
		"D_PASSWORD=a#b=c\nE_PASSWORD=#starts\nEMPTY=\nBLANK= # nothing\nPORT=1\n  PORT=`2`"
	const want = `A_TOKEN="one two" B_SECRET="x\ny \"z\" \\d # in" C_SECRET="raw\\n\nline" D_PASSWORD="a#b=c" E_PASSWORD="#starts" plain EMPTY="" plain BLANK="" plain PORT="2" `
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		items, err := ParseEnv("v", strings.ReplaceAll(file, "\n", ending))
		var got strings.Builder
		for _, item := range items {
			if item.Plain {
				got.WriteString("plain ")
			}
			fmt.Fprintf(&got, "%s=%q ", item.Name, item.Value)
		}
		if got.String() != want {
			t.Errorf("with %q: %s, %v", ending, &got, err)
		}
	}
	for text, want := range map[string]string{
		"A=1\nhidden words\n": "line 2 is not NAME=value", "A=\"hidden\nB=2": "line 1 has a quote", "\n\nA='x'hidden": "line 3 has a quote", "A=hidden\xe9": "it is not UTF-8",
	} {
		if _, err := ParseEnv("v", text); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

// FuzzParseEnv writes what it has read in each way of quoting, and reads that again.
func FuzzParseEnv(f *testing.F) {
	f.Add("# a\nexport A = one two # b\r\nB=\"x\\n\\\"\" #\nC='raw\nline'\nD=`2`\nE=#\nA=", "a \"value\" #\\n$x")
	f.Add("", "\fstarts with a form feed")
	f.Fuzz(func(t *testing.T, text, value string) {
		items, err := ParseEnv("v", text)
		if err != nil || !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			return
		}
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`).Replace
		var clean strings.Builder
		for _, item := range items {
			fmt.Fprintf(&clean, "%s=\"%s\"\n", item.Name, quote(item.Value))
		}
		if again, err := ParseEnv("v", clean.String()); err != nil || !slices.Equal(again, items) {
			t.Fatalf("%q gave %v, and written out %v, %v", text, items, again, err)
		}
		spellings := []string{`"` + quote(value) + `"`}
		if !strings.ContainsAny(value, "'\r") {
			spellings = append(spellings, "'"+value+"'")
		}
		if !strings.ContainsAny(value, "\"'`#\r\n") && strings.Trim(value, " \t") == value {
			spellings = append(spellings, value)
		}
		for _, spelt := range spellings { // nothing before a line may swallow it
			more, err := ParseEnv("v", text+"\nLAST = "+spelt+" # why\n")
			if err != nil || !slices.ContainsFunc(more, func(item Item) bool { return item.Name == "LAST" && item.Value == value }) {
				t.Fatalf("after %q, %q gave %v, %v", text, spelt, more, err)
			}
		}
	})
}
