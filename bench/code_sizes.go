package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sluice/internal/rawjson"
)

func init() {
	register("code-sizes", func(e *env) error {
		if err := e.atBothSizes(codeScene); err != nil {
			return err
		}
		return e.atBothSizes(commandScene)
	})
}

func codeScene(s *scene) {
	h, err := s.newHome(fmt.Sprintf("code:\nservers: {s: {command: %q, args: [server, -tools, '%d']}}", s.self, 300*s.scale))
	if !s.ok(err) {
		return
	}
	gateway := h.command("mcp", "code")
	c, err := s.stdio(gateway, false)
	if !s.ok(err) || !s.ok(answersWith(c, "find_tools", `{"query":"echo"}`, "s/echo")) {
		return
	}
	call := func(name, tool, want, args string) { s.time(name, func() error { return c.expect(tool, args, want) }) }
	run := func(name, tool, source string, args ...any) {
		call(name, tool, "completed", `{"limits":{"outputBytes":1048576},"source":`+string(rawjson.Quote(fmt.Sprintf(source, args...)))+`}`)
	}
	var functions strings.Builder
	for i := range 150 * s.scale {
		fmt.Fprintf(&functions, "const f%d = x => [x, 'é'].join(%[1]d)\n", i)
	}
	rows := strings.Repeat(`{"id":9007199254740993,"name":"naïve \"row\""},`, 2000*s.scale)
	call("find_tools among 3,000", "find_tools", "s/tool_77", `{"query":"the job of tool 77 on a text"}`)
	call("js_check of 55 KB", "js_check", "completed", `{"profile":"lint","source":`+string(rawjson.Quote(functions.String()))+`}`)
	call("js_call with 20,000 rows", "js_call", "completed", `{"source":"const n = a => a.length","namespace":"globalThis","symbol":"n","arguments":[[`+rows+`0]]}`)
	run("js_eval that returns 10,000 rows", "js_eval", "Array.from({length: %d}, (_, id) => ({id, tags: ['é']}))", 1000*s.scale)
	run("js_eval that prints 10,000 lines", "js_eval", "for (let i = 0; i < %d; i++) console.log('line', i)", 1000*s.scale)
	run("run_script of 1,000 calls", "run_script", "(await Promise.all(Array.from({length: %d}, (_, i) => tools.s.echo({text: `${i}`})))).length", 100*s.scale)
	run("run_script that reads 5 MiB", "run_script", "(await tools.s.fetch({text: 'escapes', bytes: %d})).length", s.scale<<19)
	s.peak("the gateway's memory at its peak", gateway)
}

func commandScene(s *scene) {
	h, err := s.newHome("")
	if !s.ok(err) {
		return
	}
	var folders, operations []string
	for i := range 30 * s.scale {
		folders = append(folders, filepath.Join(h.work, "src", fmt.Sprint(i)))
		operations = append(operations, fmt.Sprintf(`op%d: {description: d, effect: read, input: {properties: {a: {type: string}}}, argv: [echo, "{a}"]}`, i))
		s.ok(os.MkdirAll(folders[i], 0o700))
	}
	s.ok(h.configure(fmt.Sprintf(`servers:
  plain: {operations: {%s, count: {description: d, effect: read, argv: [seq, "%d"]}}}
  narrow: {sandbox: {write: %s}, operations: {%s}}`, strings.Join(operations, ", "), 4000*s.scale, rawjson.From(folders), operations[0])))
	s.time("sluice tools of 300 commands", func() error { _, err := h.run("", "tools", "plain"); return err })
	c, err := s.stdio(h.command("mcp"), false)
	if !s.ok(err) {
		return
	}
	s.time("a command that prints 230 KB", func() error { return c.expect("plain__count", "{}", fmt.Sprint(4000*s.scale)) })
	s.time("a command with 300 listed folders", func() error { return c.expect("narrow__op0", `{"a":"here"}`, "here") })
	for range 50 * s.scale {
		s.ok(s.start(h.program("sleep", "60")))
	}
	s.time("a command beside 500 other processes", func() error { return c.expect("plain__op0", `{"a":"here"}`, "here") })
}
