package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"sluice/internal/sluicetest"
)

// TestImportWithRealHosts has each host write its own file, and then start Sluice from the entry that import made of it.
func TestImportWithRealHosts(t *testing.T) {
	t.Parallel()
	peers := filepath.Join(sluicetest.Peers(t), "node_modules/.bin")
	if exec.Command(sluicetest.Program(t, "unshare"), "-rn", sluicetest.Program(t, "ip"), "link", "set", "lo", "up").Run() != nil {
		sluicetest.Missing(t, "a network namespace")
	}
	const server = ` -- sh -c 'echo "$(printenv WHO)" >>seen; exec mock'`
	for host, c := range map[string]struct{ add, list, listed, seen string }{
		"claude":   {`mcp add notes -s user -e 'WHO=${MY_TOKEN}'` + server, "mcp list", "Connected", "ada"},
		"codex":    {`mcp add notes --env WHO=ada` + server, "mcp list", "mcp notes", ""},
		"gemini":   {`mcp add -s user -e 'WHO=$MY_TOKEN' notes sh` + server[len(" -- sh"):], "mcp list", "Connected", "ada"},
		"opencode": {`mcp add notes --env 'WHO={env:MY_TOKEN}'` + server, "mcp list", "connected", "ada"},
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			h := newHome(t, "")
			h.write(".gemini/settings.json", `{"security": {"folderTrust": {"enabled": false}}}`)
			h.write(".claude.json", `{"projects": {"`+h.work+`": {"hasTrustDialogAccepted": true}}}`)
			run := func(line string) string {
				cmd := exec.Command("unshare", "-rn", "sh", "-c", "ip link set lo up && "+filepath.Join(peers, host)+" "+line)
				cmd.Dir, cmd.Env = h.work, []string{"HOME=" + h.work, "MY_TOKEN=ada", h.env[3]}
				out, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%s %s: %v\n%s", host, line, err, out)
				}
				return string(out)
			}
			run(c.add)
			contains(t, h.run("import", "--yes", "--host-rules"), "Imported 1 of 1")
			h.write("seen", "")
			contains(t, run(c.list), c.listed, filepath.Join(bin, "sluice"))
			contains(t, h.read("seen"), c.seen)
			if host == "codex" {
				contains(t, run("execpolicy check --rules .codex/rules/sluice.rules sluice approvals approve 1"), `"forbidden"`)
			}
			h.run("restore", "--yes")
			contains(t, h.run("import", "--dry-run"), "+ notes")
			lacks(t, h.read(".claude/settings.json")+h.read(".codex/rules/sluice.rules")+h.read(".gemini/policies/sluice.toml"), "sluice")
		})
	}
}
