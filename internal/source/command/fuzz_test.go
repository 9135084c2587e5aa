package command

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"sluice/internal/rawjson"
)

// FuzzCommand drives the template of an argv, and the cut of an output.
func FuzzCommand(f *testing.F) {
	for _, argv := range []string{"docker|{{end}} %{code} {print $1}|--b={b}|{a}{a}", `sh|-ec|echo "$1"|sh|x{a}|{b}`, "ls|--|{a}-|$${a}{b}", "bash|-co|x|y|{a}|{b}"} {
		f.Add(argv, "it's {b} ${HOME}", "-é", uint8(9))
		f.Add(argv, "-a", "\x00", uint8(0))
	}
	f.Fuzz(func(t *testing.T, argv, a, b string, room uint8) {
		checkCut(t, argv, a, int(room))
		elements := strings.Split(argv, "|")
		template, err := parseTemplate(elements, rawjson.Value(twoValues))
		if err != nil || !utf8.ValidString(a+" "+b) || strings.ContainsAny(argv, "\x01\x02") {
			return
		}
		// Two marks show where the values go. Any others must go there, as they are.
		marked, err := template.fill(rawjson.Value(`{"a":"\u0001","b":"\u0002"}`))
		if err != nil || len(marked) != len(elements) || strings.ContainsAny(marked[0], "\x01\x02") {
			t.Fatalf("the marks gave %q, %v", marked, err)
		}
		var want []string
		refused := strings.Contains(a+b, "\x00")
		for _, element := range marked {
			filled := strings.NewReplacer("\x01", a, "\x02", b).Replace(element)
			name, _, _ := strings.Cut(element, "=")
			refused = refused || strings.HasPrefix(filled, "-") && strings.ContainsAny(name, "\x01\x02")
			want = append(want, filled)
		}
		got, err := template.fill(rawjson.From(map[string]string{"a": a, "b": b}))
		if refused != (err != nil) || !refused && !slices.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q, refused: %t", got, err, want, refused)
		}
	})
}

// checkCut puts a secret in a stream, and wants all of it kept or none.
func checkCut(t *testing.T, before, after string, room int) {
	const secret = "\x03s3cr3t\x04"
	if strings.Contains(before+after, "\x03") {
		return
	}
	stream, o := before+secret+after, &output{room: room, full: func() {}}
	for part := range slices.Chunk([]byte(stream), 1+room%7) {
		_, _ = o.Write(part)
	}
	got, cut := o.kept(func(text []byte) []byte { return bytes.ReplaceAll(text, []byte(secret), []byte("#")) })
	whole := strings.Contains(got, "\x03") == strings.Contains(got, secret)
	valid := !utf8.ValidString(stream) || utf8.ValidString(got) && len(got) >= min(room, len(stream))-len(secret)
	if !strings.HasPrefix(stream, got) || len(got) > room || cut != (got != stream) || !whole || !valid {
		t.Fatalf("of %q in %d bytes, kept %q (cut: %t)", stream, room, got, cut)
	}
}
