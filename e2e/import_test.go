package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

const importedKey = "Zq8xK2mVb7Lp4Rt9Wc3Ns6Hd"

// asEntry starts what an entry says, with its variables alone.
func (h *home) asEntry(entry rawjson.Value, expand func(string) string) *host {
	h.t.Helper()
	equal(h.t, "the entry's command", text(entry, "command"), filepath.Join(bin, "sluice"))
	started := *h
	started.env = []string{"HOME=" + h.work, "PATH=" + bin}
	for name, value := range rawjson.Members(rawjson.Get(entry, "env")) {
		started.env = append(started.env, string(name)+"="+expand(rawjson.Text(value)))
	}
	var args []string
	for arg := range rawjson.Elements(rawjson.Get(entry, "args")) {
		args = append(args, rawjson.Text(arg))
	}
	return started.connect(args...)
}

func (h *home) entryIn(file string, keys ...string) rawjson.Value {
	return rawjson.Get([]byte(h.read(file)), keys...)
}

func (h *home) configText() string {
	yaml, _ := os.ReadFile(filepath.Join(h.dir, "sluice.yaml"))
	return string(yaml)
}

func (h *home) git(args ...string) {
	cmd := exec.Command(sluicetest.Program(h.t, "git"), args...)
	cmd.Dir, cmd.Env = h.work, h.env
	must(h.t, cmd.Run())
}

func TestImportAndRestore(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	url := h.mockHTTP("-record", "heard")
	files := map[string]string{
		".claude.json": `{"mcpServers": {
  "notes": {"command": "mock", "env": {"API_KEY": "` + importedKey + `"}},
  "vault": {"command": "mock", "args": ["-resource", "postgres://ada:` + importedKey + `@db/x"]},
  "remote": {"type": "streamable_http", "url": "` + url + `", "headers": {"Authorization": "Bearer ` + importedKey + `"}},
  "broken": {"command": "nonesuch", "env": {"TOKEN": "stays-where-it-was"}},
  "off": {"command": "mock", "disabled": true}}}`,
		".cursor/mcp.json":   `{"mcpServers": {"notes": {"command": "mock -page 10", "env": {"WHO": "${env:ME}"}}}}`,
		".vscode/mcp.json":   `{"servers": {"Café db": {"command": "mock", "env": {"WHO": "${input:who}"}, "envFile": "${workspaceFolder}/.env"}}}`,
		".codex/config.toml": "\ufeff# mine\r\n[mcp_servers.notes]\r\ncommand = 'mock'\r\nenv = {API_KEY = '" + importedKey + "'}\r\n",
	}
	h.write(".env", "export PLACE=here\r\n")
	for name, content := range files {
		h.write(name, content)
	}
	contains(t, h.run("import", "--dry-run"), "+ notes", "off: skipped")
	contains(t, h.fail("import"), "--yes")
	equal(t, "sluice.yaml after only a plan", h.configText(), "")

	said := h.fail("import", "--yes")
	contains(t, said, "Unguarded: broken (Claude Code)", "Imported 6 of 8", "notes: 15 of 16 tools run unasked, and 1 ask", "notes-cursor", "vault-claude-code")
	lacks(t, said+h.configText()+h.read(".claude.json")+h.read(".codex/config.toml"), importedKey)
	must(t, filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		lacks(t, content, importedKey, "stays-where-it-was")
		return err
	}))
	contains(t, h.read(".claude.json"), `"broken": {"command": "nonesuch", "env": {"TOKEN": "stays-where-it-was"}}`)
	contains(t, h.read(".codex/config.toml"), `args = ["mcp", "notes"]`)
	lacks(t, h.configText()+h.run("secret", "list", "servers"), "broken")

	expand := strings.NewReplacer("${env:ME}", "ada", "${input:who}", "grace").Replace
	contains(t, h.asEntry(h.entryIn(".claude.json", "mcpServers", "notes"), expand).ok("env", `{"text":"API_KEY"}`), "REDACTED")
	equal(t, "Cursor's variable", h.asEntry(h.entryIn(".cursor/mcp.json", "mcpServers", "notes"), expand).ok("env", `{"text":"WHO"}`), "ada")
	equal(t, "VS Code's input", h.asEntry(h.entryIn(".vscode/mcp.json", "servers", "Café db"), expand).ok("env", `{"text":"WHO"}`), "grace")
	h.asEntry(h.entryIn(".claude.json", "mcpServers", "remote"), expand).ok("echo", `{"text":"hi"}`)
	contains(t, h.received("heard", "tools/call")[0], "Bearer "+importedKey)
	contains(t, h.configText(), "pass_env: [PLACE]", "project: "+h.work)

	state := func() string {
		return h.configText() + h.read(".claude.json") + h.read(".cursor/mcp.json") + h.read(".codex/config.toml")
	}
	once := state()
	contains(t, h.fail("import", "--yes"), "already behind Sluice")
	equal(t, "the files after a second import", state(), once)
	contains(t, h.run("doctor"), "broken (Claude Code): unguarded", "notes (Codex): guarded", "notes: started")

	h.write(".cursor/mcp.json", strings.Replace(h.read(".cursor/mcp.json"), `{"notes"`, `{"new": {"command": "mock"}, "notes"`, 1))
	h.run("import", "--yes", "--host", "cursor")
	h.write(".cursor/mcp.json", "// later\n"+h.read(".cursor/mcp.json"))
	files[".cursor/mcp.json"] = "// later\n" + strings.Replace(files[".cursor/mcp.json"], `{"notes"`, `{"new": {"command": "mock"}, "notes"`, 1)
	contains(t, h.run("restore", "--yes"), "config.toml: byte for byte", "mcp.json: keeping the edits")
	for name, content := range files {
		equal(t, name, h.read(name), content)
	}
	contains(t, h.run("restore"), "nothing to restore")

	yaml := h.configText()
	h.run("import", "--yes", "--skip", "broken")
	equal(t, "sluice.yaml after importing again", h.configText(), yaml)
}

