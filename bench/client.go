package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// client is an MCP client that does as little as it can, so that it hides little.
type client struct {
	modern bool
	lastID atomic.Int64
	// exchange sends a message and returns the response to id, or nothing if id is empty.
	exchange func(m *mcp.Message) ([]byte, error)
}

// request returns a method's result.
func (c *client) request(method string, params rawjson.Value) (rawjson.Value, error) {
	if c.modern {
		params = rawjson.Set(params, rawjson.Value(`{"`+mcp.MetaVersion+`":"`+mcp.Modern+`","`+mcp.MetaCapabilities+`":{}}`), "_meta")
	}
	m := &mcp.Message{ID: rawjson.Number(c.lastID.Add(1)), Method: method, Params: params}
	response, err := c.exchange(m)
	if err != nil {
		return nil, err
	}
	if result := rawjson.Get(response, "result"); result != nil && bytes.Equal(rawjson.Get(response, "id"), m.ID) {
		return result, nil
	}
	return nil, fmt.Errorf("%s failed: %.400s", method, response)
}

// call returns a tool's result, which may have isError.
func (c *client) call(tool, args string) (rawjson.Value, error) {
	return c.request("tools/call", rawjson.Value(`{"name":"`+tool+`","arguments":`+args+`}`))
}

// expect calls a tool, whose result must be no error and hold a text.
func (c *client) expect(tool, args, want string) error {
	result, err := c.call(tool, args)
	if err == nil && (!bytes.Contains(result, []byte(want)) || mcp.Failed(result)) {
		return fmt.Errorf("%s gave %.400s, not %.100s", tool, result, want)
	}
	return err
}

func (c *client) greet() error {
	if c.modern {
		_, err := c.request("server/discover", mcp.Empty)
		return err
	}
	_, err := c.request("initialize", rawjson.Value(`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`))
	if err == nil {
		_, err = c.exchange(&mcp.Message{Method: "notifications/initialized"})
	}
	return err
}

// stdio starts a process and connects to it.
func (e *env) stdio(cmd *exec.Cmd, modern bool) (*client, error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, e.start(cmd)); err != nil {
		return nil, err
	}
	e.onClose(func() { _ = stdin.Close() })
	var waiting sync.Map // id → chan []byte
	var writing sync.Mutex
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for lines := mcp.NewLineReader(stdout, 1<<30); ; {
			line, err := lines.Next()
			if err != nil {
				return
			}
			if reply, ok := waiting.LoadAndDelete(string(rawjson.Get(line, "id"))); ok {
				reply.(chan []byte) <- line
			}
		}
	}()
	c := &client{modern: modern, exchange: func(m *mcp.Message) ([]byte, error) {
		reply, line := make(chan []byte, 1), append(m.AppendTo(make([]byte, 0, m.Size())), '\n')
		if m.ID != nil {
			waiting.Store(string(m.ID), reply)
		}
		writing.Lock()
		_, err := stdin.Write(line)
		if writing.Unlock(); err != nil || m.ID == nil {
			return nil, err
		}
		select {
		case response := <-reply:
			return response, nil
		case <-ended:
			return nil, fmt.Errorf("%s ended", cmd.Args)
		}
	}}
	return c, c.greet()
}

// httpConn is one keep-alive connection.
type httpConn struct {
	net.Conn
	reader *bufio.Reader
}

// http connects to an endpoint. token may be empty.
func (e *env) http(endpoint, token string, modern bool) (*client, error) {
	u, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	head := "POST " + u.RequestURI() + " HTTP/1.1\r\nHost: " + u.Host + "\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
	if token != "" {
		head += "Authorization: Bearer " + token + "\r\n"
	}
	idle := make(chan *httpConn, 1024)
	e.onClose(func() {
		for len(idle) > 0 {
			_ = (<-idle).Close()
		}
	})
	c := &client{modern: modern, exchange: func(m *mcp.Message) (_ []byte, err error) {
		var conn *httpConn
		select {
		case conn = <-idle:
		default:
			if conn, err = dial(u); err != nil {
				return nil, err
			}
		}
		resp, body, err := conn.post(head, m, modern)
		if err != nil || resp.Close {
			_ = conn.Close()
		} else {
			idle <- conn
		}
		if err == nil && m.Method == "initialize" {
			if head += mcp.HeaderVersion + ": 2025-11-25\r\n"; resp.Header.Get(mcp.HeaderSession) != "" {
				head += mcp.HeaderSession + ": " + resp.Header.Get(mcp.HeaderSession) + "\r\n"
			}
		}
		if at := bytes.LastIndex(body[:min(len(body), 4<<10)], []byte("data: {")); at >= 0 && body[0] != '{' {
			body = body[at+len("data: "):]
		}
		return body, err
	}}
	return c, c.greet()
}

func dial(u *url.URL) (*httpConn, error) {
	conn, err := net.Dial("tcp", u.Host)
	if err == nil && u.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: u.Hostname(), RootCAs: trusted})
	}
	return &httpConn{conn, bufio.NewReader(conn)}, err
}

// reply is the part of an HTTP response that a client needs after its body is read.
type reply struct {
	Header http.Header
	Close  bool
}

func (c *httpConn) post(head string, m *mcp.Message, modern bool) (reply, []byte, error) {
	if modern {
		head += mcp.HeaderVersion + ": " + mcp.Modern + "\r\n" + mcp.HeaderMethod + ": " + m.Method + "\r\n"
		if name := rawjson.Text(rawjson.Get(m.Params, "name")); name != "" {
			head += mcp.HeaderName + ": " + name + "\r\n"
		}
	}
	body := m.AppendTo(make([]byte, 0, m.Size()))
	if _, err := c.Write(append([]byte(head+"Content-Length: "+strconv.Itoa(len(body))+"\r\n\r\n"), body...)); err != nil {
		return reply{}, nil, err
	}
	resp, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return reply{}, nil, err
	}
	defer resp.Body.Close()
	if resp.ContentLength >= 0 {
		body = make([]byte, resp.ContentLength)
		_, err = io.ReadFull(resp.Body, body)
	} else {
		body, err = io.ReadAll(resp.Body)
	}
	if err == nil && resp.StatusCode >= 300 {
		err = fmt.Errorf("HTTP %d: %.400s", resp.StatusCode, body)
	}
	return reply{resp.Header, resp.Close}, body, err
}
