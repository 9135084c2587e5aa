package mcp

import (
	"cmp"
	"errors"
	"fmt"

	"sluice/internal/rawjson"
)

// Error codes of JSON-RPC and MCP.
const (
	ParseError     = -32700
	InvalidRequest = -32600
	MethodNotFound = -32601
	InvalidParams  = -32602
	InternalError  = -32603

	ResourceNotFound   = -32002 // legacy only
	URLElicitation     = -32042 // legacy only
	HeaderMismatch     = -32020
	MissingCapability  = -32021
	UnsupportedVersion = -32022
)

// Error codes of our own, outside the range that the protocol reserves.
const (
	// Refused is a gate's refusal of anything but a tool call, which gets a result instead.
	Refused = -31001
	// OverLimit reports a limit of size, rate or number.
	OverLimit = -31002
)

// Error is a JSON-RPC error object, kept as it was written.
type Error struct{ Raw rawjson.Value }

// Errorf returns an Error with a code and a message.
func Errorf(code int64, format string, args ...any) *Error {
	raw := rawjson.Set(nil, rawjson.Number(code), "code")
	return &Error{rawjson.Set(raw, rawjson.Quote(fmt.Sprintf(format, args...)), "message")}
}

// With returns a copy of e with one member set.
func (e *Error) With(v rawjson.Value, path ...string) *Error {
	return &Error{rawjson.Set(e.Raw, v, path...)}
}

func (e *Error) Error() string { return rawjson.Text(rawjson.Get(e.Raw, "message")) }

// Code returns the JSON-RPC code of err. It is 0 only if err is not an *Error:
// a peer's error with no code, or the code 0, is still its answer.
func Code(err error) int64 {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return 0
	}
	code, _ := rawjson.Int(rawjson.Get(e.Raw, "code"))
	return cmp.Or(code, InternalError)
}
