package pin

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitOfALockFile(t *testing.T) {
	limit.Refuses(t, "A lock file", 64<<20, "over the limit of 64 MiB", func(n int) error {
		path, text := filepath.Join(t.TempDir(), "lock"), bytes.Repeat([]byte(" "), n)
		copy(text, rawjson.From(Lock{lockFormat, map[string]LockedSource{"s": {Profiles: []string{""}}}}))
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := ReadLock(path)
		return err
	})
}

func TestLimitOfHints(t *testing.T) {
	limit.Holds(t, "Hints of each kind for one changed definition", func() {
		for _, n := range []int{8, 9} {
			var known []Summary
			var text strings.Builder
			for i := range n {
				known = append(known, Summary{Source: "other", Kind: Tool, Name: fmt.Sprint("tool_", i)})
				fmt.Fprintf(&text, "tool_%d %c", i, 0xFE00+i)
			}
			got := fmt.Sprint(hints(Change{Offered: Version{Definition: rawjson.Quote(text.String())}}, mentionsOf(known)))
			if strings.Count(got, "U+") != 8 || strings.Count(got, "other/") != 8 || !strings.Contains(got, fmt.Sprintf("(%d)", n)) {
				t.Errorf("of %d: %s", n, got)
			}
		}
	})
}
