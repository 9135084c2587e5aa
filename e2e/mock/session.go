package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
)

const metaPrefix = "io.modelcontextprotocol/"

type session struct {
	push func(raw) // for messages outside any request

	mu           sync.Mutex
	capabilities map[string]raw
	cancels      map[string]context.CancelFunc
	asked        map[string]chan message
}

func newSession(push func(raw)) *session {
	return &session{push: push, cancels: map[string]context.CancelFunc{}, asked: map[string]chan message{}}
}

// request is the params of any method, with the way to answer it.
type request struct {
	Name           string         `json:"name"`
	URI            string         `json:"uri"`
	Cursor         string         `json:"cursor"`
	TaskID         string         `json:"taskId"`
	Task           raw            `json:"task"`
	RequestID      raw            `json:"requestId"`
	Arguments      raw            `json:"arguments"`
	Capabilities   map[string]raw `json:"capabilities"`
	Notifications  raw            `json:"notifications"`
	InputResponses map[string]raw `json:"inputResponses"`
	RequestState   string         `json:"requestState"`
	Meta           map[string]raw `json:"_meta"`

	session *session
	id      raw
	send    func(raw)
}

type rpcError object

func (e rpcError) Error() string { return fmt.Sprint(e["message"]) }

var (
	errNoMethod = rpcError{"code": -32601, "message": "Method not found"}
	errSilence  = errors.New("no reply")
	handshakes  atomic.Int64
	// listeners are the modern subscriptions, as *request.
	listeners sync.Map
)

// take handles a message, and returns the work of answering it if it is a request.
func (s *session) take(ctx context.Context, m message, send func(raw)) func() {
	r := &request{session: s, id: m.ID, send: send}
	if m.Params != nil {
		check(json.Unmarshal(m.Params, r))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.Method == "" && s.asked[string(m.ID)] != nil:
		s.asked[string(m.ID)] <- m
	case m.Method == "notifications/cancelled" && s.cancels[string(r.RequestID)] != nil:
		s.cancels[string(r.RequestID)]()
	case m.Method == "initialize":
		s.capabilities = r.Capabilities
	}
	if m.Method == "" || m.ID == nil {
		return nil
	}
	if r.Capabilities = s.capabilities; *era == "modern" {
		_ = json.Unmarshal(r.Meta[metaPrefix+"clientCapabilities"], &r.Capabilities) // serve refuses a request without them
	}
	ctx, cancel := context.WithCancel(ctx)
	s.cancels[string(m.ID)] = cancel
	return func() {
		defer cancel()
		result, err := r.serve(ctx, m.Method)
		if members, ok := result.(object); ok && *era == "modern" && members["resultType"] == nil {
			members["resultType"] = "complete"
		}
		if failure, ok := errors.AsType[rpcError](err); ok {
			send(encode(message{Version: "2.0", ID: m.ID, Error: encode(failure)}))
		} else if err == nil {
			// The id goes last, as the TypeScript SDK writes it.
			send(fmt.Appendf(nil, `{"result":%s,"jsonrpc":"2.0","id":%s}`, encode(result), m.ID))
		}
	}
}

