package js

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/source/code/host"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == WorkerName {
		os.Exit(Worker(nil))
	}
	os.Exit(m.Run())
}

func engine(t *testing.T) *Engine {
	t.Parallel()
	e := New(home.At(t.TempDir()), 8<<20, 2)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

var limits = host.Limits{WallMs: host.MaxWallMs, Output: 8 << 10}

func eval(source string) host.Request { return host.Request{Operation: host.Eval, Source: source} }

func call(source, namespace, symbol, arguments string) host.Request {
	req := host.Request{Operation: host.Call, Source: source, Namespace: namespace, Symbol: symbol, Arguments: []rawjson.Value{}}
	for v := range rawjson.Elements(rawjson.Value(arguments)) {
		req.Arguments = append(req.Arguments, v)
	}
	return req
}

func check(profile, source string) host.Request {
	return host.Request{Operation: host.Check, Source: source, CheckProfile: profile}
}

// summary is an output on one line.
func summary(out host.Output) string {
	parts := []string{out.Stdout + out.Stderr}
	if v := out.Value; v != nil && v.JSON != nil {
		parts = append(parts, string(v.JSON))
	} else if v != nil {
		parts = append(parts, "text "+v.Text)
	}
	for _, d := range out.Diagnostics {
		parts = append(parts, fmt.Sprintf("%s %d:%d %s", d.Code, d.Line, d.Column, d.Message))
	}
	return strings.Join(parts, "")
}

// matches takes a pattern in which * stands for any text.
func matches(t *testing.T, what, pattern string, out host.Output, err error) {
	t.Helper()
	if got := summary(out); err != nil || !config.Match(pattern, got) {
		t.Errorf("%s\n got %.300q, %v\nwant %q", what, got, err, pattern)
	}
}

// One engine takes every case in turn, so each also shows that the run before it did no harm.
func TestRuns(t *testing.T) {
	e := engine(t)
	for _, c := range []struct {
		req  host.Request
		want string
	}{
		{eval("40 + 2"), "42"},
		{eval("const x = await Promise.resolve(6); x * 7"), "42"},
		{eval("const x = 42; return x"), "42"},
		{eval("export default 42"), "42"},
		{eval("(async () => 42)()"), "42"},
		{eval("null"), "null"},
		{eval("let x"), "text undefined"},
		{eval("0/0"), "text NaN"},
		{eval("[2n ** 64n, new Set([1]), new Map([['a', 1]]), /x/]"), `[18446744073709551616,[1],{"a":1},"/x/"]`},
		{eval(`["😀".slice(0, 1), "\\ud83d"]`), `["�","\\ud83d"]`},
		{eval("console.log('a', {b: 1}); console.error('c'); 1"), "a {\"b\":1}\nc\n1"},
		{eval("globalThis.left = 1; Array.prototype.map = null"), "null"},
		{eval("[typeof left, typeof [].map]"), `["undefined","function"]`},
		{eval("[typeof tools, typeof emit, typeof std, typeof os, typeof require, typeof fetch, typeof process].every(t => t === 'undefined')"), "true"},
		{eval("await import('os')"), "js/exception *could not load module*"},
		{eval("export default await import('os')"), "js/exception *no modules to import"},
		{eval("new Date(0).getTimezoneOffset()"), "0"},

		{eval("1 +* 2"), "js/syntax 1:4 SyntaxError: *"},
		{eval("return 1 +* 2"), "js/syntax 1:11 SyntaxError: *"},
		{eval("let x = {};\n  x.y.z"), "js/exception 2:6 TypeError: *"},
		{eval("console.log('so far');\r\nthrow new Error('no')"), "so far\njs/exception 2:* Error: no"},
		{eval("export const x = 1;\nx.y.z"), "js/exception 2:4 TypeError: *"},
		{eval("\nJSON.parse('{')"), "js/exception 2:* SyntaxError: *"},
		{eval("throw {a: 1}"), `js/exception 0:0 {"a":1}`},
		{eval("throw ''"), `js/exception 0:0 an empty string was thrown`},
		{eval("const a = []; a.push(a); a"), "js/exception *circular*"},
		{eval("new Promise(() => {})"), "js/unsettled *"},

		{eval("function f() { f() } f()"), "js/stack-overflow 1:*"},
		{eval("JSON.parse('['.repeat(1e5))"), "js/*stack overflow*"},
		{eval("const a = []; for (;;) a.push({})"), "js/out-of-memory *"},
		{eval("var a = []; await 0; for (;;) a = [a]"), "js/out-of-memory *"},
		{eval("const a = []; for (;;) a.push({}); return a"), "js/out-of-memory *"},
		{eval("new ArrayBuffer(1e9)"), "js/out-of-memory *8 MiB"},
		{eval("for (;;) console.log('x'.repeat(1000))"), "run/output-limit *"},
		{eval("'x'.repeat(1e5)"), "run/output-limit *"},
		{eval("try { console.log('x'.repeat(1e5)) } catch {}"), "run/output-limit *"},
		{eval("Array(1000).fill(Array(1000).fill(Array(1000).fill(0)))"), "run/output-limit *"},

		{call("", "Math", "max", "[1, 42]"), "42"},
		{call("const add = (a, b) => a + b", "globalThis", "add", "[40, 2]"), "42"},
		{call("const a = {b: {n: 42, get() { return this.n }}}", "a.b", "get", "[]"), "42"},
		{call("export async function add(a, b) { return a + b }", "example.core", "add", "[40, 2]"), "42"},
		{call("", "Array", "of", `["); throw 1; (", 9007199254740993, {"__proto__": 1.5}]`), `["); throw 1; (",9007199254740993,{"__proto__":1.5}]`},
		{call("", "console.log(1)", "f", "[]"), "js/exception * is not a function*"},
		{call("", "console;throw(1)", "f", "[]"), "js/exception * is not a function*"},

		{check("reader", "for (;;) console.log(1)"), ""},
		{check("compile", "\nlet a; let a"), "js/syntax 2:*"},
		{check("lint", "with (Math) PI"), "js/strict 1:*"},
		{check("namespace", "missing"), "js/exception 1:1 ReferenceError*"},
		{check("test", "function testA() { console.log('a') }\nfunction testB() { throw Error('b') }"), "a\njs/exception 2:* Error: b"},
	} {
		c.req.Limits = limits
		out, err := e.Run(t.Context(), &c.req)
		matches(t, c.req.Source+c.req.Namespace, c.want, out, err)
	}
}

func run(ctx context.Context, e *Engine, source string) (host.Output, error) {
	return e.Run(ctx, &host.Request{Operation: host.Eval, Source: source, Limits: limits})
}

func TestRunawaysStop(t *testing.T) {
	e := engine(t)
	for _, source := range []string{"for (;;);", "/(a+)+$/.test('a'.repeat(60) + 'b')", "for (;;) await 0"} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if out, err := run(ctx, e, source); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %s, %v", source, summary(out), err)
		}
		cancel()
		out, err := run(t.Context(), e, "1")
		matches(t, "after "+source, "1", out, err)
	}
}

