package hostconfig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	read := func(name, text string) error {
		_, _, err := (&File{path: name}).parse([]byte(text))
		return err
	}
	padded := func(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }
	nested := func(n int) string { return strings.Repeat("[", n-1) + strings.Repeat("]", n-1) }

	limit.Refuses(t, "A host's file", 256<<20, "over the limit of 256 MiB", func(n int) error {
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, int64(n))); err != nil {
			t.Fatal(err)
		}
		_, err := Load(path)
		return err
	})
	limit.Refuses(t, "A host's file in TOML", 4<<20, "over the limit of 4 MiB", func(n int) error { return read("a.toml", padded("a = 1", n)) })
	limit.Refuses(t, "A host's file in JSON with comments", 4<<20, "over 4 MiB must be plain JSON", func(n int) error { return read("a.json", padded("// a\n{}", n)) })
	for _, c := range [][3]string{{"a.json", `{"a":`, "}"}, {"a.json", `/* "] */ {"a":`, ",}"}, {"a.toml", "a = ", ""}} {
		limit.Refuses(t, "Nesting in a host's file", 512, "deeper than 512 levels", func(n int) error { return read(c[0], c[1]+nested(n)+c[2]) })
	}
	if err := read("a.json", "// \"\n"+strings.Repeat("[", 1<<16)); !errors.Is(err, rawjson.ErrTooDeep) {
		t.Errorf("nesting behind a quote in a comment gave %v", err)
	}
	host := hostsIn(t)[0]
	limit.Refuses(t, "An imported entry's envFile", 1<<20, "over the limit of 1 MiB", func(n int) error {
		if err := os.WriteFile(path, []byte(padded("A=1\n", n)), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := (&Entry{Place: Place{Host: host}, Value: rawjson.From(map[string]string{"command": "x", "envFile": path})}).Translate()
		return err
	})
}
