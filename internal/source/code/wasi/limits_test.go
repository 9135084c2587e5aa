package wasi

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "interpreter.wasm")
	limit.Refuses(t, "A WASI interpreter's file", 256<<20, "up to 256 MiB", func(n int) error {
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, int64(n))); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(t.Context(), Options{Path: path}); !strings.Contains(err.Error(), "add --digest") {
			return err
		}
		return nil
	})
}
