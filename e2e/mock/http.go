package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
)

// sessions holds an *httpSession by id.
var sessions sync.Map

type httpSession struct {
	*session
	events chan raw
}

func newHTTPSession() (string, *httpSession) {
	id, s := rand.Text(), &httpSession{events: make(chan raw, 100)}
	s.session = newSession(func(line raw) { s.events <- line })
	sessions.Store(id, s)
	return id, s
}

func serveHTTP() {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Printf("http://%s/mcp\n", ln.Addr())
	go func() { // the test holds stdin open for as long as it wants the server
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	check(http.Serve(ln, http.HandlerFunc(handle)))
}

func handle(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	var m message
	if err != nil || json.Unmarshal(body, &m) != nil {
		body = encode(req.Method)
	}
	record(body, req.Header)
	found, _ := sessions.Load(req.Header.Get("Mcp-Session-Id") + req.URL.Query().Get("session"))
	s, _ := found.(*httpSession)
	switch {
	case quirk("redirect") && req.URL.Path == "/mcp":
		http.Redirect(w, req, "/mcp/", http.StatusTemporaryRedirect)
	case quirk("sse-2024"):
		handle2024(w, req, s, m)
	case req.Method == http.MethodGet && s != nil && !quirk("no-get"):
		stream(w, req, s)
	case req.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case *era == "modern" && m.Method != "initialize" && !headersMatch(req.Header, m):
		w.WriteHeader(http.StatusBadRequest)
		_, _ = w.Write(encode(message{Version: "2.0", ID: m.ID, Error: encode(object{"code": -32020, "message": "header mismatch"})}))
	case *era == "modern":
		post(w, req, newSession(nil), m)
	case m.Method == "initialize":
		id, s := newHTTPSession()
		w.Header().Set("Mcp-Session-Id", id)
		post(w, req, s.session, m)
	case req.Header.Get("Mcp-Session-Id") == "":
		http.Error(w, "no session", http.StatusBadRequest)
	case s == nil:
		http.NotFound(w, req)
	default:
		post(w, req, s.session, m)
	}
}

func headersMatch(h http.Header, m message) bool {
	var r request
	_ = json.Unmarshal(m.Params, &r) // without params there is no name to match
	return h.Get("Mcp-Protocol-Version") == "2026-07-28" && h.Get("Mcp-Method") == m.Method && h.Get("Mcp-Name") == r.Name+r.URI+r.TaskID
}

func post(w http.ResponseWriter, req *http.Request, s *session, m message) {
	var mu sync.Mutex
	streaming, over := quirk("crlf"), false
	serve := s.take(req.Context(), m, func(line raw) {
		mu.Lock()
		defer mu.Unlock()
		var sent message
		_ = json.Unmarshal(line, &sent) // the raw tool may send anything
		switch streaming = streaming || sent.Method != ""; {
		case over:
		case quirk("crlf"):
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			fmt.Fprintf(w, ": hello\r\n\r\nid: 1\r\ndata:\r\n\r\nevent: message\r\ndata: %s\r\n\r\n", line)
			w.(http.Flusher).Flush()
		case streaming:
			event(w, "message", line)
		case quirk("bare-json"):
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = w.Write(line)
		default:
			w.Header().Set("Content-Type", "application/json;charset=UTF-8")
			_, _ = w.Write(line)
		}
	})
	if serve == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	serve()
	mu.Lock()
	defer mu.Unlock()
	over = true
}

func event(w http.ResponseWriter, name string, data []byte) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", name, data)
	w.(http.Flusher).Flush()
}

func stream(w http.ResponseWriter, req *http.Request, s *httpSession) {
	w.Header().Set("Content-Type", "text/event-stream")
	for w.(http.Flusher).Flush(); ; {
		select {
		case line := <-s.events:
			event(w, "message", line)
		case <-req.Context().Done():
			return
		}
	}
}

func handle2024(w http.ResponseWriter, req *http.Request, s *httpSession, m message) {
	switch {
	case req.Method == http.MethodGet:
		id, s := newHTTPSession()
		event(w, "endpoint", []byte("/messages?session="+id))
		stream(w, req, s)
	case s == nil:
		w.WriteHeader(http.StatusMethodNotAllowed)
	default:
		if serve := s.take(req.Context(), m, s.push); serve != nil {
			serve()
		}
		w.WriteHeader(http.StatusAccepted)
	}
}
