package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/redact"
	"sluice/internal/sluicetest"
)

const allVaultPermissions = "chat:read,chat:write,vault:read,vault:write,secret:reveal,secret:share"

// newSecret stores a made-up value, and returns it.
func (h *home) newSecret(ref string) string {
	h.t.Helper()
	value := "v-" + rand.Text()
	if o := h.try(value, "secret", "set", ref); o.status != 0 {
		h.t.Fatal(o.stderr)
	}
	return value
}

// vaultHost is a host of the vault source.
type vaultHost struct{ *host }

func (v vaultHost) do(tool, args string, values ...any) rawjson.Value {
	v.t.Helper()
	return rawjson.Value(v.ok(tool, fmt.Sprintf(args, values...)))
}

// outcome returns the error code or the refusal of a call.
func (v vaultHost) outcome(tool, args string, values ...any) string {
	v.t.Helper()
	result := v.call(tool, fmt.Sprintf(args, values...))
	return text(result, "structuredContent", "error", "code") + decision(result, "status")
}

// idsByName returns the IDs in one of a listing's arrays.
func idsByName(listing rawjson.Value, array string) map[string]string {
	ids := map[string]string{}
	for item := range rawjson.Elements(rawjson.Get(listing, array)) {
		ids[text(item, "name")] = text(item, "id")
	}
	return ids
}

func TestVaultPermissions(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	base := h.env
	for setting, want := range map[string]int{"UNSET=": 7, "CHATBOARD_MCP_PERMISSIONS=": 3, "CHATBOARD_MCP_PERMISSIONS= secret:share, chat:write": 6, "CHATBOARD_MCP_PERMISSIONS=" + allVaultPermissions: 13} {
		h.env = append(slices.Clip(base), setting)
		tools := h.connect("mcp", "vault").tools()
		maps.DeleteFunc(tools, func(name string, _ rawjson.Value) bool { return strings.HasPrefix(name, "op_") })
		equal(t, "the tools under "+setting, len(tools), want)
	}
	h.env = append(slices.Clip(base), "CHATBOARD_MCP_PERMISSIONS=vault:raed")
	contains(t, h.fail("mcp", "vault"), `unknown permission "vault:raed"`)

	h.env = base
	h.configure("vault: {}")
	v := vaultHost{h.connect("mcp")}
	contains(t, v.result("resources/read", `{"uri":"secrets-chat://usage"}`), "secret:reveal")
	v.do("vault__list_vaults", `{}`)
	v.do("vault__session_lock", `{}`)
	h.configure("vault: {permissions: [vault:read, vault:write]}")
	sluicetest.Eventually(t, "new permissions", func() bool { return v.tools()["vault__create_vault"] != nil })
	equal(t, "a call after a lock and a reload", v.outcome("vault__create_vault", `{"name":"x"}`), "locked")
	h.configure("vault: {permissions: []}")
	sluicetest.Eventually(t, "no permissions", func() bool { return v.tools()["vault__list_vaults"] == nil })
}

