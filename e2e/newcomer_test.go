package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// TestNewcomer follows the README with two real hosts: import, a call, its approval in the console, the ledger, restore.
func TestNewcomer(t *testing.T) {
	t.Parallel()
	needHosts(t)
	h := newHome(t, "approvals: {wait: 0s, notify: false}\n")
	claude, codex := agentHosts[0], agentHosts[1]
	claude.args, claude.first = []string{"-p", "go", "--allowedTools", "mcp__notes"}, []string{`ToolSearch={"query":"select:mcp__notes__write"}`}
	record := h.write("record", "")
	h.write(claude.file, fmt.Sprintf(`{"mcpServers": {"notes": {"command": "mock", "args": ["-record", %q]}}}`, record))
	before := strings.Replace(fmt.Sprintf(codex.settings, fmt.Sprintf(`command = "mock", args = ["-record", %q]`, record)), "mcp_servers.sluice", "mcp_servers.notes", 1) + "\n"
	h.write(codex.file, before)

	h.run("import", "--yes")
	tab := openConsoleTab(t, h.consoleLink())
	for _, a := range []agentHost{claude, codex} {
		draft := "a draft from " + a.program
		write := func() string { return a.runAsSet(h, `exec model "$@"`, `write={"Text":"`+draft+`"}`) }
		contains(t, write(), "approvals approve")
		lacks(t, h.read("record"), draft)
		tab.await("#request", draft)
		tab.press("a", "Approve once")
		tab.await("h1", "Nothing is waiting")
		write()
		equal(t, "the writes of "+a.program, strings.Count(h.read("record"), draft), 1)
		contains(t, h.run("ledger", "list", "--decision", "allowed"), "notes/write", draft)
	}

	h.run("restore", "--yes")
	equal(t, "Codex's file", h.read(codex.file), before)
	contains(t, h.read(claude.file), `"mock"`) // Claude Code has written to its file since
	lacks(t, h.read(claude.file), "SLUICE_HOME")
}
