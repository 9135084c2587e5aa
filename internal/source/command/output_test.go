package command

import (
	"strings"
	"testing"

	"sluice/internal/redact"
)

func TestACutKeepsWhatFitsAndNoPartOfASecret(t *testing.T) {
	const token, phrase = "Zq8vLm3Xp0Rt7Yw2Kd9Hs4Bn6Cj1", "plum otter, vast 9 kiln"
	redactor, long := redact.New([]string{token, phrase}), strings.Repeat("x", 9000)
	for _, c := range []struct {
		stream string
		room   int
		want   string
	}{
		{"key=" + token, 20, "key="},
		{long + " " + phrase + long, 9020, long + " "},
		{token + " and more", 32, token + " and"},
		{"a\n" + long, 1002, "a\n" + long[:1000]},
		{"café", 4, "caf"},
		{"café", 5, "café"},
	} {
		o := &output{room: c.room, full: func() {}}
		_, _ = o.Write([]byte(c.stream))
		got, cut := o.kept(func(text []byte) []byte { masked, _ := redactor.Text(text); return masked })
		if got != c.want || cut != (c.want != c.stream) {
			t.Errorf("of %.40q in %d bytes, kept %d that end in %q (cut: %t)", c.stream, c.room, len(got), got[max(0, len(got)-40):], cut)
		}
	}
}
