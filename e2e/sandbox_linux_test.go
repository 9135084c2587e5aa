package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/sluicetest"
)

func TestSandboxHidesTheHomeFromAWrappedServer(t *testing.T) {
	t.Parallel()
	server := filepath.Join(sluicetest.Peers(t), "node_modules/.bin/mcp-server-filesystem")
	h := newHome(t, "policy: {default: allow}")
	c := h.connect("wrap", "--", server, filepath.Dir(h.dir))
	read := func(path string) string { return fmt.Sprintf(`{"path":%q}`, path) }
	equal(t, "the user's file", c.ok("read_text_file", read(h.write("../note", "mine"))), "mine")
	for _, name := range []string{"keys.json", "sluice.yaml", "sluice.db"} {
		contains(t, c.call("read_text_file", read(filepath.Join(h.dir, name))), "ENOENT")
	}
	contains(t, c.call("write_file", fmt.Sprintf(`{"path":%q,"content":"{}"}`, filepath.Join(h.dir, "sluice.yaml"))), "EROFS")
}

func TestSandboxRecordsRefusedHosts(t *testing.T) {
	t.Parallel()
	sluicetest.Program(t, "curl")
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	listed, other := httptest.NewServer(hello), httptest.NewServer(hello)
	defer listed.Close()
	defer other.Close()
	h := newHome(t, fmt.Sprintf(`
servers:
  mock:
    command: sh
    args: [-c, "curl -s %s >listed; curl -s %s >other; exec mock"]
    sandbox: {network: ["%s"]}
`, listed.URL, other.URL, listed.Listener.Addr()))
	h.run("tools")
	equal(t, "the listed host's answer", h.read("listed"), "hello")
	contains(t, h.read("other"), "refused by this server's sandbox.network")
	ledger := h.run("ledger", "list", "--json")
	contains(t, ledger, other.Listener.Addr().String())
	lacks(t, ledger, listed.Listener.Addr().String())
}

func TestSandboxEndsTheTreeAfterKill9(t *testing.T) {
	t.Parallel()
	h := newHome(t, `
servers:
  mock: {command: sh, args: [-c, "(setsid sleep 100 & echo $! >orphan); mock"], shared: true}
`)
	cmd := h.command("mcp")
	stdin, err := cmd.StdinPipe()
	must(t, err)
	p := start(t, cmd)
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`)
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)
	sluicetest.Eventually(t, "the server", func() bool { return h.read("orphan") != "" })
	alive := func() bool {
		_, err := os.Stat("/proc/" + strings.TrimSpace(h.read("orphan")))
		return err == nil
	}
	equal(t, "the orphan's being alive", alive(), true)
	p.kill()
	sluicetest.Eventually(t, "the orphan's end", func() bool { return !alive() })
}
