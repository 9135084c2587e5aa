package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each command and flag that the manual, a help text or a message tells someone to type must exist.
func TestQuotedCommandsExist(t *testing.T) {
	var files []string
	for _, pattern := range []string{"../../*.md", "../../docs/*.md", "../*/*.go", "../*/*/*.go", "../console/templates/*"} {
		more, _ := filepath.Glob(pattern)
		files = append(files, more...)
	}
	quoted := regexp.MustCompile("(?m)(?:^|`|<code>|\"  |\\\\n  )sluice ([a-z][^`\n#|<\\\\\"]*)")
	word, flag := regexp.MustCompile(`^[a-z][a-z-]*$`), regexp.MustCompile(`^\[?--([a-z-]+)`)
	root, count := newRoot(new(app)), 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		} else if strings.HasSuffix(file, "_test.go") {
			continue
		}
		for _, found := range quoted.FindAllStringSubmatch(string(text), -1) {
			line, _, _ := strings.Cut(found[1], " -- ")
			cmd, rest, _ := root.Find(strings.Fields(line))
			if count++; cmd.HasSubCommands() && cmd.Name() == cmd.Use && len(rest) > 0 && word.MatchString(rest[0]) {
				t.Errorf("%s: there is no `sluice %s`", file, line)
			}
			for _, arg := range rest {
				if name := flag.FindStringSubmatch(arg); name != nil && name[1] != "help" && cmd.Flag(name[1]) == nil {
					t.Errorf("%s: `%s` has no --%s", file, cmd.CommandPath(), name[1])
				}
			}
		}
	}
	if count < 100 {
		t.Errorf("only %d commands were found", count)
	}
}
