package ops

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	path, key := filepath.Join(t.TempDir(), "file"), nostr.GenerateKey()
	write := func(text string, size int) {
		if err := os.WriteFile(path, []byte(text+strings.Repeat("\n", size-len(text))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, ops := range []config.Ops{{Catalogue: config.Path(path)}, {CatalogueCommand: []string{sluicetest.Program(t, "cat"), path}}} {
		limit.Refuses(t, "A catalogue from a file or a command", 16<<20, "over the limit of 16 MiB", func(n int) error {
			write("?", n)
			if _, err := New(&Settings{Ops: ops, Agent: key}, nil).read(t.Context()); !strings.Contains(err.Error(), "not JSON") {
				return err
			}
			return nil // it was read, and went to the parser
		})
	}
	t.Setenv("NOSTRHOST_OPERATOR_CONFIG", path)
	limit.Refuses(t, "NostrHost's operator.toml", 1<<20, "over the limit of 1 MiB", func(n int) error {
		write("", n)
		_, err := fromOperatorFile()
		return err
	})
	s := New(&Settings{Ops: config.Ops{Relay: DefaultRelay, Server: config.NostrID(key.Public())}, Agent: key}, nil)
	limit.Refuses(t, "The content of a Nostr event", 100_000, "nothing was sent", func(n int) error {
		_, err := s.newRequest(operation.Call{Tool: strings.Repeat("x", n-len(`{"tool":""}`))}, "", false)
		return err
	})
}

func TestADeepResultIsNotMultipliedByItsIndent(t *testing.T) {
	deep := strings.Repeat("[", 500) + strings.Repeat("0,", 100_000) + "0" + strings.Repeat("]", 500)
	if got := indent(rawjson.Value(deep)); got != deep {
		t.Errorf("%d bytes became %d", len(deep), len(got))
	}
}