func (r *request) serve(ctx context.Context, method string) (any, error) {
	capabilities := object{
		"tools": object{"listChanged": !quirk("no-list-changed")}, "prompts": object{}, "logging": object{}, "completions": object{},
		"resources": object{"subscribe": true},
	}
	switch modern := *era == "modern"; {
	case modern && method == "initialize":
		return nil, errNoMethod
	case modern && r.Capabilities == nil:
		return nil, rpcError{"code": -32602, "message": "the request does not describe its client"}
	case modern && method == "server/discover":
		capabilities["extensions"] = object{metaPrefix + "tasks": object{}}
		return object{"supportedVersions": []string{"2026-07-28"}, "capabilities": capabilities, "instructions": *instructions}, nil
	case modern && method == "subscriptions/listen":
		listeners.Store(r, nil)
		defer listeners.Delete(r)
		r.notify("notifications/subscriptions/acknowledged", object{"notifications": r.Notifications, "_meta": object{metaPrefix + "subscriptionId": r.id}})
		<-ctx.Done()
		return nil, errSilence
	case method == "server/discover":
		return nil, refuseProbe()
	case !modern && r.Meta[metaPrefix+"protocolVersion"] != nil:
		return nil, rpcError{"code": -32600, "message": "modern _meta reached a legacy server"}
	case method == "initialize" && handshakes.Add(1) > 1 && quirk("one-handshake"):
		return nil, rpcError{"code": -32600, "message": "already initialized"}
	case method == "initialize":
		capabilities["tasks"] = object{"list": object{}, "requests": object{"tools": object{"call": object{}}}}
		return object{"protocolVersion": "2025-11-25", "capabilities": capabilities, "instructions": *instructions, "serverInfo": object{"name": "mock", "version": "1"}}, nil
	}
	return r.serveMethod(ctx, method)
}

func refuseProbe() error {
	switch {
	case quirk("probe-exit"):
		os.Exit(3)
	case quirk("probe-silent"):
		return errSilence
	case quirk("probe-invalid"):
		return rpcError{"code": -32602, "message": "Invalid request parameters"}
	}
	return errNoMethod
}

func (r *request) serveMethod(ctx context.Context, method string) (any, error) {
	switch method {
	case "tools/list":
		tools, from := r.tools(), 0
		if r.Cursor != "" {
			from, _ = strconv.Atoi(r.Cursor)
		}
		if *pageSize == 0 || from+*pageSize >= len(tools) {
			return object{"tools": tools[from:]}, nil
		}
		return object{"tools": tools[from : from+*pageSize], "nextCursor": strconv.Itoa(from + *pageSize)}, nil
	case "tools/call":
		return r.call(ctx)
	case "prompts/list":
		return object{"prompts": []object{{"name": "greet", "description": "Greets. " + *instructions}}}, nil
	case "prompts/get":
		return object{"messages": []object{{"role": "user", "content": object{"type": "text", "text": "hello " + string(r.Arguments)}}}}, nil
	case "resources/list":
		return object{"resources": []object{{"uri": *resource, "name": "note"}}}, nil
	case "resources/templates/list":
		return object{"resourceTemplates": []object{{"uriTemplate": *resource + "/{part}", "name": "part"}}}, nil
	case "resources/read":
		if r.URI == "mock://missing" {
			return nil, rpcError{"code": map[string]int{"legacy": -32002, "modern": -32602}[*era], "message": "no such resource", "data": object{"uri": r.URI}}
		}
		return object{"contents": []object{{"uri": r.URI, "text": "read " + r.URI + " " + *instructions}}}, nil
	case "completion/complete":
		return object{"completion": object{"values": []string{"one"}}}, nil
	case "tasks/get", "tasks/result", "tasks/list":
		return r.task(method), nil
	case "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe", "mock/custom":
		return object{}, nil
	}
	return nil, errNoMethod
}

func (r *request) notify(method string, params any) {
	r.send(encode(message{Version: "2.0", Method: method, Params: encode(params)}))
}

// announce sends a notification outside the request.
func (r *request) announce(method string, params object) {
	if *era == "legacy" {
		r.session.push(encode(message{Version: "2.0", Method: method, Params: encode(params)}))
	}
	for l := range listeners.Range {
		params["_meta"] = object{metaPrefix + "subscriptionId": l.(*request).id}
		l.(*request).notify(method, params)
	}
}

// ask sends the client a request, and returns its result or error.
func (r *request) ask(ctx context.Context, method string, params raw) raw {
	answer, s := make(chan message, 1), r.session
	s.mu.Lock()
	id := encode(len(s.asked))
	s.asked[string(id)] = answer
	s.mu.Unlock()
	r.send(encode(message{Version: "2.0", ID: id, Method: method, Params: params}))
	select {
	case m := <-answer:
		return append(m.Result, m.Error...)
	case <-ctx.Done():
		return nil
	}
}
