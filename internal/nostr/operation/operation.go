// Package operation is NostrHost's protocol for signed operations, as both ends
// read it: the kinds, the catalogue (schema 2), and grants and delegations.
//
// Sluice adds encryption. An event tagged ["encrypted", "nip44"] carries its
// content as NIP-44 payloads, one a line, for the key in its p tag.
package operation

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"sluice/internal/nostr"
	"sluice/internal/rawjson"
)

// The kinds. An operation's id is that of its Request, and every later step names it in its first e tag.
const (
	Request   = 2200
	Approval  = 2201
	Rejection = 2202
	Started   = 2203
	Result    = 2204
	Progress  = 2205
	Parked    = 2210
	// Review is Sluice's own: an encrypted request, encrypted again for one admin.
	Review = 2211

	Grant      = 31100
	Delegation = 27236
	Revocation = 27237
)

// Window is how far from the node's clock a request may be dated.
const Window = 10 * time.Minute

// MaxContent is the most bytes of content in an event that a node takes.
const MaxContent = 100_000

// Refusal codes, in the order of the checks. Some are followed by a colon and a detail.
const (
	UnauthorizedActor = "unauthorized_actor"
	UnknownTool       = "unknown_tool"
	DigestMismatch    = "catalog_digest_mismatch"
	Unauthorized      = "unauthorized"
	InvalidArgs       = "invalid_args"
	PolicyDenied      = "policy_denied"
)

// Call is the content of a Request.
type Call struct {
	Tool   string        `json:"tool"`
	Args   rawjson.Value `json:"args,omitzero"`
	Digest string        `json:"catalog_digest,omitzero"`
}

// Outcome is the content of a Result. Reason is set if the operation never ran.
type Outcome struct {
	OK     bool          `json:"ok"`
	Result rawjson.Value `json:"result,omitzero"`
	Error  string        `json:"error,omitzero"`
	Reason string        `json:"reason,omitzero"`
	// Status is Sluice's own, and says that nobody knows whether the operation ran.
	Status string `json:"status,omitzero"`
	Digest string `json:"catalog_digest"`
}

// Actor returns whom a request acts for.
func Actor(request *nostr.Event) string { return cmp.Or(request.Tag("actor"), request.PubKey) }

// Subject returns the id of the operation that e is a step of.
func Subject(e *nostr.Event) string {
	if e.Kind == Parked && e.Tag("e") == "" && rawjson.Check([]byte(e.Content)) == nil {
		return rawjson.Text(rawjson.Get([]byte(e.Content), "request_id"))
	}
	return e.Tag("e")
}

// Answer returns an unsigned Approval or Rejection of an operation, with a note or a reason if text is not empty.
func Answer(id string, approve bool, text string) *nostr.Event {
	kind, member := Rejection, "reason"
	if approve {
		kind, member = Approval, "note"
	}
	e := nostr.NewEvent(kind, "", nostr.Tag{"e", id})
	if text != "" {
		e.Content = string(rawjson.Set(nil, rawjson.Quote(text), member))
	}
	return e
}

// Encrypted reports whether e's content is encrypted.
func Encrypted(e *nostr.Event) bool { return e.Tag("encrypted") == "nip44" }

// Encrypt encrypts the content of an unsigned event for the key in its p tag.
func Encrypt(key *nostr.Key, e *nostr.Event) error {
	conversation, err := key.Conversation(e.Tag("p"))
	if err != nil {
		return err
	}
	var payloads []string
	for part := range slices.Chunk([]byte(e.Content), nostr.MaxPlaintext) {
		payload, err := conversation.Encrypt(part)
		if err != nil {
			return err
		}
		payloads = append(payloads, payload)
	}
	e.Content, e.Tags = strings.Join(payloads, "\n"), append(e.Tags, nostr.Tag{"encrypted", "nip44"})
	return nil
}

// Content returns the JSON object in an event from or for key. Empty content is the empty object.
func Content(key *nostr.Key, e *nostr.Event) (rawjson.Value, error) {
	content := []byte(cmp.Or(e.Content, "{}"))
	if Encrypted(e) {
		peer := e.PubKey
		if peer == key.Public() {
			peer = e.Tag("p")
		}
		conversation, err := key.Conversation(peer)
		if err != nil {
			return nil, err
		}
		content = nil
		for payload := range strings.SplitSeq(e.Content, "\n") {
			part, err := conversation.Decrypt(payload)
			if err != nil {
				return nil, err
			}
			content = append(content, part...)
		}
	}
	if rawjson.CheckLoose(content) != nil || rawjson.Value(content).Kind() != '{' {
		return nil, errors.New("the content is not a JSON object with distinct keys")
	}
	return content, nil
}
