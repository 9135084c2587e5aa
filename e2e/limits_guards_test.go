package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

// objection runs sluice, and returns what it said if it failed.
func (h *home) objection(stdin string, args ...string) error {
	if o := h.try(stdin, args...); o.status != 0 {
		return errors.New(o.stderr)
	}
	return nil
}

func paddedTo(n int, text string) string { return text + strings.Repeat("\n", n-len(text)) }

func TestLimitsOfVaultCommands(t *testing.T) {
	t.Parallel()
	h, x := newHome(t, ""), func(n int) string { return strings.Repeat("x", n) }
	limit.Refuses(t, "A secret's value", 256<<10, "256 KiB", func(n int) error { return h.objection(x(n)+"\r\n", "secret", "set", "work/long") })
	limit.Refuses(t, "The name of a vault, a secret or a chat", 200, "200 bytes", func(n int) error { return h.objection("value", "secret", "set", x(n)+"/"+x(n)) })
	limit.Refuses(t, "A .env file", 16<<20, "16 MiB", func(n int) error { return h.objection(paddedTo(n, "A_TOKEN=one"), "secret", "import", "env", "-") })
	limit.Refuses(t, "Members of a chat", 100, "1 to 99 members besides you", func(n int) error {
		args := []string{"chat", "create", "--name", "all"}
		for i := range n - 1 {
			args = append(args, fmt.Sprint("agent", i))
		}
		return h.objection("", args...)
	})
	limit.Refuses(t, "A chat message", 64<<10, "64 KiB", func(n int) error { return h.objection(x(n), "chat", "send", "all") })
}

func TestLimitsOfVaultTools(t *testing.T) {
	t.Parallel()
	h := newHome(t, "vault: {permissions: ["+allVaultPermissions+"]}\npolicy: {rules: [{name: share, effect: allow, tools: [vault/share_secret]}]}")
	h.run("chat", "create", "maya")
	v := vaultHost{h.connect("mcp", "vault")}
	vault := fmt.Sprintf(`"vault_id":%q`, text(v.do("create_vault", `{"name":"own"}`), "id"))
	chat := fmt.Sprintf(`"chat_id":%q`, text(v.do("create_chat", `{"members":["owner"]}`), "id"))
	try := func(tool, args string, n int) error {
		args = strings.NewReplacer("#", fmt.Sprint(n), "LONG", strings.Repeat("x", n)).Replace(args)
		if result := v.call(tool, "{"+args+"}"); rawjson.IsTrue(rawjson.Get(result, "isError")) {
			return errors.New(string(result))
		}
		return nil
	}
	for _, c := range []struct {
		name       string
		at         int
		says       string
		tool, args string
	}{
		{"A secret's notes", 256 << 10, "256 KiB", "save_secret", vault + `,"name":"n#","value":"v","notes":"LONG"`},
		{"Days until a rotation that an agent sets", 36_500, "maximum of 36500", "save_secret", vault + `,"name":"r#","value":"v","rotation_days":#`},
		{"Hours until the end of a share that an agent sets", 876_000, "maximum of 876000", "share_secret", vault + `,"recipient":"maya","expires_in_hours":#`},
		{"Keys on a page of list_secrets", 1000, "maximum of 1000", "list_secrets", vault + `,"limit":#`},
		{"Messages on a page of read_chat", 100, "maximum of 100", "read_chat", chat + `,"limit":#`},
	} {
		limit.Refuses(t, c.name, c.at, c.says, func(n int) error { return try(c.tool, c.args, n) })
	}
	limit.Holds(t, "Calls that audit_log gives", func() {
		fresh := vaultHost{h.connect("mcp", "vault", "--as", "fresh")}
		for earlier := range 102 {
			equal(t, "the entries", len(slices.Collect(rawjson.Elements(rawjson.Get(fresh.do("audit_log", `{}`), "entries")))), min(earlier, 100))
		}
	})
}

func TestLimitsOfKeyFiles(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.run("publisher", "keygen", "a")
	h.run("publisher", "keygen", "b")
	limit.Refuses(t, "A publisher's name", 100, "100 bytes", func(n int) error { return h.objection("", "trust", "add", strings.Repeat("x", n), "a.pub", "--yes") })
	limit.Refuses(t, "A publisher's or an approver's key file", 64<<10, "64 KiB", func(n int) error {
		return h.objection("", "trust", "add", "acme", h.write("padded", paddedTo(n, h.read("b.pub"))), "--yes")
	})
}
