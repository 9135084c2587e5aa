package pass

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"sluice/actionpass"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitOfAKeySet(t *testing.T) {
	f, path := setUp(t), filepath.Join(t.TempDir(), "keys.json")
	limit.Refuses(t, "A key set that verifies passes", 16<<20, "over the limit of 16 MiB", func(n int) error {
		text := bytes.Repeat([]byte(" "), n)
		copy(text, rawjson.From(must(f.issuer.Trust())))
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := actionpass.TrustFile(path)()
		return err
	})
}
