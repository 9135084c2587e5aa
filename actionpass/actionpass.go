// Package actionpass lets an MCP server check that Sluice admitted exactly the
// call that has reached it. It needs no network, only the public keys that
// `sluice pass keys` prints.
//
//	verifier := &actionpass.Verifier{
//		Audience: "https://pay.example/mcp",
//		Trust:    actionpass.TrustFile("sluice-keys.json"),
//	}
//	call, err := actionpass.ParseCall(request)
//	…
//	pass, err := verifier.Verify(call)
//
// A pass is an ES256 JWT for one call. It comes with a DPoP proof (RFC 9449),
// both in the request's _meta, and is accepted once.
package actionpass

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/rawjson"
)

// The names that are fixed on the wire.
const (
	// MetaKey is the member of _meta that holds {"token": …, "proof": …}.
	MetaKey   = "sluice/pass"
	TokenType = "actionpass+jwt"
	ProofType = "dpop+jwt"
	// ProofMethod is the proof's htm, over stdio as over HTTP.
	ProofMethod = "POST"
)

// Pass is the claims of a token. Times are Unix seconds.
type Pass struct {
	ID       string `json:"jti"` // also in Sluice's ledger
	Issuer   string `json:"iss"`
	Caller   string `json:"sub"`
	Audience string `json:"aud"`
	IssuedAt int64  `json:"iat"`
	Expires  int64  `json:"exp"`
	// Holder names the key that must sign the proof (RFC 7800).
	Holder struct {
		Thumbprint string `json:"jkt"`
	} `json:"cnf"`

	Owner  string `json:"owner,omitzero"`
	Tenant string `json:"tenant,omitzero"`

	Method string `json:"method"`
	Source string `json:"source"`
	Name   string `json:"name,omitzero"`
	// Payload is the Call.Digest of the call as sent.
	Payload string `json:"payload"`
	// Action is the digest that an approver signs.
	Action string `json:"action"`
	// Definition is the hash that the tool is pinned under.
	Definition string `json:"definition,omitzero"`
	// Provenance is what a publisher's verified signature says of the definition, if it has one.
	Provenance jsontext.Value `json:"provenance,omitzero"`
	Policy     string         `json:"policy"`
	// Approval is the id of the approval that let the call run, if it needed one.
	Approval string `json:"approval,omitzero"`
}

// Proof is the claims of a DPoP proof.
type Proof struct {
	ID        string `json:"jti"`
	Method    string `json:"htm"`
	URI       string `json:"htu"`
	IssuedAt  int64  `json:"iat"`
	TokenHash string `json:"ath"`
}

// TokenHash returns what a proof's ath holds for a token.
func TokenHash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Call is a request as a server received it.
type Call struct {
	Method string
	// Name is the tool's or prompt's, and empty for other methods.
	Name string
	// Payload is the JSON of a tool's or prompt's arguments. For other methods
	// it is the params without _meta.
	Payload []byte

	Token, Proof string
}

// ParseCall reads a JSON-RPC request.
func ParseCall(request []byte) (Call, error) {
	if err := rawjson.Check(request); err != nil {
		return Call{}, fmt.Errorf("the request is not JSON: %w", err)
	}
	method, params := rawjson.Text(rawjson.Get(request, "method")), rawjson.Get(request, "params")
	if method == "" {
		return Call{}, errors.New("this is not a JSON-RPC request: it has no method")
	}
	// encoding/json would read "Arguments" in place of the arguments that were checked.
	if hasTwin(request, "method", "params") || hasTwin(params, "name", "arguments") {
		return Call{}, errors.New("the request spells a member of the protocol in another case")
	}
	return NewCall(method, params), nil
}

func hasTwin(object []byte, members ...string) bool {
	for name := range rawjson.Members(object) {
		for _, member := range members {
			if string(name) != member && bytes.EqualFold(name, []byte(member)) {
				return true
			}
		}
	}
	return false
}

// NewCall returns the Call of a request whose params are known to be valid JSON.
func NewCall(method string, params []byte) Call {
	meta := rawjson.Get(params, "_meta", MetaKey)
	c := Call{Method: method, Token: rawjson.Text(rawjson.Get(meta, "token")), Proof: rawjson.Text(rawjson.Get(meta, "proof"))}
	if method == "tools/call" || method == "prompts/get" {
		c.Name, c.Payload = rawjson.Text(rawjson.Get(params, "name")), rawjson.Get(params, "arguments")
	} else {
		c.Payload = rawjson.Delete(params, "_meta")
	}
	return c
}

// Digest names the payload, whatever its spacing and key order. An absent one counts as {}.
func (c Call) Digest() (string, error) {
	payload := rawjson.Value(c.Payload)
	if rawjson.IsNull(payload) {
		payload = rawjson.Value(`{}`)
	}
	if err := rawjson.Check(payload); err != nil {
		return "", fmt.Errorf("the payload is not JSON: %w", err)
	}
	return rawjson.Digest("sluice/pass/v1", payload), nil
}
