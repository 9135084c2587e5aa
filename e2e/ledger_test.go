package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// traffic keeps calls in flight, each with a number of its own.
type traffic struct {
	last, served, refused atomic.Int64
	refusal               atomic.Pointer[rawjson.Value]
	workers               sync.WaitGroup
}

// drive calls through c until p ends.
func (tr *traffic) drive(c *host, p *process, tool string, inFlight int) {
	for range inFlight {
		tr.workers.Go(func() {
			for {
				call := c.begin("tools/call", callParams(tool, fmt.Sprintf(`{"n":%d}`, tr.last.Add(1))))
				select {
				case m := <-call.reply:
					if result := rawjson.Get(m, "result"); result != nil && !mcp.Failed(result) {
						tr.served.Add(1)
					} else {
						tr.refusal.Store(&m)
						tr.refused.Add(1)
						time.Sleep(10 * time.Millisecond)
					}
				case <-p.exited:
					return
				}
			}
		})
	}
}

// auditCalls checks that the ledger verifies, and holds as allowed each call that the mock recorded in file.
func (h *home) auditCalls(file string) (seen, unknown int) {
	h.t.Helper()
	calls := h.received(file, "tools/call")
	h.run("ledger", "verify")
	allowed := map[string]int{}
	for _, row := range h.rows("ledger", "list", "--decision", "allowed") {
		allowed[string(rawjson.Get(row, "arguments"))]++
		if text(row, "outcome") == "unknown" {
			unknown++
		}
	}
	for _, call := range calls {
		args := string(rawjson.Get(call, "message", "params", "arguments"))
		if allowed[args]--; allowed[args] < 0 && rawjson.Check(call) == nil { // the last line may be half written
			h.t.Fatalf("the server saw %s, which is not in the ledger", args)
		}
	}
	return len(calls), unknown
}

// TestKillUnderLoad runs 1,000 kills with SLUICE_TEST_KILLS=1000.
func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("SLUICE_TEST_KILLS"), "4"))
	must(t, err)
	random := rand.New(rand.NewPCG(5, 0))
	var seen, unknown int
	const perHome = 10
	for done := 0; done < kills && !t.Failed(); done += perHome {
		t.Run(fmt.Sprint("from ", done), func(t *testing.T) {
			h := newHome(t, "")
			h.configure(fmt.Sprintf("servers: {mock: {url: %q}}", h.mockHTTP("-record", "seen")))
			var tr traffic
			var s, u int
			for left := min(perHome, kills-done); left > 0; left -= 2 {
				// Two share the store, so that one dies holding a lock that the other wants.
				pair := []*host{h.connect("mcp", "mock"), h.connect("mcp", "mock")}
				for _, c := range pair {
					c.ok("echo", `{}`)
				}
				for _, c := range pair {
					tr.drive(c, c.process, "echo", 8)
				}
				before := tr.served.Load()
				sluicetest.Eventually(t, "load", func() bool { return tr.served.Load() > before+16 })
				for _, c := range pair {
					time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
					c.process.kill()
				}
				tr.workers.Wait()
				s, u = h.auditCalls("seen")
			}
			if equal(t, "the number refused", tr.refused.Load(), 0); u == 0 {
				t.Fatal("no kill came during a call")
			}
			seen, unknown = seen+s, unknown+u
		})
	}
	t.Logf("%d kills; the server saw %d calls, and %d calls read unknown", kills, seen, unknown)
}
