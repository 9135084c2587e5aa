package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// eachTransport runs f against a wrapped mock, over stdio and over HTTP.
func eachTransport(t *testing.T, yaml string, f func(*testing.T, *home, *host), flags ...string) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		h := newHome(t, yaml)
		f(t, h, h.connect(append([]string{"wrap", "--", "mock"}, flags...)...))
	})
	t.Run("http", func(t *testing.T) {
		h := newHome(t, yaml)
		f(t, h, h.connect("wrap", "--name", "mock", h.mockHTTP(flags...)))
	})
}

func TestPayloadsTravelUnchanged(t *testing.T) {
	eachTransport(t, "", func(t *testing.T, h *home, c *host) {
		const params = `{"x-first":[],"name":"echo","arguments":{"z":9007199254740993,"a":1.50e+3,"\u00e9":"\/"},"_meta":{"x/y":1}}`
		c.result("tools/call", params)
		equal(t, "what the server got", string(rawjson.Get(h.received("seen", "tools/call")[0], "message", "params")), params)
		contains(t, h.run("ledger", "list", "--json"), "9007199254740993")

		binary := "Z2hwX" + strings.Repeat("iVBORw0KGgo+/AAA", 40) + "sk-"
		for _, result := range []string{
			`{"z":{"n":9007199254740993},"content":[{"type":"text","text":"a"},{"type":"image","data":"` + binary + `","mimeType":"image/png"},` +
				`{"type":"audio","data":"` + binary + `","mimeType":"audio/wav"},{"type":"resource_link","uri":"mock://x","name":"x"},{"type":"hologram"}],"ttlMs":5}`,
			`{"content":[{"type":"text","text":"cut short \ud83d"}]}`,
		} {
			equal(t, "the result", string(c.call("raw", `{"text":`+string(rawjson.Quote(result))+`}`)), result)
		}
		for _, unusable := range []string{`{"a":1,"a":2}`, strings.Repeat("[", 600) + strings.Repeat("]", 600), `7`} {
			equal(t, "an unusable result", decision(c.call("raw", `{"text":`+string(rawjson.Quote(unusable))+`}`), "status"), "unknown_outcome")
		}
		c.ok("echo", "{}")
	}, "-record", "seen")
}

func TestDefinitionsTravelUnchanged(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	deep := strings.Repeat(`{"type":"object","properties":{"p":`, 25) + `{"type":"string"}` + strings.Repeat("}}", 25)
	definitions := []string{
		`{"name":"city","inputSchema":{"properties":{"city":{"type":"string"}},"required":["city"]},"x-new":9007199254740993}`,
		`{"name":"deep","description":"Runs ` + "`a | b > c`" + ` <now>","inputSchema":` + deep + `}`,
		`{"name":"login","inputSchema":{"type":"object","properties":{"password":{"type":"string","description":"The password"}}}}`,
	}
	h.write("tools", "["+strings.Join(definitions, ",")+"]")
	tools := h.connect("wrap", "--", "mock", "-tools", "tools").tools()
	for _, definition := range definitions {
		equal(t, "the definition", string(tools[text(rawjson.Value(definition), "name")]), definition)
	}
}

func TestNonObjectOutputForALegacyHost(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.write("tools", `[{"name":"raw","inputSchema":{"type":"object"},"outputSchema":{"type":"array"},"annotations":{"readOnlyHint":true}}]`)
	wrap, args := []string{"wrap", "--", "mock", "-era", "modern", "-tools", "tools"}, `{"result":{"resultType":"complete","content":[],"structuredContent":[1,2]}}`
	legacy, modern := h.connect(wrap...), (&host{modern: true}).stdio(h, wrap...)
	lacks(t, legacy.tools()["raw"], "outputSchema")
	equal(t, "the legacy result", string(legacy.call("raw", args)), `{"content":[{"type":"text","text":"[1,2]"}]}`)
	contains(t, modern.tools()["raw"], "outputSchema")
	contains(t, modern.call("raw", args), `"structuredContent":[1,2]`)
}

func TestLargeResults(t *testing.T) {
	eachTransport(t, "limits: {message: 5MiB}", func(t *testing.T, _ *home, c *host) {
		for _, size := range []int{70_000, 5_000_000} {
			equal(t, "the size", len(c.ok("big", fmt.Sprintf(`{"bytes":%d}`, size))), size)
		}
		over := c.call("big", fmt.Sprintf(`{"bytes":%d}`, 5<<20))
		contains(t, mcp.ResultText(over), "limit of 5 MiB")
		c.ok("echo", "{}")
	})
}

