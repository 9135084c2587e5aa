// Package jws makes and checks compact JSON Web Signatures, and reads the private keys that people bring.
package jws

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/ssh"

	"sluice/internal/rawjson"
)

// ParsePrivate reads an unencrypted RSA, EC or Ed25519 key in PEM, as OpenSSL or OpenSSH writes it. It returns nil for anything else.
func ParsePrivate(text []byte) crypto.Signer {
	key, _ := ssh.ParseRawPrivateKey(text)
	if pointer, ok := key.(*ed25519.PrivateKey); ok {
		return *pointer
	}
	signer, _ := key.(crypto.Signer)
	return signer
}

// Thumbprint returns a key's RFC 7638 thumbprint, or "" if it has none.
func Thumbprint(key crypto.PublicKey) string {
	sum, _ := (&jose.JSONWebKey{Key: key}).Thumbprint(crypto.SHA256)
	return base64.RawURLEncoding.EncodeToString(sum)
}

// Header is what a signature says of itself. Each member may be left out.
type Header struct {
	Type, KeyID string
	// WithKey puts the public key in the header, as a DPoP proof needs.
	WithKey bool
}

// Sign returns claims signed with the algorithm that goes with the key.
func Sign[T any](key crypto.Signer, h Header, claims T) (string, error) {
	algorithm := jose.EdDSA
	switch k := key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[k.Params().BitSize]
	}
	options := &jose.SignerOptions{EmbedJWK: h.WithKey}
	if h.Type != "" {
		options.WithType(jose.ContentType(h.Type))
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: h.KeyID}}, options)
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(rawjson.From(claims))
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// Unverified is a signature that has been read. Nothing in it counts until By says so.
type Unverified[T any] struct {
	Claims T
	KeyID  string
	// Key is the one in the header, or nil.
	Key crypto.PublicKey

	signed *jose.JSONWebSignature
}

// Parse reads one of Sluice's own kinds of signature. The algorithm is ours to fix, not the token's.
func Parse[T any](compact, kind string) (*Unverified[T], error) {
	signed, err := jose.ParseSignedCompact(compact, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil || signed.Signatures[0].Protected.ExtraHeaders[jose.HeaderType] != kind {
		return nil, fmt.Errorf("is not an ES256 %s", kind)
	}
	header := signed.Signatures[0].Protected
	u := &Unverified[T]{KeyID: header.KeyID, signed: signed}
	if header.JSONWebKey != nil {
		u.Key = header.JSONWebKey.Key
	}
	if json.Unmarshal(signed.UnsafePayloadWithoutVerification(), &u.Claims) != nil {
		return nil, errors.New("has malformed claims")
	}
	return u, nil
}

// By reports whether key made the signature.
func (u *Unverified[T]) By(key crypto.PublicKey) bool {
	_, err := u.signed.Verify(key)
	return err == nil
}
