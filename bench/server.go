package main

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

func init() { roles["server"] = runServer }

// server answers at once. Its echo is read-only, its write is not, fetch returns a payload,
// and the fourth tool, mirror, has its arguments for a result.
type server struct {
	list     rawjson.Value
	payloads sync.Map
}

func runServer(args []string) error {
	flags := flag.NewFlagSet("server", flag.ExitOnError)
	overHTTP := flags.Bool("http", false, "serve HTTP, and print the URL")
	events := flags.Bool("sse", false, "reply with event streams")
	pem := flags.String("tls", "", "a file with a certificate and its key")
	tools := flags.Int("tools", 3, "how many tools to list")
	if err := flags.Parse(args); err != nil {
		return err
	}
	s := &server{list: toolList(*tools)}
	if !*overHTTP {
		return s.serveStdio()
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	scheme := "http"
	if *pem != "" {
		certificate, err := tls.LoadX509KeyPair(*pem, *pem)
		if err != nil {
			return err
		}
		ln, scheme = tls.NewListener(ln, &tls.Config{Certificates: []tls.Certificate{certificate}}), "https"
	}
	fmt.Fprintf(os.Stderr, "%s://%s/mcp\n", scheme, ln.Addr())
	return http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serveHTTP(w, r, *events) }))
}

func toolList(n int) rawjson.Value {
	const open = `{"type":"object","properties":{"rows":{"type":"array","items":{"type":["object","array","integer"],` +
		`"properties":{"id":{"type":"integer"},"name":{"type":"string"}}}},"table":{"type":"object","additionalProperties":{"type":"integer"}}}}`
	const plain = `{"type":"object","properties":{"text":{"type":"string","description":"The text to work on."},` +
		`"bytes":{"type":"integer","minimum":0,"description":"How much of it to return."}},"required":["text"],"additionalProperties":false}`
	var tools []rawjson.Value
	for i := range n {
		name, schema := fmt.Sprint("tool_", i), plain
		if i < 3 {
			name = []string{"echo", "write", "fetch"}[i]
		} else if i == 3 {
			name, schema = "mirror", open
		}
		tools = append(tools, fmt.Appendf(nil, `{"name":%q,"description":"Does the job of %[1]s on a text, and returns what came of it. Use it when the task calls for that.",`+
			`"inputSchema":%s,"annotations":{"readOnlyHint":%t}}`, name, schema, name != "write"))
	}
	return rawjson.Set(nil, rawjson.Array(tools), "tools")
}

// answer returns the response to a line in pieces, so that a large result is not copied.
func (s *server) answer(line []byte) [][]byte {
	id, params := rawjson.Get(line, "id"), rawjson.Get(line, "params")
	if id == nil {
		return nil
	}
	member, result := `,"result":`, mcp.Empty
	switch rawjson.Text(rawjson.Get(line, "method")) {
	case "initialize":
		result = fmt.Appendf(nil, `{"protocolVersion":%s,"capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"bench","version":"1"}}`, rawjson.Get(params, "protocolVersion"))
	case "server/discover":
		result = rawjson.Value(`{"supportedVersions":["` + mcp.Modern + `"],"capabilities":{"tools":{}},"resultType":"complete","ttlMs":60000,"cacheScope":"public"}`)
	case "tools/list":
		result = s.list
	case "tools/call":
		result = s.call(rawjson.Text(rawjson.Get(params, "name")), rawjson.Get(params, "arguments"))
	case "ping":
	default:
		member, result = `,"error":`, mcp.Errorf(mcp.MethodNotFound, "method not found").Raw
	}
	head := slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(member))
	if len(result) < 16<<10 {
		return [][]byte{append(append(head, result...), "}\n"...)}
	}
	return [][]byte{head, result, []byte("}\n")}
}

func (s *server) call(tool string, args rawjson.Value) rawjson.Value {
	text := rawjson.Get(args, "text")
	if tool == "mirror" {
		return args
	} else if tool != "fetch" {
		return slices.Concat([]byte(`{"content":[{"type":"text","text":`), text, []byte(`}]}`))
	}
	result, made := s.payloads.Load(string(args))
	if !made {
		size, _ := rawjson.Int(rawjson.Get(args, "bytes"))
		result = payload(rawjson.Text(text), int(size))
		s.payloads.Store(string(args), result)
	}
	return result.(rawjson.Value)
}

func (s *server) serveStdio() error {
	for lines := mcp.NewLineReader(os.Stdin, 1<<30); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		for _, piece := range s.answer(line) {
			if err == nil {
				_, err = os.Stdout.Write(piece)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *server) serveHTTP(w http.ResponseWriter, r *http.Request, events bool) {
	if r.Method != http.MethodPost {
		if r.Method == http.MethodGet { // a stream on which nothing ever changes
			w.Header().Set("Content-Type", "text/event-stream")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
		return
	}
	body, _ := io.ReadAll(r.Body) // a broken body has no id, and gets no answer
	pieces := s.answer(body)
	switch {
	case pieces == nil:
		w.WriteHeader(http.StatusAccepted)
	case events:
		w.Header().Set("Content-Type", "text/event-stream")
		pieces = slices.Concat([][]byte{[]byte("event: message\ndata: ")}, pieces, [][]byte{[]byte("\n")})
		defer w.(http.Flusher).Flush()
	default:
		size := 0
		for _, piece := range pieces {
			size += len(piece)
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	for _, piece := range pieces {
		_, _ = w.Write(piece) // the client reports a short reply
	}
}
