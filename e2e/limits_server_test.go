package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
)

// answering starts a legacy HTTP server with the tool read, and has reply write the responses to one method.
func answering(t *testing.T, method string, reply func(w http.ResponseWriter, id, params rawjson.Value)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m, _ := io.ReadAll(r.Body)
		id, asked := rawjson.Get(m, "id"), text(m, "method")
		switch w.Header().Set("Content-Type", "application/json"); {
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case id == nil:
			w.WriteHeader(http.StatusAccepted)
		case asked == method:
			reply(w, id, rawjson.Get(m, "params"))
		case asked == "initialize":
			fmt.Fprint(w, responseTo(id, `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{"list":{}}}}`))
		default:
			fmt.Fprint(w, responseTo(id, `{"tools":`+toolFile("A tool.", "read")+`}`))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func responseTo(id rawjson.Value, result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

func (c *host) attempt(tool, args string) error {
	return failureOf(c.begin("tools/call", callParams(tool, args)).response())
}

func TestLimitsOfAServersReply(t *testing.T) {
	t.Parallel()
	c := newHome(t, "").connect("wrap", answering(t, "tools/call", func(w http.ResponseWriter, id, params rawjson.Value) {
		body := responseTo(id, `{"content":[]}`)
		if size, ok := rawjson.Int(rawjson.Get(params, "arguments", "body")); ok {
			fmt.Fprint(w, spreadTo(int(size), body))
			return
		}
		size, _ := rawjson.Int(rawjson.Get(params, "arguments", "head"))
		head := fmt.Sprintf("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\nX: ", len(body))
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, head, strings.Repeat("x", int(size)-len(head)-4), "\r\n\r\n", body)
	}))
	limit.Refuses(t, "A message from a server", 64<<20, "limit of 64 MiB", func(n int) error {
		return c.attempt("read", fmt.Sprintf(`{"body":%d}`, n))
	})
	limit.Refuses(t, "HTTP headers from a server", 1<<20, "limit of 1 MiB", func(n int) error {
		return c.attempt("read", fmt.Sprintf(`{"head":%d}`, n))
	})
}

// paged answers with a number of pages, each of a size if that is not 0.
func paged(pages, size int, page func(i int64) string) func(w http.ResponseWriter, id, params rawjson.Value) {
	return func(w http.ResponseWriter, id, params rawjson.Value) {
		i, _ := rawjson.Int(rawjson.Value(cmp.Or(text(params, "cursor"), "1")))
		result := rawjson.Value(page(i))
		if int(i) < pages {
			result = rawjson.Set(result, rawjson.Quote(fmt.Sprint(i+1)), "nextCursor")
		}
		fmt.Fprint(w, responseTo(id, spreadTo(max(size, len(result)), string(result))))
	}
}

func TestLimitsOfAServersLists(t *testing.T) {
	t.Parallel()
	tool := func(i int64) string { return `{"tools":` + toolFile("A tool.", fmt.Sprint("t", i)) + `}` }
	listed := func(settings string, pages, size int) error {
		h := newHome(t, settings+"servers: {m: {url: '"+answering(t, "tools/list", paged(pages, size, tool))+"'}}")
		if o := h.try("", "tools"); strings.Count(o.stdout, "m/t") != pages {
			return errors.New(o.stderr)
		}
		return nil
	}
	limit.Refuses(t, "Pages of a server's list", 1000, "over 1000 pages", func(n int) error { return listed("", n, 0) })
	limit.Refuses(t, "A server's list, in all its pages", 64, "limits.message", func(kib int) error {
		return listed("limits: {message: 64KiB}\n", kib, 1<<10)
	})
	task := func(i int64) string { return fmt.Sprintf(`{"tasks":[{"taskId":"t%d"}]}`, i) }
	limit.Refuses(t, "Pages of a server's tasks, on the merged endpoint", 100, "over 100 pages", func(n int) error {
		h := newHome(t, "servers: {m: {url: '"+answering(t, "tasks/list", paged(n, 0, task))+"'}}")
		if response := string(h.connect("mcp").begin("tasks/list", "{}").response()); strings.Count(response, "taskId") != n {
			return errors.New(response)
		}
		return nil
	})
}

const elicitation = `{"method":"elicitation/create","params":` + form + `}`

func TestLimitsOfAServersQuestions(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	c := (&host{capabilities: `{"elicitation":{}}`, answer: func(string, rawjson.Value) string { return `{"action":"decline"}` }}).stdio(h, "wrap", "--", "mock", "-era", "modern")
	limit.Refuses(t, "Questions in one result", 64, "more than 64 questions", func(n int) error {
		return c.attempt("ask", fmt.Sprintf(`{"method":"elicitation/create","params":%s,"questions":%d}`, form, n))
	})
	limit.Refuses(t, "Rounds of questions for a legacy host", 32, "after 32 rounds", func(n int) error {
		return c.attempt("ask", fmt.Sprintf(`{"method":"elicitation/create","params":%s,"rounds":%d}`, form, n))
	})

	var asked atomic.Int64
	silent := (&host{capabilities: `{"elicitation":{}}`, answer: func(string, rawjson.Value) string {
		asked.Add(1)
		<-t.Context().Done()
		return "{}"
	}}).stdio(h, "wrap", "--name", "legacy", "--", "mock")
	limit.Holds(t, "A server's own requests at once", func() {
		for range 64 {
			silent.begin("tools/call", callParams("ask", elicitation))
		}
		sluicetest.Eventually(t, "the questions", func() bool { return asked.Load() == 64 })
		contains(t, silent.ok("ask", elicitation), "64 requests are open already")
		equal(t, "the questions", asked.Load(), 64)
	})
}

// kindOfHost returns one of 64 sets of capabilities, each of which needs a legacy session of its own.
func kindOfHost(i int) string {
	capabilities := rawjson.Value(`{"elicitation":{"form":{}}}`)
	for bit, path := range [][]string{{"elicitation", "url"}, {"roots"}, {"sampling"}, {"extensions", mcp.ExtensionApps}, {"extensions", mcp.ExtensionTasks}, {"sampling", "tools"}} {
		if i>>bit&1 == 1 {
			capabilities = rawjson.Set(capabilities, mcp.Empty, path...)
		}
	}
	return string(capabilities)
}

func TestLimitsOfAServersSessions(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	url := h.mockHTTP()
	limit.Refuses(t, "Processes or sessions of one source, for each caller", 32, "ended", func(n int) error {
		c := (&host{modern: true, capabilities: kindOfHost(0)}).stdio(h, "wrap", url)
		first := c.ok("whoami", "{}")
		for i := 1; i < n; i++ {
			c.capabilities = kindOfHost(i)
			c.ok("echo", "{}")
		}
		if c.capabilities = kindOfHost(0); c.ok("whoami", "{}") != first {
			return errors.New("the least recently used one has ended")
		}
		return nil
	})

	c, parked := (&host{modern: true}).stdio(h, "wrap", url), 0
	defer c.process.kill()
	limit.Refuses(t, "Parked calls, for each source", 1024, "too many calls are waiting", func(n int) (err error) {
		var calls []*pending
		for ; parked < n; parked++ {
			c.capabilities = kindOfHost(parked / 64) // one session has at most 64 questions open
			calls = append(calls, c.begin("tools/call", callParams("ask", elicitation)))
		}
		for _, call := range calls {
			if response := call.response(); mcp.ResultType(rawjson.Get(response, "result")) != "input_required" {
				err = errors.New(string(response))
			}
		}
		return err
	})
}

func TestLimitsOfAServersLog(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock}}")
	c := h.connect("mcp", "m")
	path := filepath.Join(h.dir, "logs", "m.log")
	say := func(line string) string {
		c.ok("stderr", `{"text":"`+line+`"}`)
		var log []byte
		sluicetest.Eventually(t, "the line", func() bool {
			log, _ = os.ReadFile(path)
			return strings.Contains(string(log), line[:5])
		})
		return string(log)
	}
	limit.Holds(t, "A line of a server's log", func() {
		contains(t, say(strings.Repeat("a", 8<<10)), " "+strings.Repeat("a", 8<<10)+"\n")
		contains(t, say(strings.Repeat("b", 8<<10+1)), " "+strings.Repeat("b", 8<<10)+"\n")
	})
	limit.Holds(t, "A file of a server's log", func() {
		must(t, os.Truncate(path, 1<<20-1))
		contains(t, say("first"), "aaaaa")
		lacks(t, say("second"), "first")
		contains(t, h.run("logs", "m"), "first", "second")
		must(t, os.Truncate(path, 1<<20))
		say("third")
		lacks(t, h.run("logs", "m"), "first")
	})
	c.ok("stderr", `{"text":"\u001b[31mlast"}`)
	sluicetest.Eventually(t, "the last line", func() bool { return strings.Contains(h.run("logs", "m", "--limit", "1"), `\u001b[31mlast`) })
}
