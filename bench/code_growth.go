package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sluice/internal/rawjson"
)

func init() {
	register("code-growth", func(e *env) error { return cmp.Or(e.growth(1, codeCosts), e.growth(30, commandCosts)) })
}

// caller starts a stdio front, and returns a function that times a call to it.
func (c *costs) caller(front *exec.Cmd) func(what, tool, args, want string) {
	var host *client
	c.do(func() (err error) { host, err = c.env.stdio(front, false); return err })
	return func(what, tool, args, want string) {
		c.do(func() error { return answersWith(host, tool, args, want) }) // its server may still be starting
		c.timeIn(front, what, func() error { return host.expect(tool, args, want) })
	}
}

func codeCosts(c *costs, n int) {
	c.do(func() error { return c.configure("code:\n" + c.env.serverOf(300*n)) })
	call := c.caller(c.command("mcp", "code"))
	run := func(what, tool, source string, size int) {
		call(what, tool, `{"limits":{"outputBytes":1048576},"source":`+string(rawjson.Quote(fmt.Sprintf(source, size)))+`}`, "completed")
	}
	functions := rawjson.Quote(numbered(150*n, "const f# = x => [x, 'é'].join(#)\n"))
	rows := strings.Repeat(`{"id":9007199254740993,"name":"naïve \"row\""},`, 2000*n)
	call("find_tools among 300", "find_tools", `{"query":"the job of tool 77 on a text"}`, "s/tool_77")
	call("js_check of 5 KB", "js_check", `{"profile":"lint","source":`+string(functions)+`}`, "completed")
	call("js_call with 2,000 rows", "js_call", `{"source":"const n = a => a.length","namespace":"globalThis","symbol":"n","arguments":[[`+rows+`0]]}`, "completed")
	run("js_eval that returns 1,000 rows", "js_eval", "Array.from({length: %d}, (_, id) => ({id, tags: ['é']}))", 1000*n)
	run("js_eval that prints 1,000 lines", "js_eval", "for (let i = 0; i < %d; i++) console.log('line', i)", 1000*n)
	run("run_script of 100 calls", "run_script", "(await Promise.all(Array.from({length: %d}, (_, i) => tools.s.echo({text: `${i}`})))).length", 100*n)
	run("run_script that reads 512 KiB", "run_script", "(await tools.s.fetch({text: 'escapes', bytes: %d})).length", n<<19)
}

func commandCosts(c *costs, n int) {
	const echo = `op#: {description: d, effect: read, input: {properties: {a: {type: string}}}, argv: [echo, "{a}"]}, `
	for i := range n {
		c.do(func() error { return os.MkdirAll(filepath.Join(c.work, "src", fmt.Sprint(i)), 0o700) })
	}
	c.do(func() error {
		return c.configure(fmt.Sprintf(`servers:
  plain: {operations: {%s count: {description: d, effect: read, argv: [seq, "%d"]}}}
  narrow: {sandbox: {write: [%s]}, operations: {%s}}`, numbered(n, echo), 130*n, numbered(n, "~/src/#, "), numbered(1, echo)))
	})
	call := c.caller(c.command("mcp"))
	call("a command that prints 18 KB", "plain__count", "{}", fmt.Sprint(130*n))
	call("a command with 30 listed folders", "narrow__op0", `{"a":"here"}`, "here")
	c.time("tools plain", "plain/op29")
	for range n {
		c.do(func() error { return c.env.start(c.program("sleep", "60")) })
	}
	call("a command beside 30 other processes", "plain__op0", `{"a":"here"}`, "here")
}
