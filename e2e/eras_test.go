package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// pairing is a host and a server, each held to one era and one transport.
type pairing struct {
	*home
	*host
	modernServer bool
}

const (
	allCapabilities = `{"elicitation":{},"sampling":{},"roots":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	form            = `{"message":"Your name?","requestedSchema":{"type":"object","properties":{}}}`
)

// TestPairings takes each feature through every pairing of eras and transports, on the merged endpoint.
func TestPairings(t *testing.T) {
	t.Parallel()
	features := []func(*testing.T, pairing){
		listsAndCalls, promptsAndResources, progressAndLogs, questions, cancellation, subscriptions, tasks,
	}
	for i := range 16 {
		modernHost, httpHost, modernServer, httpServer := i&1 > 0, i&2 > 0, i&4 > 0, i&8 > 0
		era, transport := map[bool]string{true: "modern", false: "legacy"}, map[bool]string{true: "http", false: "stdio"}
		t.Run(fmt.Sprintf("%s_%s_to_%s_%s", era[modernHost], transport[httpHost], era[modernServer], transport[httpServer]), func(t *testing.T) {
			t.Parallel()
			h := newHome(t, "")
			flags := []string{"-era", era[modernServer], "-record", "seen", "-instructions", "Be-brief"}
			if httpServer {
				h.configure("servers: {m: {url: '" + h.mockHTTP(flags...) + "'}}")
			} else {
				h.configure("servers: {m: {command: mock, args: [" + strings.Join(flags, ", ") + "]}}")
			}
			c := &host{modern: modernHost, capabilities: allCapabilities, answer: func(method string, params rawjson.Value) string {
				return fmt.Sprintf(`{"action":"accept","asked":%q,"content":%s}`, method, params)
			}}
			if httpHost {
				url, _ := h.serve()
				c.http(t, url, h.token("editor"))
			} else {
				c.stdio(h, "mcp")
			}
			for _, feature := range features {
				feature(t, pairing{h, c, modernServer})
			}
		})
	}
}

func listsAndCalls(t *testing.T, p pairing) {
	result := p.call("m__echo", `{"z":1,"n":9007199254740993,"a":1.0}`)
	contains(t, result, `"structuredContent":{"z":1,"n":9007199254740993,"a":1.0}`)
	list := p.result("tools/list", "{}")
	contains(t, list, `"m__echo"`, `"op_status"`)
	if p.modern {
		contains(t, result, `"resultType":"complete"`, mcp.MetaServerInfo)
		contains(t, list, `"ttlMs":0`, `"cacheScope":"private"`)
	} else {
		lacks(t, string(result)+string(list), "resultType", "ttlMs")
		equal(t, "ping", string(p.result("ping", "{}")), "{}")
	}
	contains(t, p.refusal("mock/custom", "{}"), "-32601")
}

func promptsAndResources(t *testing.T, p pairing) {
	contains(t, p.result("prompts/list", "{}"), `"m__greet"`)
	contains(t, p.result("prompts/get", callParams("m__greet", `{"who":"you"}`)), "hello", "you")
	contains(t, p.result("resources/list", "{}"), `"mock://note"`)
	contains(t, p.result("resources/templates/list", "{}"), `"mock://note/{part}"`)
	contains(t, p.result("resources/read", `{"uri":"mock://note/7"}`), "read mock://note/7")
	contains(t, p.result("completion/complete", `{"ref":{"type":"ref/prompt","name":"m__greet"},"argument":{"name":"who","value":""}}`), `"one"`)
	contains(t, p.received("seen", "completion/complete")[0], `"name":"greet"`)
	contains(t, p.refusal("resources/read", `{"uri":"mock://missing"}`), map[bool]string{true: "-32602", false: "-32002"}[p.modern])
}

func progressAndLogs(t *testing.T, p pairing) {
	// The server sends each step only after the host has heard the one before.
	call := p.begin("tools/call", `{"name":"m__progress","arguments":{"steps":3,"file":"step"},"_meta":{"progressToken":"mine"}}`)
	for step := 1; step <= 3; step++ {
		p.hear("notifications/progress", `"progressToken":"mine"`, fmt.Sprint(`"progress":`, step))
		p.write(fmt.Sprint("step", step), "")
	}
	call.result()

	if p.modern {
		p.ok("m__log", `{"text":"unasked"}`)
		p.result("tools/call", `{"name":"m__log","_meta":{"`+mcp.MetaLogLevel+`":"warning"}}`)
	} else {
		p.result("logging/setLevel", `{"level":"warning"}`)
		p.ok("m__log", "{}")
	}
	p.hear("notifications/message", "loud")
	lacks(t, p.unheard(), "quiet", "unasked")
}

func questions(t *testing.T, p pairing) {
	contains(t, p.ok("m__ask", `{"method":"elicitation/create","params":`+form+`}`), `"asked":"elicitation/create"`, "[m] Your name?")
	contains(t, p.ok("m__ask", `{"method":"sampling/createMessage","params":{"messages":[],"maxTokens":9}}`), `"maxTokens":9`)
	contains(t, p.ok("m__ask", `{"method":"roots/list","params":{}}`), `"asked":"roots/list"`)
	contains(t, p.run("ledger", "list", "--json"), "sampling/createMessage")
}

func cancellation(t *testing.T, p pairing) {
	calls := len(p.received("seen", "tools/call"))
	call := p.begin("tools/call", callParams("m__wait", `{"file":"never"}`))
	sluicetest.Eventually(t, "the call to arrive", func() bool { return len(p.received("seen", "tools/call")) > calls })
	call.cancel()
	sluicetest.Eventually(t, "the outcome", func() bool { return strings.Contains(p.run("ledger", "list", "--json"), `"cancelled"`) })
	if p.ok("m__echo", "{}"); len(call.reply) > 0 {
		t.Fatalf("a cancelled request was answered: %s", <-call.reply)
	}
	if !p.modernServer {
		sluicetest.Eventually(t, "the server to hear", func() bool { return len(p.received("seen", "notifications/cancelled")) > 0 })
	}
}

func subscriptions(t *testing.T, p pairing) {
	var stream []string
	if p.modern {
		listen := p.begin("subscriptions/listen", `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["mock://note"]}}`)
		defer listen.cancel()
		stream = []string{`"` + mcp.MetaSubscription + `":` + listen.id}
		p.hear(append(stream, "notifications/subscriptions/acknowledged", "mock://note")...)
	} else {
		p.result("resources/subscribe", `{"uri":"mock://note"}`)
	}
	p.ok("m__announce", `{"method":"notifications/resources/updated","params":{"uri":"mock://other"}}`)
	p.ok("m__announce", `{"method":"notifications/resources/updated","params":{"uri":"mock://note"}}`)
	p.hear(append(stream, "notifications/resources/updated", "mock://note")...)
	p.ok("m__announce", `{"method":"notifications/tools/list_changed"}`)
	p.hear(append(stream, "notifications/tools/list_changed")...)
	lacks(t, p.unheard(), "mock://other")
}

func tasks(t *testing.T, p pairing) {
	if p.modern != p.modernServer { // the gateway sees the task through
		contains(t, p.ok("m__task", "{}"), "task t1 done")
		return
	}
	params, path, fetch := `{"name":"m__task","task":{}}`, []string{"task", "taskId"}, "tasks/result"
	if p.modern {
		params, path, fetch = `{"name":"m__task"}`, path[1:], "tasks/get"
	}
	id := text(p.result("tools/call", params), path...)
	contains(t, p.result(fetch, `{"taskId":"`+id+`"}`), "task t1 done")
	contains(t, p.result("tasks/get", `{"taskId":"`+id+`"}`), `"taskId":"`+id+`"`)
	contains(t, p.refusal("tasks/get", `{"taskId":"t1"}`), "unknown task")
	if !p.modern {
		contains(t, p.result("tasks/list", "{}"), id)
	}
}
