package ledger

import (
	"io"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestExportedEntriesInEitherForm(t *testing.T) {
	const a, b = `{"kind":"a"}`, `{"kind":"b"}`
	for text, want := range map[string]string{
		a + "\r\n\n" + b: "ab", "[" + a + ",\n" + b + "]\n": "ab", "[]": "", "": "",
		"[" + a + ",": "aitem 2", "[" + a: "aitem 2", a + `{"kind":`: "aitem 2", a + "]": "aitem 2", "seq,time": "item 1", "[[]]": "item 1", "{}": "item 1",
	} {
		var got string
		err := EachExported(strings.NewReader(text), func(entry rawjson.Value) error {
			got += rawjson.Text(rawjson.Get(entry, "kind"))
			return nil
		})
		if err != nil {
			got += err.Error()[:6]
		}
		if got != want {
			t.Errorf("%s: got %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestLimitOfAnExportedEntry(t *testing.T) {
	spaces := strings.Repeat(" ", maxExported)
	limit.Refuses(t, "One entry of an export that is checked", 128<<20, "over the limit of 128 MiB", func(n int) error {
		const head = `{"kind":"call"`
		entry := io.MultiReader(strings.NewReader(head), strings.NewReader(spaces[:n-len(head)-1]), strings.NewReader("}\n"))
		return EachExported(entry, func(rawjson.Value) error { return nil })
	})
}
