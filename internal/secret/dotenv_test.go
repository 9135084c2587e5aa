package secret

import (
	"fmt"
	"strings"
	"testing"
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
