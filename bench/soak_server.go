package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

func init() {
	roles["soak-server"] = runSoakServer
	roles["soak-child"] = func([]string) error {
		time.Sleep(24 * time.Hour)
		return errors.New("nobody ended this process")
	}
}

// soakCrash, in a call's text, makes the process exit.
const soakCrash = " crash"

// answerSlowly reports progress, and answers after as many milliseconds as the
// call has bytes, so that replies come out of order.
func (s *server) answerSlowly(line []byte, send func(message []byte)) {
	args := rawjson.Get(line, "params", "arguments")
	if token := rawjson.Get(line, "params", "_meta", "progressToken"); token != nil {
		send(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1,"message":%s}}`+"\n", token, rawjson.Get(args, "text")))
	}
	delay, _ := rawjson.Int(rawjson.Get(args, "bytes"))
	time.Sleep(time.Duration(delay) * time.Millisecond)
	if pieces := s.answer(line); pieces != nil {
		send(bytes.Join(pieces, nil))
	}
}

// runSoakServer serves stdio, and leaves a child behind for Sluice to end. Unless it
// is shared, it gives a second caller the first one's text, which that caller reports.
func runSoakServer(args []string) error {
	if err := exec.Command(os.Args[0], "soak-child").Start(); err != nil {
		return err
	}
	s, first := &server{list: toolList(3)}, ""
	for lines := mcp.NewLineReader(os.Stdin, 1<<20); ; {
		line, err := lines.Next()
		if err != nil {
			return nil //nolint:nilerr // the end of input
		}
		text := rawjson.Text(rawjson.Get(line, "params", "arguments", "text"))
		switch caller, _, _ := strings.Cut(text, " "); {
		case strings.HasSuffix(text, soakCrash):
			return errors.New("crashing, as told")
		case first == "":
			first = text
		case len(args) == 0 && text != "" && !strings.HasPrefix(first, caller+" "):
			line = rawjson.Set(line, rawjson.Quote("this process has served "+first), "params", "arguments", "text")
		}
		go s.answerSlowly(line, func(message []byte) { _, _ = os.Stdout.Write(message) })
	}
}

// soakRemote is an HTTP server that can drop its connections and forget its sessions, as in a crash.
type soakRemote struct {
	address string

	mu      sync.Mutex
	running *http.Server
}

func (r *soakRemote) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running != nil {
		_ = r.running.Close()
	}
}

func (r *soakRemote) restart() error {
	r.stop()
	time.Sleep(100 * time.Millisecond)
	ln, err := net.Listen("tcp", r.address)
	if err != nil {
		return err
	}
	s, session := &server{list: toolList(3)}, rand.Text()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		r.address = ln.Addr().String()
	}
	r.running = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if got := req.Header.Get(mcp.HeaderSession); got != "" && got != session {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		body, _ := io.ReadAll(req.Body) // a broken body has no id, and gets no answer
		switch rawjson.Text(rawjson.Get(body, "method")) {
		case "tools/call":
			w.Header().Set("Content-Type", "text/event-stream")
			s.answerSlowly(body, func(message []byte) {
				fmt.Fprintf(w, "data: %s\n", message)
				w.(http.Flusher).Flush()
			})
			return
		case "initialize":
			w.Header().Set(mcp.HeaderSession, session)
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		s.serveHTTP(w, req, false)
	})}
	go func(running *http.Server) { _ = running.Serve(ln) }(r.running)
	return nil
}
