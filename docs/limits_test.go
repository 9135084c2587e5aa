package docs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// limitTests returns the names that tests give to the package limit in so many words,
// and every string in the files that use it, since a name may come from a table of cases.
func limitTests(t *testing.T) (named, mentioned map[string]string) {
	named, mentioned = map[string]string{}, map[string]string{}
	note := func(into map[string]string, n ast.Node, path string) {
		if literal, ok := n.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value)
			into[text] = path
		}
	}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") || !strings.Contains(read(t, path), "sluicetest/limit\"\n") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		for n := range ast.Preorder(file) {
			note(mentioned, n, path)
			if call, ok := n.(*ast.CallExpr); ok && strings.HasPrefix(types.ExprString(call.Fun), "limit.") && len(call.Args) > 1 {
				note(named, call.Args[1], path)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return named, mentioned
}

func TestEachLimitHasARowAndATest(t *testing.T) {
	named, mentioned := limitTests(t)
	_, table, _ := strings.Cut(read(t, "limits.md"), "|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]bool{}
	for row := range strings.Lines(table) {
		what := strings.TrimSpace(strings.Split(row, "|")[2])
		if rows[what] {
			t.Errorf("%q has two rows", what)
		} else if rows[what] = true; mentioned[what] == "" {
			t.Errorf("no test tries %q", what)
		}
	}
	for what, path := range named {
		if !rows[what] {
			t.Errorf("%s tries %q, which has no row", path, what)
		}
	}
	if len(rows) == 0 {
		t.Error("the table was not found")
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}
