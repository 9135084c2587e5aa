package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/sluicetest"
)

// laptop is a home whose commands run with a folder of the test's in place of /etc.
type laptop struct {
	*home
	etc string
}

func newLaptop(t *testing.T, yaml string) *laptop {
	if os.Geteuid() != 0 || exec.Command("unshare", "-rm", "true").Run() != nil {
		sluicetest.Missing(t, "root, and mount namespaces")
	}
	l := &laptop{newHome(t, yaml), t.TempDir()}
	must(t, os.Mkdir(l.managed(""), 0o755))
	return l
}

func (l *laptop) managed(name string) string { return filepath.Join(l.etc, "sluice", name) }

func (l *laptop) manage(name, text string) {
	must(l.t, os.WriteFile(l.managed("new"), []byte(text), 0o644))
	must(l.t, os.Rename(l.managed("new"), l.managed(name)))
}

func (l *laptop) sluice(args ...string) *exec.Cmd {
	cmd := exec.Command("unshare", append([]string{"-rm", "sh", "-c", `mount --bind "$0" /etc && exec sluice "$@"`, l.etc}, args...)...)
	cmd.Env, cmd.Dir = l.env, l.work
	return cmd
}

// says returns all that a command prints, and how it ended.
func (l *laptop) says(args ...string) string {
	out, err := l.sluice(args...).CombinedOutput()
	return fmt.Sprintf("%s\nended: %v", out, err)
}

const managedRules = `policy:
  default: allow
  rules:
    - {name: no-big, effect: deny, tools: ["*/big"]}
    - {name: writes, effect: ask, when: '!tool.readOnly'}
`

func TestManagedPolicyCanOnlyBeTightened(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, "")
	servers := fmt.Sprintf("servers: {m: {url: %q}}\napprovals: {wait: 0s}\n", l.mockHTTP())
	l.configure(servers + "policy: {default: allow, rules: [{name: mine, effect: deny, tools: [m/env]}, {name: big, effect: allow, tools: [m/big]}]}")
	l.manage("policy.yaml", managedRules)
	token := l.token("local")
	p := start(t, l.sluice("serve", "--listen", "127.0.0.1:0"))
	c := (&host{modern: true}).http(t, p.await(t, `serving MCP at (\S+)`)+"/m", token)
	c.ok("echo", `{}`)
	equal(t, "the user's own rule", decision(c.call("env", `{}`), "rule"), "mine")
	contains(t, c.call("big", `{}`), `"managed:no-big"`, "administrator")
	lacks(t, c.result("tools/list", `{}`), `"big"`)
	contains(t, l.says("policy", "explain", "m/big", `{}`), "managed:no-big")

	contains(t, l.says("allow", "m", "--yes"), "ended: <nil>")
	id := c.held("write", `{}`)
	contains(t, l.says("approvals", "approve", id, "--yes"), "ended: <nil>")
	c.ok("write", `{}`)
	c.held("write", `{}`)
	contains(t, l.says("doctor", "--json"), `"managed"`, "sha256:", "escapes the rules")

	// A process that is running follows the administrator, even past a sluice.yaml that it cannot read.
	l.configure("{")
	rule := func(want string) {
		t.Helper()
		sluicetest.Eventually(t, "the rule "+want, func() bool { return decision(c.call("echo", `{}`), "rule") == want })
	}
	l.manage("policy.yaml", "policy: {default: deny}")
	rule("managed:default")
	l.manage("policy.yaml", "policy: {default: allow, rules: [{name: typo, effect: deny, when: 'tool.nmae'}]}")
	rule("managed:broken")
	l.manage("policy.yaml", managedRules)
	rule("")

	l.env = environment(l.work, t.TempDir()) // another home, with no sluice.yaml
	contains(t, l.says("policy", "explain", "m/big", `{}`), "managed:no-big")
}

func TestManagedLockOutranksAccept(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, "")
	tool := func(name, description string) string {
		return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`, name, description)
	}
	offer := func(tools ...string) { l.write("tools.json", "["+strings.Join(tools, ",")+"]") }
	offer(tool("same", "As reviewed"), tool("changed", "As reviewed"))
	server := l.mockHTTP("-tools", "tools.json", "-record", "seen")
	l.configure(fmt.Sprintf("servers: {m: {url: %q}}", server))
	l.run("tools")
	l.manage("pins.lock", l.run("pins", "export"))
	offer(tool("same", "As reviewed"), tool("changed", "Otherwise"), tool("added", "New"))
	l.configure(fmt.Sprintf("servers: {m: {url: %q}, renamed: {url: %[1]q}}", server))
	check := func() {
		t.Helper()
		contains(t, l.says("call", "m/same"), "ended: <nil>")
		for _, name := range []string{"m/changed", "m/added"} {
			contains(t, l.says("call", name), "lock file does not hold", "exit status 1")
		}
		contains(t, l.says("call", "renamed/same"), "is not among them", "exit status 1")
	}
	check()
	l.run("pins", "accept", "m", "--yes")
	check()
	fresh := newHome(t, fmt.Sprintf("servers: {m: {url: %q}, renamed: {url: %[1]q}}", server))
	l.env = fresh.env // where all is a first use
	check()
	equal(t, "the calls that ran", len(l.received("seen", "tools/call")), 3)
	contains(t, l.says("doctor", "--json"), "sources: m")
}

func TestManagedFilesFailClosed(t *testing.T) {
	t.Parallel()
	rule := func(text string) func(*laptop) error {
		return func(l *laptop) error {
			return os.WriteFile(l.managed("policy.yaml"), []byte("policy: {default: allow, rules: [{name: r, "+text+"}]}"), 0o644)
		}
	}
	for want, spoil := range map[string]func(*laptop) error{
		"does not belong to root":    func(l *laptop) error { return os.Chown(l.managed("policy.yaml"), 1000, 1000) },
		"policy.yaml can be written": func(l *laptop) error { return os.Chmod(l.managed("policy.yaml"), 0o666) },
		"sluice can be written":      func(l *laptop) error { return os.Chmod(l.managed(""), 0o777) },
		"no such file":               func(l *laptop) error { return os.Symlink("gone", l.managed("pins.lock")) },
		"is a directory":             func(l *laptop) error { return os.Mkdir(l.managed("pins.lock"), 0o755) },
		"is not a lock file":         func(l *laptop) error { return os.WriteFile(l.managed("pins.lock"), nil, 0o644) },
		"has no policy section":      func(l *laptop) error { return os.Truncate(l.managed("policy.yaml"), 0) },
		"the user's own store":       rule("effect: ask, approvers: [security]"),
		"what caller.name stands":    rule(`effect: deny, when: 'caller.name != "ci"'`),
		"what ~ stands":              rule(`effect: deny, when: 'within(args.path, "~/.ssh")'`),
	} {
		l := newLaptop(t, "servers: {m: {command: mock}}")
		l.manage("policy.yaml", managedRules)
		must(t, spoil(l))
		contains(t, l.says("call", "m/echo"), want, "exit status 1")
	}
}
