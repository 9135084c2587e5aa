// Package signed lets a publisher vouch for a tool's definition, and an operator check that.
//
// A signature is a compact ES256 JWS over the definition's hash. It shows who
// published a definition and what it descends from, not that the tool is safe.
// A key counts only once a person has put it in the trust store.
package signed

import (
	"crypto/ecdsa"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"sluice/internal/jws"
	"sluice/internal/rawjson"
)

const (
	// MetaKey is the member of a tool's _meta that may hold its signature.
	MetaKey = "sluice/signature"

	tokenType    = "sluice-definition-v1"
	maxSignature = 16 << 10
)

// Claims are what a publisher signs.
type Claims struct {
	// Server and Schema are the publisher's own labels, never an operator's name for the source.
	Server string   `json:"serverIdentity"`
	Schema string   `json:"schemaVersion"`
	Tool   string   `json:"name"`
	Hash   string   `json:"definitionHash"`
	Semver string   `json:"semver"`
	Scopes []string `json:"scopes"`
	Prior  string   `json:"priorDefinitionHash,omitzero"`
}

// Provenance is what a verified signature says. It carries the signature, so
// that whoever holds the public key can check it again.
type Provenance struct {
	Publisher string `json:"publisher"`
	KeyID     string `json:"publisherKeyId"`
	Claims
	Signature string `json:"signature"`
}

// The reasons for refusing a definition. They quote nothing of it, since a model reads them.
var (
	ErrUnsigned       = errors.New("it has no signature")
	ErrBadSignature   = errors.New("its signature is not valid")
	ErrUnknownKey     = errors.New("it is signed by a key that is not in the trust store")
	ErrWrongPublisher = errors.New("it is signed by another publisher than the one expected")
	ErrWrongServer    = errors.New("it is signed for another server than the one expected")
	ErrAltered        = errors.New("it differs from the definition that was signed")
)

func (c Claims) check() error {
	core, _, _ := strings.Cut(c.Semver, "+")
	switch {
	case !semver.IsValid("v"+c.Semver) || semver.Canonical("v"+c.Semver) != "v"+core:
		return fmt.Errorf("%q is not a semantic version such as 1.4.0", c.Semver)
	case c.Server == "" || c.Schema == "":
		return errors.New("a signature needs a server identity and a schema version")
	}
	return nil
}

// Sign returns the signature over c.
func Sign(key *ecdsa.PrivateKey, c Claims) (string, error) {
	if err := c.check(); err != nil {
		return "", err
	}
	signature, err := jws.Sign(key, jws.Header{Type: tokenType, KeyID: jws.Thumbprint(key.Public())}, c)
	if len(signature) > maxSignature {
		return "", fmt.Errorf("the signature would be over %d bytes; declare fewer scopes", maxSignature)
	}
	return signature, err
}

// parse reads a signature without checking who made it.
func parse(signature string) (*jws.Unverified[Claims], error) {
	if len(signature) <= maxSignature {
		if u, err := jws.Parse[Claims](signature, tokenType); err == nil && u.Claims.check() == nil {
			return u, nil
		}
	}
	return nil, ErrBadSignature
}

// Embedded returns the signature in a definition's _meta, or "" if nothing there has the form of one.
func Embedded(definition rawjson.Value) string {
	signature := rawjson.Text(rawjson.Get(definition, "_meta", MetaKey))
	if signature == "" {
		return ""
	}
	if _, err := parse(signature); err != nil {
		return ""
	}
	return signature
}

// Want is what a signature must vouch for. An empty Server stands for any.
type Want struct{ Publisher, Server, Tool, Hash string }

// Verify returns the provenance that a signature gives, or one of the errors above.
func (t Trust) Verify(signature string, want Want) (*Provenance, error) {
	if signature == "" {
		return nil, ErrUnsigned
	}
	u, err := parse(signature)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(t, func(k Key) bool { return k.ID == u.KeyID })
	if i < 0 {
		return nil, ErrUnknownKey
	}
	switch c := u.Claims; {
	case !u.By(t[i].public):
		return nil, ErrBadSignature
	case t[i].Publisher != want.Publisher:
		return nil, ErrWrongPublisher
	case want.Server != "" && c.Server != want.Server:
		return nil, ErrWrongServer
	case c.Tool != want.Tool || c.Hash != want.Hash:
		return nil, ErrAltered
	}
	return &Provenance{t[i].Publisher, t[i].ID, u.Claims, signature}, nil
}

// Chain says how a signed version relates to the pinned one.
type Chain string

// The ways in which one version can follow another.
const (
	Continuous     Chain = "continuous"
	Broken         Chain = "broken_chain"
	NotIncremented Chain = "version_not_incremented"
)

// Follows compares c with the pinned version, of which only Hash is set if it was unsigned.
func (c Claims) Follows(pinned Claims) Chain {
	switch {
	case c.Prior != pinned.Hash && c.Hash != pinned.Hash, pinned.Server != "" && c.Server != pinned.Server:
		return Broken
	case c.Compare(pinned) <= 0:
		return NotIncremented
	}
	return Continuous
}

// Compare orders claims by their semantic versions. One without a version comes first.
func (c Claims) Compare(other Claims) int { return semver.Compare("v"+c.Semver, "v"+other.Semver) }

// AddedScopes returns the scopes that c needs and the pinned version did not.
func (c Claims) AddedScopes(pinned Claims) []string {
	return slices.DeleteFunc(slices.Clone(c.Scopes), func(s string) bool { return slices.Contains(pinned.Scopes, s) })
}
