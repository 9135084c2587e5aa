package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/sluicetest/limit"
)

func TestFileLimits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	limit.Refuses(t, "A YAML file", 16<<20, "over the limit of 16 MiB", func(n int) error {
		if err := os.WriteFile(path, []byte(strings.Repeat("\n", n)), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := config.ReadFile(path)
		return err
	})
	limit.Refuses(t, "Values in a YAML file, with aliases expanded", 1<<20, "holds over 1048576 values", func(n int) error {
		const each = 1000 // a mapping, and the empty ones that it merges in
		n--               // the file itself
		text := "<<: [&a {<<: [" + strings.Repeat("{},", each-1) + "]}," + strings.Repeat("*a,", n/each-1) + strings.Repeat("{},", n%each) + "]"
		_, err := config.Parse("f", []byte(text))
		return err
	})
	limit.Refuses(t, "YAML merges within merges", 32, "nest over 32 deep", func(n int) error {
		_, err := config.Parse("f", []byte("limits: "+strings.Repeat("{<<: ", n)+"{message: 1MiB}"+strings.Repeat("}", n)))
		return err
	})
	limit.Refuses(t, "The name of a source", 100, "up to 100 bytes", func(n int) error {
		_, err := config.Parse("f", fmt.Appendf(nil, "servers: {é%s: {command: x}}", strings.Repeat("a", n-len("é"))))
		return err
	})
}