func TestVaultTools(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
vault: {permissions: [`+allVaultPermissions+`]}
approvals: {wait: 0s}
policy: {default: allow}
servers: {mock: {command: mock, env: {KEY: "${secret:work/used}"}}}`)
	value := h.newSecret("work/used")
	h.newSecret("work/spare")
	v := vaultHost{h.connect("mcp", "vault")}
	equal(t, "the vaults at first", string(v.do("list_vaults", `{}`)), `{"vaults":[]}`)
	equal(t, "a caller named owner", vaultHost{h.connect("mcp", "vault", "--as", "owner")}.outcome("list_vaults", `{}`), "forbidden")

	h.run("secret", "share", "work", "local", "--write")
	work := idsByName(v.do("list_vaults", `{}`), "vaults")["work"]
	listing := v.do("list_secrets", `{"vault_id":%q}`, work)
	lacks(t, listing, value)
	key := idsByName(listing, "secrets")

	const save = `{"vault_id":%q,"key_id":%q,"value":"hidden-value","notes":"hidden-notes"%s}`
	equal(t, "a save without a revision", v.outcome("save_secret", save, work, key["spare"], ""), "invalid")
	contains(t, v.do("save_secret", save, work, key["spare"], `,"expected_revision":1`), `"revision":2`)
	equal(t, "a stale save", v.outcome("save_secret", save, work, key["spare"], `,"expected_revision":1`), "conflict")
	equal(t, "a save by name over a key", v.outcome("save_secret", `{"vault_id":%q,"name":"spare","value":"x"}`, work), "conflict")
	equal(t, "a save of a mask", v.outcome("save_secret", `{"vault_id":%q,"name":"n","value":%q}`, work, redact.Mask("secret")), "invalid")
	equal(t, "a reveal of no key", v.outcome("reveal_secret", `{"vault_id":%q,"key_id":"key_none"}`, work), "not_found")

	// These ask although the default is allow, and then run once.
	h.run("chat", "create", "maya")
	for _, c := range [][3]string{
		{"reveal_secret", fmt.Sprintf(`{"vault_id":%q,"key_id":%q}`, work, key["used"]), value},
		{"share_secret", fmt.Sprintf(`{"vault_id":%q,"key_id":%q,"recipient":"maya"}`, work, key["used"]), `"recipient":"maya"`},
		{"save_secret", fmt.Sprintf(save, work, key["used"], `,"expected_revision":1`), `"revision":2`},
	} {
		held := v.call(c[0], c[1])
		equal(t, c[0], decision(held, "status"), "approval_required")
		shown := h.run("approvals", "show", decision(held, "operation_id"))
		contains(t, shown, "work", "used")
		lacks(t, shown, "hidden-")
		h.run("approvals", "approve", decision(held, "operation_id"), "--yes")
		contains(t, v.ok(c[0], c[1]), c[2])
	}
	maya := vaultHost{h.connect("mcp", "vault", "--as", "maya")}
	equal(t, "maya's keys", len(idsByName(maya.do("list_secrets", `{"vault_id":%q}`, work), "secrets")), 1)

	chat := text(v.do("create_chat", `{"type":"direct","members":["owner"]}`), "id")
	v.do("send_message", `{"chat_id":%q,"text":"hidden-text"}`, chat)
	contains(t, h.run("chat", "read", "local"), "hidden-text")
	contains(t, v.do("read_chat", `{"chat_id":%q}`, chat), `"text":"hidden-text","verified":true`)
	equal(t, "another's chat", maya.outcome("read_chat", `{"chat_id":%q}`, chat), "not_found")

	audit := v.do("audit_log", `{}`)
	contains(t, audit, `{"tool":"read_chat","outcome":"ok"`, `"outcome":"approval_required"`, `"outcome":"error"`)
	lacks(t, audit, work)
	lacks(t, maya.do("audit_log", `{}`), "save_secret")
	lacks(t, h.run("ledger", "list", "--json", "--limit", "0")+h.run("approvals", "list", "--json"), "hidden-", value)
	files, _ := filepath.Glob(filepath.Join(h.dir, "sluice.db*"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		lacks(t, data, "hidden-", value)
	}
}

func TestVaultLockCannotRaceAWrite(t *testing.T) {
	t.Parallel()
	h := newHome(t, "vault: {permissions: [vault:read, vault:write]}")
	v := vaultHost{h.connect("mcp", "vault")}
	id := text(v.do("create_vault", `{"name":"mine"}`), "id")
	var writes []*pending
	for i := range 40 {
		writes = append(writes, v.begin("tools/call", callParams("save_secret", fmt.Sprintf(`{"vault_id":%q,"name":"k%d","value":"some-value"}`, id, i))))
	}
	v.do("session_lock", `{}`)
	atLock, saved := len(h.rows("secret", "list")), 0
	for _, w := range writes {
		if result := w.result(); !mcp.Failed(result) {
			saved++
		} else {
			contains(t, result, "locked")
		}
	}
	equal(t, "the writes that succeeded", saved, atLock)
	contains(t, v.do("session_status", `{}`), `"locked":true`)
	vaultHost{h.connect("mcp", "vault")}.do("list_vaults", `{}`)
}

func TestVaultLockOverHTTP(t *testing.T) {
	t.Parallel()
	h := newHome(t, "vault: {}")
	ann, bob := h.token("ann"), h.token("bob")
	url, _ := h.serve()
	for _, modern := range []bool{false, true} {
		v := vaultHost{(&host{modern: modern}).http(t, url+"/vault", ann)}
		v.do("session_lock", `{}`)
		equal(t, "a call after the lock", v.outcome("list_vaults", `{}`), "locked")
		contains(t, vaultHost{(&host{modern: modern}).http(t, url+"/vault", bob)}.do("session_status", `{}`), `"identity":"bob"`, `"locked":false`)
	}
}

func TestVaultDemo(t *testing.T) {
	t.Parallel()
	h := newHome(t, "policy: {rules: [{name: reveal, effect: allow, tools: [vault/reveal_secret, vault/share_secret]}]}")
	h.newSecret("real/key")
	h.run("secret", "share", "real", "local")
	h.env = append(h.env, "CHATBOARD_MCP_MODE=demo", "CHATBOARD_MCP_PERMISSIONS="+allVaultPermissions, "TMPDIR="+h.work)
	v := vaultHost{h.connect("mcp", "vault")}
	vaults := idsByName(v.do("list_vaults", `{}`), "vaults")
	equal(t, "the vaults", fmt.Sprint(slices.Sorted(maps.Keys(vaults))), "[billing staging]")
	due := idsByName(v.do("list_secrets", `{"vault_id":%q,"needs_rotation":true}`, vaults["staging"]), "secrets")
	equal(t, "the keys that are due", len(due), 2)
	contains(t, v.do("reveal_secret", `{"vault_id":%q,"key_id":%q}`, vaults["staging"], due["DEPLOY_TOKEN"]), `"value":"demo_`)
	equal(t, "a real value", v.outcome("save_secret", `{"vault_id":%q,"name":"n","value":"real"}`, vaults["staging"]), "invalid")
	v.do("save_secret", `{"vault_id":%q,"name":"n","value":"demo_n"}`, vaults["staging"])
	v.do("share_secret", `{"vault_id":%q,"recipient":"maya@example.com"}`, vaults["staging"])
	contains(t, v.do("read_chat", `{"chat_id":%q}`, idsByName(v.do("list_chats", `{}`), "chats")["release"]), "Thursday")

	v.process.stop()
	left, _ := filepath.Glob(filepath.Join(h.work, "sluice-vault-*"))
	equal(t, "the folders left", len(left), 0)
	again := vaultHost{h.connect("mcp", "vault")}
	equal(t, "the audit after a restart", string(again.do("audit_log", `{}`)), `{"entries":[]}`)
	lacks(t, again.do("list_vaults", `{}`), vaults["staging"])
	equal(t, "the real secrets", len(h.rows("secret", "list")), 1)
}

func TestSecretsReachServersAndStayOut(t *testing.T) {
	t.Parallel()
	const settings = `
policy: {default: allow}
servers:
  mock: {command: mock, args: [-record, got], env: {KEY: "${secret:work/key}"}}
  remote: {url: %q, headers: {Authorization: "Bearer ${secret:work/key}"}}
`
	h := newHome(t, "")
	url := h.mockHTTP("-record", "remote")
	value, mask := h.newSecret("work/key"), redact.Mask("secret")
	h.configure(fmt.Sprintf(settings, url))
	c := h.connect("mcp", "mock")
	equal(t, "the server's variable", c.ok("env", `{"text":"KEY"}`), mask)
	c.ok("stderr", `{"text":"key is $KEY"}`)
	sluicetest.Eventually(t, "the server's log", func() bool { return strings.Contains(h.run("logs", "mock"), "key is "+mask) })

	// A reference is filled in only where it is bound, and the ledger keeps the reference.
	h.run("secret", "bind", "work/key", "mock/progress", "text")
	const args = `{"steps":1,"text":"${secret:work/key}","other":"${secret:work/key}"}`
	sluicetest.Eventually(t, "the binding", func() bool { return strings.Contains(c.ok("progress", args), mask) })
	contains(t, h.read("got"), `"text":"`+value+`","other":"${secret:work/key}"`)
	lacks(t, c.ok("echo", args), mask)
	c.result("tools/call", `{"name":"progress","arguments":`+args+`,"_meta":{"progressToken":1}}`)
	c.hear("notifications/progress", mask)
	lacks(t, h.run("ledger", "list", "--json"), value)

	writeBack := `{"content":"KEY=` + mask + `"}`
	contains(t, mcp.ResultText(c.call("write", writeBack)), "would destroy the real value", `exempt_arguments: ["mock/write"]`)
	c.ok("echo", writeBack) // a read may search for one

	// A rotation reaches the running servers.
	remote := h.connect("mcp", "remote")
	remote.ok("echo", `{}`)
	contains(t, h.read("remote"), "Bearer "+value)
	h.configure(fmt.Sprintf(settings, url) + "redaction: {exempt_arguments: [mock/write], exempt_results: [mock/env]}")
	rotated := h.newSecret("work/key")
	sluicetest.Eventually(t, "the new variable", func() bool { return c.ok("env", `{"text":"KEY"}`) == rotated })
	sluicetest.Eventually(t, "the new header", func() bool { remote.ok("echo", `{}`); return strings.Contains(h.read("remote"), "Bearer "+rotated) })
	c.ok("write", writeBack)
}

func TestMasksProtectAFileOnARealServer(t *testing.T) {
	t.Parallel()
	server := filepath.Join(sluicetest.Peers(t), "node_modules", ".bin", "mcp-server-filesystem")
	h := newHome(t, "policy: {default: allow}")
	original := "PORT=8080\nDB_PASSWORD=" + rand.Text() + "\nSESSION=" + h.newSecret("work/session") + "\n"
	path := rawjson.Quote(h.write("app/.env", original))
	c := h.connect("wrap", "--", server, filepath.Join(h.work, "app"))
	read := c.call("read_text_file", fmt.Sprintf(`{"path":%s}`, path))
	seen := "PORT=8080\nDB_PASSWORD=" + redact.Mask("password") + "\nSESSION=" + redact.Mask("secret") + "\n"
	equal(t, "the file as read", mcp.ResultText(read), seen)
	equal(t, "its structured content", text(read, "structuredContent", "content"), seen)

	edited := rawjson.Quote(strings.Replace(seen, "8080", "9090", 1))
	equal(t, "writing it back", decision(c.call("write_file", fmt.Sprintf(`{"path":%s,"content":%s}`, path, edited)), "status"), "denied")
	c.ok("edit_file", fmt.Sprintf(`{"path":%s,"edits":[{"oldText":"PORT=8080","newText":"PORT=9090"}]}`, path))
	equal(t, "the file", h.read("app/.env"), strings.Replace(original, "8080", "9090", 1))
}

func TestSharedKeysAreRecovered(t *testing.T) {
	t.Parallel()
	h := newHome(t, fmt.Sprintf("store: %q", sluicetest.Database(t)))
	h.env = append(h.env, "SLUICE_PASSPHRASE=the forgotten one")
	value, key := h.newSecret("work/key"), h.run("keys", "recovery-key")
	h.env = append(h.env, "SLUICE_PASSPHRASE=a new one")
	contains(t, h.fail("secret", "list"), "passphrase is wrong")
	equal(t, "the status of recover", h.try(key, "keys", "recover").status, 0)
	equal(t, "the secret", h.run("secret", "show", "work/key"), value+"\n")
}
