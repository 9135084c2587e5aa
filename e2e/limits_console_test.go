package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
)

func TestLimitsOfTheConsolesLists(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers:\n  m: {command: mock}\n  changing: {command: mock, args: [-tools, tools]}\napprovals: {wait: 0s, per_caller: 101}")
	var names []string
	for i := range 21 {
		names = append(names, fmt.Sprint("t", i))
	}
	h.write("tools", toolFile("Old.", names...))
	h.run("tools")
	url, _ := h.serve()
	u, c := h.consoleUser(url), h.connect("mcp", "m")

	limit.Holds(t, "Waiting calls that the console lists", func() {
		for i := range 100 {
			c.call("write", fmt.Sprintf(`{"n":%d}`, i))
		}
		lacks(t, u.page("/"), " more<")
		c.call("write", "{}")
		contains(t, u.page("/"), "and 1 more<")
		equal(t, "the calls listed", strings.Count(u.page("/"), `<a href="/?id=`), 100)
	})
	limit.Holds(t, "Changed definitions that the console lists", func() {
		for changed := 20; changed <= 21; changed++ {
			h.write("tools", strings.Replace(toolFile("Old.", names...), "Old.", "New.", changed))
			h.run("tools", "changing")
			sluicetest.Eventually(t, "20 changes, and a note of any more", func() bool {
				page := u.page("/tools?source=changing")
				return strings.Count(page, "Pin this definition") == 20 && strings.Contains(page, "1 more wait") == (changed == 21)
			})
		}
	})
	limit.Holds(t, "Lines of a log that the console shows", func() {
		must(t, os.MkdirAll(filepath.Join(h.dir, "logs"), 0o700))
		for lines := 200; lines <= 201; lines++ {
			must(t, os.WriteFile(filepath.Join(h.dir, "logs", "m.log"), []byte("oldest\n"+strings.Repeat("newer\n", lines-1)), 0o600))
			equal(t, "the oldest line shows", strings.Contains(u.page("/servers/detail?source=m"), "oldest"), lines == 200)
		}
	})
}
