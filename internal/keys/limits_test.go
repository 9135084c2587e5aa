package keys

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	limit.Refuses(t, "A secret typed at the prompt", 4095, "give it on stdin", func(n int) error {
		line, err := readHidden(strings.NewReader(strings.Repeat("x", n)+"\r"), io.Discard, "?")
		if err == nil && len(line) != n {
			t.Errorf("%d bytes became %d", n, len(line))
		}
		return err
	})
	path := filepath.Join(t.TempDir(), "passphrase")
	t.Setenv("SLUICE_PASSPHRASE_FILE", path)
	limit.Refuses(t, "A passphrase file", 64<<10, "over the limit of 64 KiB", func(n int) error {
		ok(t, os.WriteFile(path, []byte(strings.Repeat("x", n)), 0o600))
		_, err := envPassphrase()
		return err
	})
}
