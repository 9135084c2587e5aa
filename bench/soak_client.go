package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// style is how a host speaks HTTP.
type style int

const (
	withSession style = iota
	sessionless
	modern
)

// soakMark finds the text of any call, which is <CALLER NUMBER>.
var soakMark = regexp.MustCompile(`<[a-z]+ \d+>`)

// errRefused means that a session did not open, as when its server is down.
var errRefused = errors.New("the handshake was refused")

// visitor is a host that connects, calls and leaves, often without a word. All
// of them use the same few ids and one progress token, so a mix-up would go unnoticed by id.
type visitor struct {
	*soak
	caller string
	dice   *rand.Rand

	conn   *httpConn
	style  style
	head   string
	prefix string
	lastID int64
}

// open connects to a source, through its own endpoint or the merged one.
func (v *visitor) open(style style, source string) (err error) {
	path := "/mcp/" + source
	if v.style, v.prefix, v.lastID = style, "", 0; v.dice.IntN(2) == 0 {
		path, v.prefix = "/mcp", source+"__"
	}
	v.head = " " + path + " HTTP/1.1\r\nHost: " + v.endpoint.Host + "\r\nAuthorization: Bearer " + v.tokens[v.caller] +
		"\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
	if v.conn, err = dial(v.endpoint); err != nil || style != withSession {
		return err
	}
	answer, body, err := v.post(v.message("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"soak","version":"1"}}`), time.Minute)
	if err == nil && rawjson.Get(body, "error") == nil {
		v.head += mcp.HeaderSession + ": " + answer.Header.Get(mcp.HeaderSession) + "\r\n"
		_, body, err = v.post(&mcp.Message{Method: "notifications/initialized"}, time.Minute)
	}
	if rawjson.Get(body, "error") != nil {
		v.hangUp()
		return errRefused
	}
	return err
}

func (v *visitor) message(method, params string) *mcp.Message {
	v.lastID++
	m := &mcp.Message{ID: rawjson.Number(v.lastID), Method: method, Params: rawjson.Value(params)}
	if v.style == modern {
		m.Params = rawjson.Set(rawjson.Set(m.Params, rawjson.Quote(mcp.Modern), "_meta", mcp.MetaVersion), mcp.Empty, "_meta", mcp.MetaCapabilities)
	}
	return m
}

func (v *visitor) post(m *mcp.Message, patience time.Duration) (reply, []byte, error) {
	if err := v.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return reply{}, nil, err
	}
	answer, body, err := v.conn.post("POST"+v.head, m, v.style == modern)
	if answer.Close && !errors.Is(err, os.ErrDeadlineExceeded) {
		v.hangUp()
		next, dialErr := dial(v.endpoint)
		if dialErr != nil {
			return answer, body, dialErr
		}
		v.conn = next
	}
	return answer, body, err
}

func (v *visitor) hangUp() { _ = v.conn.Close() }

// call makes a call that takes the server some time. A failure is what came instead
// of the result, as a crash may cause. An error is a fault in Sluice, or the end of patience.
func (v *visitor) call(order string, takes, patience time.Duration) (failure string, err error) {
	mark := fmt.Sprintf("<%s %d>", v.caller, v.dice.Uint64())
	meta := []string{"", `,"_meta":{"progressToken":"p"}`}[v.dice.IntN(2)]
	m := v.message("tools/call", fmt.Sprintf(`{"name":"%s%s","arguments":{"text":"%s%s","bytes":%d}%s}`,
		v.prefix, []string{"echo", "write"}[v.dice.IntN(2)], mark, order, takes.Milliseconds(), meta))
	_, body, err := v.post(m, patience)
	for _, got := range soakMark.FindAll(body, -1) {
		if string(got) != mark {
			return "", fmt.Errorf("the call %s got what belongs to %s: %s", mark, got, body)
		}
	}
	if at := bytes.LastIndex(body, []byte("data: {")); at >= 0 {
		body = body[at+len("data: "):]
	}
	switch result := rawjson.Get(body, "result"); {
	case err != nil && rawjson.Get(body, "error") != nil:
		return string(body), nil
	case err != nil:
		return "", err
	case !bytes.Equal(rawjson.Get(body, "id"), m.ID):
		return "", fmt.Errorf("the request %s was answered by %s", m.ID, body)
	case result == nil || mcp.Failed(result):
		return string(body), nil
	case !bytes.Contains(result, []byte(mark)):
		return "", fmt.Errorf("the call %s got %s", mark, body)
	}
	return "", nil
}

// once makes one call on a connection of its own.
func (v *visitor) once(style style, source, order string) (failure string, err error) {
	if err := v.open(style, source); err != nil {
		return "", err
	}
	defer v.hangUp()
	return v.call(order, 0, time.Minute)
}

// crash has a process exit in the middle of a call. All callers use the shared one, so it is picked less often.
func (v *visitor) crash() error {
	source := []string{"own", "own", "own", "own", "edited", "edited", "edited", "shared"}[v.dice.IntN(8)]
	failure, err := v.once(sessionless+style(v.dice.IntN(2)), source, soakCrash)
	if err == nil && failure == "" {
		return errors.New("a call that crashed its server was answered")
	}
	return err
}

func (v *visitor) visit() error {
	if err := v.open(style(v.dice.IntN(3)), soakSources[v.dice.IntN(len(soakSources))]); errors.Is(err, errRefused) {
		v.count("handshakes refused")
		return nil
	} else if err != nil {
		return err
	}
	defer v.hangUp()
	if v.style == withSession {
		events, err := dial(v.endpoint)
		if err != nil {
			return err
		}
		defer events.Close()
		if _, err := events.Write([]byte("GET" + v.head + "\r\n")); err != nil {
			return err
		}
	}
	if _, _, err := v.post(v.message("tools/list", "{}"), time.Minute); errors.Is(err, os.ErrDeadlineExceeded) {
		return err // any other may be a server that is down
	}
	for range 1 + v.dice.IntN(16) {
		failure, err := v.call("", time.Duration(v.dice.IntN(60))*time.Millisecond, time.Minute)
		if err != nil {
			return err
		} else if failure != "" {
			v.count("calls failed")
			time.Sleep(100 * time.Millisecond)
			break
		}
		v.count("calls answered")
	}
	return v.leave()
}

// leave does what a host does last, before its connections close.
func (v *visitor) leave() (err error) {
	const moment = 20 * time.Millisecond
	switch way := v.dice.IntN(5); {
	case way < 2:
		v.count("hosts gone in mid-call")
		_, err = v.call("", 10*moment, moment)
	case way == 2:
		v.count("hosts gone in mid-request")
		_, err = v.conn.Write([]byte("POST" + v.head + "Content-Length: 100000\r\n\r\n{"))
	case way == 3 && v.style == modern:
		v.count("hosts gone while subscribed")
		var body []byte
		if _, body, err = v.post(v.message("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`), moment); rawjson.Get(body, "error") != nil {
			return nil // its server is down
		}
	case way == 3 && v.style == withSession:
		v.count("sessions ended by their host")
		_, err = v.conn.Write([]byte("DELETE" + v.head + "\r\n"))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}
