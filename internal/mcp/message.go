// Package mcp is the Model Context Protocol as raw messages: parsing, framing,
// and what differs between its revisions. It decodes only the members that a
// gateway owns, and leaves every other byte alone.
package mcp

import (
	"bytes"
	"errors"
	"fmt"

	"sluice/internal/rawjson"
)

// Message is one JSON-RPC request, notification or response. Its values point
// into the bytes that it was parsed from.
type Message struct {
	ID     rawjson.Value
	Method string
	Params rawjson.Value
	Result rawjson.Value
	Error  rawjson.Value
}

// IsRequest reports whether m expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether m answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// Parse reads a message from a host. On failure the error is an *Error, and
// the message still has its ID if one could be found.
func Parse(b []byte) (Message, error) { return parse(b, rawjson.Check(b)) }

// ParseFromServer is Parse, but lets broken Unicode through.
func ParseFromServer(b []byte) (Message, error) { return parse(b, rawjson.CheckLoose(b)) }

func parse(b []byte, invalid error) (Message, error) {
	if invalid != nil {
		return Salvage(b), Errorf(ParseError, "the message is not acceptable JSON: %v", invalid)
	}
	var m Message
	var version, method rawjson.Value
	for name, value := range rawjson.Members(b) {
		switch string(name) {
		case "jsonrpc":
			version = value
		case "id":
			m.ID = value
		case "method":
			method = value
		case "params":
			m.Params = value
		case "result":
			m.Result = value
		case "error":
			m.Error = value
		default:
			if err := caseTwin(name, envelopeMembers); err != nil {
				return Salvage(b), Errorf(InvalidRequest, "%v", err)
			}
		}
	}
	if rawjson.IsNull(m.Params) {
		m.Params = nil
	}
	if rawjson.IsNull(m.Error) {
		m.Error = nil
	}
	m.Method = rawjson.Text(method)
	var problem string
	switch {
	case m.ID != nil && !validID(m.ID) && (m.Error == nil || !rawjson.IsNull(m.ID)):
		m.ID, problem = nil, "its id must be a string or a number"
	case string(version) != `"2.0"`:
		problem = `it must be an object with "jsonrpc": "2.0"`
	case m.Method == "" && (method != nil || m.Error == nil && (m.Result == nil || m.ID == nil)):
		problem = "it needs a method, or an id with a result or an error"
	case m.Params != nil && m.Params[0] != '{':
		problem = "its params must be an object"
	default:
		return m, nil
	}
	return m, Errorf(InvalidRequest, "the message is not valid JSON-RPC: %s", problem)
}

func validID(id rawjson.Value) bool {
	return len(id) > 0 && (id[0] == '"' || id[0] == '-' || id[0] >= '0' && id[0] <= '9')
}

// Salvage finds the id and method in a message that is cut short or invalid,
// so that an error can reach whoever is waiting.
func Salvage(b []byte) Message {
	var m Message
	for name, value := range rawjson.Members(b) {
		switch {
		case string(name) == "id" && m.ID == nil && validID(value) && rawjson.Check(value) == nil:
			m.ID = value
		case string(name) == "method" && m.Method == "":
			m.Method = rawjson.Text(value)
		}
	}
	return m
}

var (
	envelopeMembers = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	paramsMembers   = []string{"name", "arguments", "uri", "_meta", "task", "taskId", "ref", "inputResponses", "requestState"}
)

// CheckParams refuses a member that differs only by case from one that the
// gate reads: a Go server would take Name for name.
func CheckParams(params rawjson.Value) error {
	for name := range rawjson.Members(params) {
		if err := caseTwin(name, paramsMembers); err != nil {
			return Errorf(InvalidParams, "%v", err)
		}
	}
	return nil
}

func caseTwin(name []byte, members []string) error {
	for _, member := range members {
		if string(name) != member && bytes.EqualFold(name, []byte(member)) {
			return fmt.Errorf("the key %q differs from %q only by case; remove it or spell it so", name, member)
		}
	}
	return nil
}

// AppendTo appends m as one line of JSON, without the line feed.
func (m *Message) AppendTo(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		dst = append(append(dst, `,"id":`...), m.ID...)
	}
	if m.Method != "" {
		dst = rawjson.AppendQuote(append(dst, `,"method":`...), m.Method)
	}
	switch {
	case m.Params != nil:
		dst = append(append(dst, `,"params":`...), m.Params...)
	case m.Error != nil:
		dst = append(append(dst, `,"error":`...), m.Error...)
	case m.Result != nil:
		dst = append(append(dst, `,"result":`...), m.Result...)
	}
	// In valid JSON a line break is only ever spacing, and it would end the frame.
	for _, lineBreak := range []byte{'\n', '\r'} {
		for rest := dst[start:]; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return append(dst, '}')
}

// Size is about how many bytes AppendTo adds.
func (m *Message) Size() int {
	return 64 + len(m.ID) + len(m.Method) + len(m.Params) + len(m.Result) + len(m.Error)
}

// Response answers the request id with a result, or with err if it is not nil.
func Response(id, result rawjson.Value, err error) *Message {
	if id == nil {
		id = rawjson.Value("null")
	}
	if err == nil {
		return &Message{ID: id, Result: result}
	}
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = Errorf(InternalError, "%v", err)
	}
	return &Message{ID: id, Error: e.Raw}
}

// Outcome returns a response's result or its error.
func (m *Message) Outcome() (rawjson.Value, error) {
	if m.Error != nil {
		return nil, &Error{m.Error}
	}
	return m.Result, nil
}
