// Package relay is Hara's loopback relay: hosts dial in over HTTP, poll for one
// command at a time and post results. It has both ends, Relay and Client.
//
// A host has one slot, as the protocol has no way to claim more. Several runs
// at once take several hosts, and a Client enrols one for each of its slots.
package relay

import (
	"errors"
	"net/http"
	"strings"
	"unicode"

	"sluice/internal/source/code/host"
)

// Protocol is the tag of every message.
const Protocol = "hara.loopback-relay/0-alpha"

const (
	healthPath   = "/v0/health"
	registerPath = "/v0/host/register"
	pollPath     = "/v0/host/poll"
	resultPath   = "/v0/host/result"

	maxBody     = 1_310_720
	maxWaitMs   = 5000
	pollAfterMs = 250
)

// The reasons of a cancel.
const (
	clientCancelled  = "client-cancelled"
	deadlineExceeded = "deadline-exceeded"
)

// statusAfter returns the only status that a result may have after a cancel.
func statusAfter(reason string) string {
	if reason == deadlineExceeded {
		return host.TimedOut
	}
	return host.Cancelled
}

// message is the body of a host's request. The route's schema says which fields it has.
type message struct {
	Protocol     string           `json:"protocol"`
	Descriptor   *host.Descriptor `json:"descriptor,omitzero"`
	HostID       string           `json:"hostId,omitzero"`
	Generation   int64            `json:"generation,omitzero"`
	WaitMs       int              `json:"waitMs,omitzero"`
	Acknowledged string           `json:"acknowledgedCommandId,omitzero"`
	Result       *host.Result     `json:"result,omitzero"`
}

// command is the answer to a poll.
type command struct {
	Kind         string        `json:"kind"`
	RetryAfterMs int           `json:"retryAfterMs,omitzero"`
	ID           string        `json:"commandId,omitzero"`
	Request      *host.Request `json:"request,omitzero"`
	RequestID    string        `json:"requestId,omitzero"`
	Reason       string        `json:"reason,omitzero"`
}

// Codes of the relay's errors, beside those that it shares with package host.
const (
	invalidRequest    = "invalid_request"
	badToken          = "authentication_failed"
	badOrigin         = "origin_forbidden"
	badMethod         = "method_not_allowed"
	tooLarge          = "body_too_large"
	notFound          = "not_found"
	requestUnknown    = "request_unknown"
	staleGeneration   = "host_generation_stale"
	manifestChanged   = "host_manifest_changed"
	terminalCollision = "terminal_collision"
	closed            = "relay_closed"
)

func httpStatus(code string) int {
	switch code {
	case invalidRequest, host.Incompatible:
		return http.StatusBadRequest
	case badToken:
		return http.StatusUnauthorized
	case badOrigin:
		return http.StatusForbidden
	case notFound, requestUnknown:
		return http.StatusNotFound
	case badMethod:
		return http.StatusMethodNotAllowed
	case host.Collision, staleGeneration, manifestChanged, terminalCollision:
		return http.StatusConflict
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case closed:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// CheckToken reports why a token cannot guard a relay.
func CheckToken(token string) error {
	if len(token) < 16 || strings.ContainsFunc(token, unicode.IsSpace) {
		return errors.New("a token needs at least 16 bytes and no white space; `openssl rand -hex 24` makes one")
	}
	return nil
}
