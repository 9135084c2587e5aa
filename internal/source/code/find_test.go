package code

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

func tool(source, name, definition string) *policy.Tool {
	return &policy.Tool{Source: policy.Source{Name: source}, Name: name, Definition: rawjson.Value(definition)}
}

func TestFind(t *testing.T) {
	all := []*policy.Tool{
		tool("tracker", "listIssueComments", `{}`),
		tool("tracker", "list_issues", `{"description":"List the issues of a project"}`),
		tool("tracker", "create_issue", `{"description":"File a bug","inputSchema":{"properties":{"milestone":{}}}}`),
		tool("files", "read", `{"description":"读取文件"}`),
	}
	for i := range 2000 {
		all = append(all, tool("bulk", fmt.Sprint("list_", i), `{"description":"List the things of a kind"}`))
	}
	for query, want := range map[string]string{
		"list the issues": "/** tracker/list_issues",
		"comment":         "/** tracker/listIssueComments",
		"a new BUG":       "/** tracker/create_issue",
		"milestone":       "/** tracker/create_issue",
		"文件":              "/** files/read",
		"bulk/list_7":     "/** bulk/list_7:",
		"":                "There are 2004 tools. Search by a keyword, or by a source: bulk (2000), files (1), tracker (3).",
		"zebra":           "Nothing matches.",
	} {
		if got := find(all, query, 3); !strings.HasPrefix(got, want) || strings.Count(got, "\ntools") > 3 {
			t.Errorf("%q found %.500s", query, got)
		}
	}
}

func TestSignature(t *testing.T) {
	got := signature(tool("my-files", "read", `{"description":"Read */ a\nfile",
		"inputSchema":{"type":"object","required":["path"],"properties":{
			"path":{"type":"string","description":"where"}, "max-lines":{"type":["integer","null"],"default":10},
			"mode":{"anyOf":[{"enum":["a","b"]},{"type":"null"}]}, "env":{"type":"object","additionalProperties":{"type":"string"}}}},
		"outputSchema":{"$ref":"#/$defs/node","$defs":{"node":{"properties":{"children":{"type":"array","items":{"$ref":"#/$defs/node"}}}}}}}`))
	want := `/** my-files/read: Read *\/ a file */
tools["my-files"].read(args: {/** where */ path: string; /** @default 10 */ "max-lines"?: (number | null); mode?: (("a" | "b") | null); env?: {[key: string]: string}}): Promise<{children?: Array<unknown>}>`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestReferencesThatMultiplyAreCutShort(t *testing.T) {
	schema := rawjson.Value(`{"$ref":"#/d0"}`)
	for i := range 60 {
		schema = rawjson.Set(schema, fmt.Appendf(nil, `{"properties":{"a":{"$ref":"#/d%d"},"b":{"$ref":"#/d%[1]d"}}}`, i+1), fmt.Sprint("d", i))
	}
	if got := typeScript(schema); len(got) > 50_000 {
		t.Errorf("the type has %d bytes", len(got))
	}
	long := fmt.Sprintf(`{"properties":{"a":{"description":%q}}}`, strings.Repeat("x", 100_000))
	for _, schema := range []string{
		`{"d":` + long + `,"allOf":[` + strings.Repeat(`{"$ref":"#/d"},`, 600) + `{}]}`,
		`{"type":[` + strings.Repeat(`"object","null",`, 600) + `"null"],` + long[1:],
	} {
		if got := typeScript(rawjson.Value(schema)); len(got) > 3<<20 {
			t.Errorf("a schema of %d bytes gave a type of %d", len(schema), len(got))
		}
	}
}
