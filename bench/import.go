package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/rawjson"
)

func init() { register("import", importSuite) }

// importSuite times a first import, in which each server has a secret and is started and listed.
func importSuite(e *env) error {
	const servers = 50
	var file rawjson.Value
	for i := range servers {
		entry := fmt.Appendf(nil, `{"command":%q,"args":["server"],"env":{"API_KEY":"made-up-key-%d"}}`, e.self, i)
		file = rawjson.Set(file, entry, "mcpServers", fmt.Sprint("s", i))
	}
	steps := []struct {
		what, says string
		args       []string
	}{
		{"the plan for 50 servers", "+ s49", []string{"import", "--dry-run"}},
		{"import, which starts and lists each", "Imported 50 of 50", []string{"import", "--yes"}},
		{"import again", "nothing to import", []string{"import", "--yes"}},
		{"restore", "byte for byte", []string{"restore", "--yes"}},
	}
	times := make([][]time.Duration, len(steps))
	for range e.rounds {
		h, err := e.newHome("")
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(h.work, ".claude.json"), file, 0o600); err != nil {
			return err
		}
		for i, step := range steps {
			start := time.Now()
			out, err := h.run("", step.args...)
			if times[i] = append(times[i], time.Since(start)); err != nil {
				return err
			} else if !strings.Contains(out, step.says) {
				return fmt.Errorf("%s did not say %q", step.what, step.says)
			}
		}
	}
	for i, step := range steps {
		report(step.what, short(median(times[i])), goal(median(times[i]) < time.Second, "< 1s"))
	}
	return nil
}