func TestOddFraming(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	yaml := "servers:\n  noise: {command: mock, args: [-quirks, noise]}\n"
	quirks := []string{"plain", "bare-json", "crlf", "no-get", "redirect", "sse-2024"}
	for _, quirk := range quirks {
		yaml += fmt.Sprintf("  %s: {url: '%s'}\n", quirk, h.mockHTTP("-quirks", quirk, "-record", quirk))
	}
	h.configure(yaml)
	c := h.connect("mcp")
	for _, source := range append(quirks, "noise") {
		equal(t, source, c.ok(source+"__echo", `{"a":1}`), `{"a":1}`)
		contains(t, c.tools()[source+"__echo"], "Mock echo")
	}
	lacks(t, c.unheard(), "ready", "info")
	contains(t, h.run("logs", "noise"), "Mock server v1 ready", `{"level":"info"`)
	if gets := strings.Count(h.read("no-get"), `"GET"`); gets > 1 {
		t.Errorf("%d GET requests after a 405", gets)
	}
}

func TestPagesAreAllListed(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	var names []string
	for i := range 25 {
		names = append(names, fmt.Sprint("t", i))
	}
	h.write("tools", toolFile("One of many.", names...))
	c := h.connect("wrap", "--", "mock", "-tools", "tools", "-page", "10")
	tools := c.tools()
	for _, name := range names {
		contains(t, tools[name], "One of many.")
		c.ok(name, "{}")
	}
	equal(t, "pinned tools", strings.Count(h.run("pins", "list", "mock/t*"), "pinned"), 25)
	contains(t, c.refusal("tools/list", `{"cursor":"10"}`), "-32602")
}

func TestMergedNames(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	long := strings.Repeat("n", 63)
	sources := map[string][]string{"a": {"search", "b__c", "files.read", "files_read", "x/y", long + "1", long + "2"}, "a__b": {"search", "c"}, "é x": {"search"}}
	yaml := "policy: {default: allow}\nservers:\n"
	for source, tools := range sources {
		h.write(source+".json", toolFile(source, tools...))
		yaml += fmt.Sprintf("  %q: {command: mock, args: [-tools, '%[1]s.json', -record, '%[1]s.seen', -resource, 'mock://same', -instructions, %[1]q]}\n", source)
	}
	h.configure(yaml)
	h.run("tools")
	c := h.connect("mcp")
	for name, definition := range c.tools() {
		if !regexp.MustCompile(`^[A-Za-z0-9_-]{1,48}$`).MatchString(name) {
			t.Errorf("the name %q", name)
		}
		if source := text(definition, "description"); sources[source] != nil {
			c.ok(name, "{}")
		}
	}
	for source, tools := range sources {
		var called []string
		for _, call := range h.received(source+".seen", "tools/call") {
			called = append(called, text(call, "message", "params", "name"))
		}
		equal(t, "the tools called on "+source, fmt.Sprint(slices.Sorted(slices.Values(called))), fmt.Sprint(slices.Sorted(slices.Values(tools))))
	}
	names := func(c *host) string { return fmt.Sprint(slices.Sorted(maps.Keys(c.tools()))) }
	equal(t, "the names after a restart", names(h.connect("mcp")), names(c))

	// All three list one URI, and each must stay readable, also through a link in a result.
	read := func(uri string) string { return string(c.result("resources/read", fmt.Sprintf(`{"uri":%q}`, uri))) }
	all := ""
	for resource := range rawjson.Elements(rawjson.Get(c.result("resources/list", "{}"), "resources")) {
		all += read(text(resource, "uri"))
	}
	contains(t, all, `mock://same a"`, `mock://same a__b"`, `mock://same é x"`)
	contains(t, c.refusal("resources/read", `{"uri":"mock://same"}`), "sluice://SOURCE/URI")
}

func TestLinksStayReadable(t *testing.T) {
	t.Parallel()
	c := newHome(t, "servers: {a: {command: mock, args: [-instructions, from-a]}, b: {command: mock, args: [-resource, 'b://x']}}").connect("mcp")
	for _, uri := range []string{"unlisted://1", "b://x", "mock://note/1"} {
		result := c.call("a__raw", `{"result":{"content":[{"type":"resource_link","name":"n","uri":"`+uri+`"}]}}`)
		for link := range rawjson.Elements(rawjson.Get(result, "content")) {
			contains(t, c.result("resources/read", `{"uri":`+string(rawjson.Get(link, "uri"))+`}`), "read "+uri+" from-a")
		}
	}
}

func TestMirroredHeaders(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.write("tools", `[{"name":"echo","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}},
		{"name":"broken","inputSchema":{"type":"object","properties":{"n":{"type":"number","x-mcp-header":"N"}}}}]`)
	h.configure("servers: {m: {url: '" + h.mockHTTP("-era", "modern", "-tools", "tools", "-record", "seen") + "'}}")
	c := h.connect("mcp")
	equal(t, "the tool with a bad mark", string(c.tools()["m__broken"]), "")
	c.ok("m__echo", `{"region":"süd\r\nX-Injected: 1"}`)
	headers := rawjson.Get(h.received("seen", "tools/call")[0], "headers")
	contains(t, headers, `"Mcp-Name":["echo"]`, `"Mcp-Method":["tools/call"]`, mcp.Modern, mcp.EncodeHeader("süd\r\nX-Injected: 1"))
	lacks(t, headers, "X-Injected")
}
