package console

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"sluice/internal/approval"
)

func init() { approval.RegisterKind(parsePasskey) }

// passkey is a WebAuthn credential as an approver's key: passkey:HOST:ID:KEY,
// with its id and its DER public key in base64url.
type passkey struct {
	host, id  string
	der       []byte
	algorithm x509.SignatureAlgorithm
	// holder wraps the public key, for the library to check signatures with.
	holder *x509.Certificate
}

func encode(b []byte) string { return base64.RawURLEncoding.EncodeToString(b) }

func decode(text string) ([]byte, error) { return base64.RawURLEncoding.DecodeString(text) }

func parsePasskey(text string) (approval.Key, error) {
	parts := strings.Split(text, ":")
	if parts[0] != "passkey" {
		return nil, approval.ErrOtherKind
	}
	damaged := errors.New("this passkey is damaged; copy all of it from the console's Approvers page")
	if len(parts) != 4 || parts[1] == "" || strings.Trim(parts[1], "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		return nil, damaged
	}
	id, idErr := decode(parts[2])
	der, derErr := decode(parts[3])
	public, err := x509.ParsePKIXPublicKey(der)
	if errors.Join(idErr, derErr, err) != nil || len(id) == 0 || len(id) > 1023 {
		return nil, damaged
	}
	k := &passkey{host: parts[1], id: encode(id), holder: &x509.Certificate{PublicKey: public}}
	switch public := public.(type) {
	case ed25519.PublicKey:
		k.algorithm = x509.PureEd25519
	case *ecdsa.PublicKey:
		if public.Curve == elliptic.P256() {
			k.algorithm = x509.ECDSAWithSHA256
		}
	case *rsa.PublicKey:
		if public.N.BitLen() >= 2048 {
			k.algorithm = x509.SHA256WithRSA
		}
	}
	if k.algorithm == x509.UnknownSignatureAlgorithm {
		return nil, errors.New("a passkey must be P-256, Ed25519, or RSA of 2048 bits or more")
	}
	k.der, err = x509.MarshalPKIXPublicKey(public)
	return k, err
}

// asPasskey returns nil for a key of another kind.
func asPasskey(text string) *passkey {
	key, _ := parsePasskey(text)
	k, _ := key.(*passkey)
	return k
}

func (k *passkey) String() string { return "passkey:" + k.host + ":" + k.id + ":" + encode(k.der) }

// Fingerprint is the key's short name.
func (k *passkey) Fingerprint() string {
	sum := sha256.Sum256([]byte(k.String()))
	return "passkey:" + k.host + ":" + encode(sum[:15])
}

// challengeFor is what a passkey is given to sign, so that its signature covers the whole statement.
func challengeFor(s *approval.Statement) string {
	sum := sha256.Sum256(append([]byte("sluice/passkey/v1\n"), s.Bytes()...))
	return encode(sum[:])
}

// assertion is a passkey's signature: authenticator data, client data and the
// signature itself, each in base64url, with dots between.
type assertion struct {
	authenticator, clientJSON, signature []byte

	client struct {
		Type        string `json:"type"`
		Challenge   string `json:"challenge"`
		Origin      string `json:"origin"`
		CrossOrigin bool   `json:"crossOrigin"`
	}
}

// Authenticator data starts with a hash of the host name, a byte of flags and a counter.
const (
	flagsAt, authenticatorSize = sha256.Size, sha256.Size + 5
	userPresent                = 1
)

func parseAssertion(text string) (*assertion, error) {
	if len(text) > 8<<10 {
		return nil, errors.New("it is over 8 KiB, which no passkey's signature is")
	}
	a, parts := new(assertion), strings.Split(text, ".")
	if len(parts) == 3 {
		var errs [3]error
		a.authenticator, errs[0] = decode(parts[0])
		a.clientJSON, errs[1] = decode(parts[1])
		a.signature, errs[2] = decode(parts[2])
		if errors.Join(errs[:]...) == nil && len(a.authenticator) >= authenticatorSize && json.Unmarshal(a.clientJSON, &a.client) == nil {
			return a, nil
		}
	}
	return nil, errors.New("it is not a passkey's signature")
}

// Verify implements approval.Key. It needs no counter: a statement serves once, and synced passkeys keep none.
func (k *passkey) Verify(s *approval.Statement, signature string) error {
	a, err := parseAssertion(signature)
	if err != nil {
		return err
	}
	origin, err := url.Parse(a.client.Origin)
	host, client := sha256.Sum256([]byte(k.host)), sha256.Sum256(a.clientJSON)
	switch {
	case a.client.Type != "webauthn.get" || a.client.Challenge != challengeFor(s):
		return errors.New("the passkey signed something else")
	case err != nil || origin.Hostname() != k.host || a.client.CrossOrigin || !bytes.HasPrefix(a.authenticator, host[:]):
		return errors.New("the passkey signed for another site")
	case a.authenticator[flagsAt]&userPresent == 0:
		return errors.New("the passkey signed with nobody present")
	}
	return k.holder.CheckSignature(k.algorithm, append(a.authenticator, client[:]...), a.signature)
}