func (e *Engine) count() (idle, running int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.idle), e.running[false]
}

func TestCrashCostsOneRun(t *testing.T) {
	e := engine(t)
	warm := func() *worker {
		out, err := run(t.Context(), e, "1")
		matches(t, "a plain run", "1", out, err)
		return e.idle[0]
	}
	w := warm()
	go func() {
		sluicetest.Eventually(t, "the run", func() bool { idle, _ := e.count(); return idle == 0 })
		w.Kill()
	}()
	out, err := run(t.Context(), e, "for (;;);")
	matches(t, "a killed worker", "js/crashed *", out, err)

	warm().Kill()
	sluicetest.Eventually(t, "the dead worker to be dropped", func() bool { idle, _ := e.count(); return idle == 0 })
	warm()
}

func TestScripts(t *testing.T) {
	e := engine(t)
	for _, c := range []struct {
		source, want string
		calls        int64
	}{
		{"await tools.a.echo({n: 1})", `{"n":1}`, 1},
		{"return await Promise.all([...Array(40).keys()].map(n => tools['a/echo']({n}))).then(all => all.reduce((sum, r) => sum + r.n, 0))", "780", 40},
		{"const {n} = await tools.a.echo({n: 9007199254740993n}); [n + 1n, typeof n]", `[9007199254740994,"bigint"]`, 1},
		{`JSON.stringify(JSON.parse('{"id":9007199254740993}'))`, `"{\"id\":9007199254740993}"`, 0},
		{"await tools.a.echo({n: 9007199254740993})", `js/exception 1:* RangeError: the argument "n" is too large*`, 0},
		{"(await tools.a.echo({text: 'x'.repeat(1e5)})).text.length", "100000", 1}, // over the limit of output
		{"await tools.a.echo({n: 0/0})", `js/exception *JSON cannot carry`, 0},
		{"await tools.a.echo({n: tools.a.echo()})", `js/exception *"n" is a promise; await it first`, 1},
		{"import fs from 'fs'; await tools.a.echo()", "js/* *module*", 0},
		{"try { await tools.a.held() } catch (e) { [e.name, e.message, e.status] }", `["ToolError","no","denied"]`, 1},
		{"1;\nawait tools.a.held()", "js/exception 2:* ToolError: no", 1},
		{"[1, 2].forEach(async n => console.log((await tools.a.echo(await tools.a.echo({n: 0}))).n)); 3", "0\n0\n3", 4},
	} {
		var calls atomic.Int64
		out, err := e.Script(t.Context(), c.source, limits, func(tool string, args []byte) func() Answer {
			return func() Answer {
				if calls.Add(1); tool != "a/echo" {
					return Answer{Error: `{"message":"no","status":"denied"}`}
				}
				return Answer{Value: string(args)}
			}
		})
		matches(t, c.source, c.want, out, err)
		if calls.Load() != c.calls {
			t.Errorf("%s: %d calls, want %d", c.source, calls.Load(), c.calls)
		}
	}
	if idle, _ := e.count(); idle != 0 {
		t.Error("a script's worker was kept for another run")
	}
}
