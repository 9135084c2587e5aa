package hostconfig

import "testing"

func TestUndoFollowsARenamedEntry(t *testing.T) {
	const before, after = `{"command":"x","env":{"K":"v"}}`, `{"command":"sluice","args":["mcp","a"]}`
	const other = `"other":{"command":"sluice","args":["mcp","other"]}`
	edits := []Edit{{[]string{"mcpServers", "a"}, []byte(before), []byte(after)}}
	for now, want := range map[string]string{
		other + `,"b":` + after: other + `,"b":` + before,
		other:                   other,
	} {
		got, err := (&File{path: "mcp.json"}).Undone([]byte(`{"mcpServers":{`+now+`}}`), edits)
		if err != nil || !same(got, []byte(`{"mcpServers":{`+want+`}}`)) {
			t.Errorf("%s became %s: %v", now, got, err)
		}
	}
}
