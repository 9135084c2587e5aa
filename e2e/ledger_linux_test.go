package e2e

import (
	"testing"

	"golang.org/x/sys/unix"

	"sluice/internal/sluicetest"
)

// A limit on file size makes real writes fail, as on a full disk.
func TestNoCallRunsWhileTheLedgerCannotGrow(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.configure("servers: {mock: {url: " + h.mockHTTP("-record", "seen") + "}}")
	c := h.connect("mcp", "mock")
	c.ok("echo", `{}`)
	limit := func(size uint64) {
		must(t, unix.Prlimit(c.process.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	limit(1000)
	for range 3 {
		contains(t, c.call("echo", `{"while":"full"}`), `"isError":true`, "the ledger cannot be written")
	}
	limit(unix.RLIM_INFINITY)
	c.ok("echo", `{"after":1}`)
	lacks(t, h.read("seen"), "full")
	sluicetest.Eventually(t, "both outcomes", func() bool { return len(h.rows("ledger", "list", "--outcome", "ok")) == 2 })
	h.auditCalls("seen")
}
