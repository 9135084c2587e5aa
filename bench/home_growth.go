package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/chat"
	"sluice/internal/config"
	sluicehome "sluice/internal/home"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/sluicetest"
)

func init() {
	register("ledger-growth", func(e *env) error { return e.growth(10_000, growLedger) })
	register("migrate-growth", func(e *env) error { return e.growth(10_000, e.growMigration) })
	register("servers-growth", func(e *env) error { return e.growth(5, e.growServers) })
	register("console-growth", func(e *env) error { return e.growth(100, e.growConsole) })
}

// seed works on the home's state directly, where commands would take long.
func (c *costs) seed(fill func(*sluicehome.State) error) {
	c.do(func() error {
		state, err := sluicehome.At(c.dir).Open(&config.Config{})
		if err != nil {
			return err
		}
		return errors.Join(fill(state), state.Close())
	})
}

// log gives a source a log of some lines.
func (c *costs) log(source string, lines int) {
	c.do(func() error { return os.MkdirAll(filepath.Join(c.dir, "logs"), 0o700) })
	c.save(filepath.Join("sluice", "logs", source+".log"), numbered(lines, "2027-01-01 00:00:00 line # RANDOM\n"))
}

// growLedger reads, proves, copies and erases n entries.
func growLedger(c *costs, n int) {
	c.seed(func(s *sluicehome.State) error { return fillLedger(s.Ledger, int64(n)) })
	c.time("ledger list", "s/tool")
	c.time("ledger list --outcome unknown", "SEQ")
	c.time("ledger list --limit 0", "caller7")
	c.time("ledger list --limit 0 --json", "caller7")
	c.time("ledger show 5000", `"seq": 5000`)
	c.time("ledger checkpoint -o checkpoint", "")
	c.time("ledger proof 5000 -o proof", "")
	c.time("ledger verify proof", "ok: entry 5000")
	c.time("ledger verify --since checkpoint", "only grown")
	c.time("ledger export --arguments", "lorem")
	c.time("ledger export --format csv", "caller7")
	c.time("ledger export --format tiles -o tiles", "")
	c.time("store backup copy.db", "verified")
	c.time("doctor", "verified")
	c.time("ledger rotate --yes", "+")
	c.time("ledger key", "+")
	c.time("ledger erase --older-than 0s --yes", "Erased")
}

// growMigration moves n entries to a PostgreSQL on this machine.
func (e *env) growMigration(c *costs, n int) {
	c.seed(func(s *sluicehome.State) error { return fillLedger(s.Ledger, int64(n)) })
	c.do(func() error {
		db, err := sluicetest.StartPostgres()
		if err != nil {
			return err
		}
		e.onClose(func() { _ = db.Close() })
		url, err := db.NewURL()
		c.sluice = filepath.Join(c.work, "with-passphrase")
		return errors.Join(err, c.configure("store: "+url), os.WriteFile(c.sluice, fmt.Appendf(nil, "#!/bin/sh\nSLUICE_PASSPHRASE=bench exec %q \"$@\"", e.sluice), 0o700))
	})
	c.time("store migrate --yes", "Moved")
	c.time("ledger verify", "ok:")
}

// growServers starts n servers of 40 tools, from a file on one line that also holds 200n that are off.
func (e *env) growServers(c *costs, n int) {
	server := serverYAML([]string{e.self, "server", "-tools", "40"})
	c.do(func() error {
		return c.configure("servers: {" + numbered(n, "s#: "+server+", ") + numbered(200*n, "off#: {command: x, args: ['#!'], disabled: true}, ") + "}")
	})
	c.time("tools", "s0/tool_39")
	c.time("tools --json", "tool_39")
	c.time("doctor", "tools: 40")
	c.time("mcp", "")
	c.time(fmt.Sprintf(`call s0/fetch {"text":"prose","bytes":%d}`, n*200_000), payloadEnd)
	c.time(fmt.Sprintf(`call s0/fetch {"text":"image","bytes":%d}`, n*200_000), payloadEnd)
	c.log("s0", 400*n)
	c.time("logs s0 --limit 0", "line 0")
}

// growConsole shows n tools, standing approvals, changes and waiting calls, 10n keys and messages, and an edit of 20n lines.
func (e *env) growConsole(c *costs, n int) {
	settings := func(changing int) string {
		server := func(tools int) string { return serverYAML([]string{e.self, "server", "-tools", fmt.Sprint(tools)}) }
		return fmt.Sprintf("servers: {s: %s, changing: %s}\napprovals: {wait: 0s, per_caller: 2000}", server(n), server(changing))
	}
	c.do(func() error {
		return errors.Join(c.configure(settings(3)), c.quietly("tools"), c.quietly("allow s/tool_*"), c.configure(settings(n)), c.quietly("tools"))
	})
	c.save("env", numbered(10*n, "KEY_#=RANDOM\n"))
	c.seed(func(s *sluicehome.State) error {
		chats := chat.Open(s.Store, s.Ledger, secret.Open(s.Store, s.Ledger, s.Keys))
		err := errors.Join(fillLedger(s.Ledger, int64(100*n)), c.quietly("secret import work env"))
		for i := 0; i < n/10 && err == nil; i++ {
			var id string
			id, err = c.run("", "chat", "create", fmt.Sprint("agent", i))
			for j := 0; j < 100 && err == nil; j++ {
				_, err = chats.Send(secret.Owner, id, fmt.Sprint("message ", j))
			}
		}
		return err
	})
	var edit string
	c.do(func() error {
		host, err := e.stdio(c.command("mcp", "s"), false)
		for i := 0; i < n && err == nil; i++ {
			_, err = host.call("write", fmt.Sprintf(`{"text":"%d"}`, i))
		}
		if err != nil {
			return err
		}
		patch := "@@\n" + numbered(20*n, "+let x# = \"RANDOM\" <é>\n")
		held, err := host.call("write", string(rawjson.Set(nil, rawjson.Quote(patch), "text")))
		edit = rawjson.Text(rawjson.Get(held, "_meta", "sluice/decision", "operation_id"))
		return err
	})
	c.log("s", 20*n)
	c.do(func() error {
		endpoint, server, err := c.serve()
		if err != nil {
			return err
		}
		get, err := openConsole(c.home, endpoint)
		for page := ""; err == nil && !strings.Contains(page, "Median latency"); time.Sleep(50 * time.Millisecond) {
			page, err = get("/activity", "")
		}
		for _, page := range [][2]string{
			{"/", "Approve once"}, {"/?id=" + edit, "let x0"}, {"/badge", "Inbox"}, {"/activity", "Median latency"}, {"/activity/5000", "verified"},
			{"/tools?source=s", "tool_1"}, {"/tools?source=changing", "Pin this"}, {"/servers", "Health"}, {"/servers/detail?source=s", " line "},
			{"/vault", "KEY_0"}, {"/chats", "message 99"}, {"/approvers", "s/tool_3"},
		} {
			if err == nil {
				c.timeIn(server, page[0], func() error { _, err := get(page[0], page[1]); return err })
			}
		}
		return errors.Join(err, c.err)
	})
}

// quietly runs a command line that is not timed.
func (h *home) quietly(line string) error {
	_, err := h.run("", strings.Fields(line)...)
	return err
}
