// Mock is an MCP server for the end-to-end tests. It can be held to one era,
// and can misbehave on request. It shares no code with Sluice.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	era          = flag.String("era", "legacy", "legacy or modern")
	toolsFile    = flag.String("tools", "", "a JSON array of tool definitions, read at each list")
	recordFile   = flag.String("record", "", "append each message received to this file")
	listenHTTP   = flag.Bool("http", false, "serve HTTP on loopback, and print the URL")
	pageSize     = flag.Int("page", 0, "tools per page")
	instructions = flag.String("instructions", "", "the server's instructions")
	resource     = flag.String("resource", "mock://note", "the URI of the listed resource")
	startDelay   = flag.Duration("delay", 0, "how long to wait before reading anything")
	quirks       = flag.String("quirks", "", "comma-separated ways to misbehave")
)

func quirk(name string) bool { return slices.Contains(strings.Split(*quirks, ","), name) }

type (
	raw    = json.RawMessage
	object = map[string]any
)

type message struct {
	Version string `json:"jsonrpc"`
	ID      raw    `json:"id,omitempty"`
	Method  string `json:"method,omitempty"`
	Params  raw    `json:"params,omitempty"`
	Result  raw    `json:"result,omitempty"`
	Error   raw    `json:"error,omitempty"`
}

func encode(v any) raw {
	var b strings.Builder
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	check(e.Encode(v))
	return raw(strings.TrimSpace(b.String()))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// record notes a message with its HTTP headers, if any.
func record(line []byte, headers map[string][]string) {
	if *recordFile == "" {
		return
	}
	f, err := os.OpenFile(*recordFile, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	check(err)
	_, err = fmt.Fprintf(f, "{\"message\":%s,\"headers\":%s}\n", line, encode(headers))
	check(err)
	check(f.Close())
}

func main() {
	flag.Parse()
	time.Sleep(*startDelay)
	if *listenHTTP {
		serveHTTP()
		return
	}
	var mu sync.Mutex
	send := func(line raw) {
		mu.Lock()
		defer mu.Unlock()
		if quirk("noise") {
			fmt.Print("Mock server v1 ready\n\n{\"level\":\"info\",\"id\":1}\n")
		}
		fmt.Printf("%s\n", line)
	}
	s := newSession(send)
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, 1<<28); lines.Scan(); {
		var m message
		check(json.Unmarshal(slices.Clone(lines.Bytes()), &m))
		record(lines.Bytes(), nil)
		if serve := s.take(context.Background(), m, send); serve != nil {
			go serve()
		}
	}
	if quirk("linger") {
		time.Sleep(time.Hour)
	}
}