func TestImportHandsOnASecretInArgs(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.write(".claude.json", `{"mcpServers": {"s": {"command": "sh", "args": ["-c", "echo \"$1\" >got; echo \"$1\" >&2; exec mock", "--api-key", "`+importedKey+`"]}}}`)
	said := h.run("import", "--yes")
	contains(t, said+h.configText(), "on its command line", "secrets_in_args: true")
	h.write("got", "")
	h.run("call", "s/echo", `{"text":"hi"}`)
	equal(t, "the server's argument", h.read("got"), importedKey+"\n")
	lacks(t, said+h.read(".claude.json"), importedKey)
	must(t, filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		lacks(t, content, importedKey)
		return err
	}))
}

func TestImportKeepsPrivatePathsOutOfGit(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	shared := `{"mcpServers": {"db": {"command": "mock"}, "declined": {"command": "mock"}}}`
	h.write("shop/.mcp.json", shared)
	h.write("shop/.cursor/mcp.json", shared)
	h.write("shop/.claude/settings.local.json", `{"disabledMcpjsonServers": ["declined"]}`)
	h.git("init", "shop")
	h.git("-C", "shop", "add", ".")
	contains(t, h.run("import", "shop", "--yes"), "you declined it", "Unguarded: db (Cursor in shop)")
	equal(t, "the tracked files", h.read("shop/.mcp.json")+h.read("shop/.cursor/mcp.json"), shared+shared)
	override := h.entryIn(".claude.json", "projects", filepath.Join(h.work, "shop"), "mcpServers")
	contains(t, override, `"db-shop"`)
	lacks(t, override, "declined")
	equal(t, "the merged list outside the project", len(h.connect("mcp").tools()), 0)

	h.run("import", "shop", "--yes", "--portable")
	contains(t, h.read("shop/.cursor/mcp.json"), `"command": "sluice", "args": ["mcp", "db-shop"]`)
	lacks(t, h.read("shop/.cursor/mcp.json"), bin, h.dir)
	h.run("restore", "--yes")
	equal(t, "the files after restore", h.read("shop/.cursor/mcp.json")+h.read(".claude.json"), shared)
}

