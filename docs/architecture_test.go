package docs_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestImportsPointDownTheTableOfPackages(t *testing.T) {
	_, table, _ := strings.Cut(read(t, "architecture.md"), "| Layer |")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]int{}
	for i, row := range strings.Split(table, "\n")[2:] {
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(strings.Split(row, "|")[2], -1) {
			if _, err := os.Stat("../internal/" + name[1]); err != nil {
				t.Error(err)
			}
			rows[name[1]] = i + 1
		}
	}
	// A package that the table does not name is in the row of the folder above it.
	rowOf := func(name string) int {
		for rows[name] == 0 && name != "." {
			name = path.Dir(name)
		}
		return rows[name]
	}
	err := fs.WalkDir(os.DirFS("../internal"), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		if rowOf(name) == 0 {
			t.Errorf("the table has no row for %s", name)
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("../internal", name), nil, parser.ImportsOnly)
		for _, spec := range file.Imports {
			if other, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "sluice/internal/"); ours && rowOf(other) > 0 && rowOf(other) < rowOf(name) {
				t.Errorf("%s imports %s, which is above it", name, other)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
