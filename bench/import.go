package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { register("import-growth", importSuite) }

// importSuite times a first import, in which each server has a secret and is started and listed.
func importSuite(e *env) error {
	hostFile := func(what string, usual int, name string, text func(n int) string) error {
		fmt.Printf("%d and %d %s:\n", usual, 10*usual, what)
		return e.growth(usual, func(c *costs, n int) {
			path := filepath.Join(c.work, name)
			c.do(func() error {
				return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text(n)), 0o600))
			})
			c.time("import --dry-run", "+ s9")
			c.time("import --yes", "Restart")
			c.time("import", "nothing to import")
			c.time("doctor", "guarded")
			c.time("remove s1 --yes", "Removed")
			c.time("restore --yes", "keeping the edits")
		})
	}
	repeated := func(n int, separator, format string, arg string) string {
		parts := make([]string, n)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i, arg)
		}
		return strings.Join(parts, separator)
	}
	claude := func(servers, projects int) string {
		history := repeated(200, ",\n", `{"display": "fix the \"flaky\" test %d %s", "pastedContents": {}}`, "in the café’s checkout, once more")
		return `{"mcpServers": {` + repeated(servers, ",\n", `"s%d": {"command": %q, "args": ["server"], "env": {"API_KEY": "made-up-key-%[1]d"}}`, e.self) +
			`}, "projects": {` + repeated(projects, ",\n", `"/src/p%d": {"history": [%s], "mcpServers": {}}`, history) + `}}`
	}
	codex := func(n int) string {
		return repeated(n, "\n", "[mcp_servers.s%d]\ncommand = %q\nargs = ['server']\nenv = {API_KEY = 'made-up-key-%[1]d'}\n", e.self)
	}
	return cmp.Or(
		hostFile("servers in JSON", 20, ".claude.json", func(n int) string { return claude(n, 0) }),
		hostFile("servers in TOML", 20, ".codex/config.toml", codex),
		hostFile("projects with 20 KiB of history", 200, ".claude.json", func(n int) string { return claude(10, n) }))
}