func TestImportGoesOnPastABadFile(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.write(".cursor/mcp.json", "{\n\"mcpServers\": {\"a\": }}")
	h.write(".gemini/settings.json", `{"mcp": {"allowed": ["a"]}, "mcpServers": {"a": {"command": "mock"}, "b": {"url": "nowhere"}}}`)
	contains(t, h.fail("import", "--yes"), "mcp.json: line 2", "Imported 1 of 2", "Unguarded: b")
	contains(t, h.fail("import", h.write("empty.json", "")), "lists no server")
}

func TestImportFreezesLatest(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	must(t, os.Chmod(h.write("bin/npm", "#!/bin/sh\n[ \"$*\" = 'view @a/b@latest version' ] && echo 1.2.3"), 0o700))
	must(t, os.Chmod(h.write("bin/npx", "#!/bin/sh\n[ $2 = @a/b@1.2.3 ] && exec mock"), 0o700))
	h.env = append(h.env, fmt.Sprintf("PATH=%s/bin:%s", h.work, bin))
	h.run("import", "--yes", "--freeze", h.write("any.json", `{"mcpServers": {"a": {"command": "npx", "args": ["-y", "@a/b@latest"]}}}`))
	contains(t, h.configText(), "@a/b@1.2.3")
}

func TestAddRemoveAndDoctor(t *testing.T) {
	t.Parallel()
	yaml := "# mine\nservers:\n  gone: {command: nonesuch} # old\n"
	h := newHome(t, yaml)
	contains(t, h.fail("add", "bad", "--", "nonesuch"), "nothing was added")
	contains(t, h.fail("add", "gone", "--", "mock"), "another server is called gone")
	h.run("add", "notes", "--host", "cursor,codex", "-e", "TOKEN="+importedKey, "--", "mock", "-page", "10")
	contains(t, h.configText(), yaml, "${secret:servers/notes.TOKEN}")
	h.asEntry(h.entryIn(".cursor/mcp.json", "mcpServers", "notes"), strings.Clone).ok("echo", `{"text":"hi"}`)

	h.write(".gemini/settings.json", `{"mcpServers": {"moved": {"command": "/old/sluice", "args": ["mcp", "notes"]}}}`)
	var faults []string
	for f := range rawjson.Elements([]byte(h.try("", "doctor", "--json").stdout)) {
		if text(f, "status") == "fault" && text(f, "mend") != "" {
			faults = append(faults, text(f, "subject"))
		}
	}
	equal(t, "the faults", fmt.Sprint(faults), "[moved (Gemini CLI) gone]")

	contains(t, h.fail("remove", "note"), `"notes"`)
	h.run("remove", "notes", "--yes")
	equal(t, "sluice.yaml", h.configText(), yaml)
	lacks(t, h.read(".cursor/mcp.json")+h.read(".codex/config.toml"), "notes")
	h.configure("servrs: {}")
	contains(t, h.fail("doctor"), "sluice.yaml:1", "to mend")
}

func TestImportWaitsForSignIn(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	before := `{"mcpServers": {"notes": {"type": "http", "url": "` + newGuarded(h).url + `"}}}`
	h.write(".claude.json", before)
	contains(t, h.fail("import", "--yes"), "Unguarded: notes", "sluice login notes")
	equal(t, "the host's file", h.read(".claude.json"), before)
	contains(t, h.fail("doctor"), "it needs sign-in")
	h.signIn(asAccount(t, "ada"), "notes")
	h.run("import", "--yes")
	contains(t, h.asEntry(h.entryIn(".claude.json", "mcpServers", "notes"), strings.Clone).ok("echo", `{"who": "ACCOUNT"}`), "ada")
}
