// Package haidaa is the wire format of HAIDAA's evidence protocol, profile
// dsm-pilot-v0: signed events, hash-chained receipts and project commands.
// It touches no network and no store.
//
// Admitted (has a receipt), published (served to anyone) and true never imply
// each other, and nothing here asserts the last.
package haidaa

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"filippo.io/edwards25519"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"sluice/internal/rawjson"
)

// Profile names the protocol that this package speaks.
const Profile = "dsm-pilot-v0"

// ZeroHash precedes the first link of a chain.
const ZeroHash = "sha256:0000000000000000000000000000000000000000000000000000000000000000"

const (
	maxDepth    = 16
	maxMembers  = 256
	maxElements = 64
	maxInteger  = 1<<53 - 1
	timeLayout  = "2006-01-02T15:04:05.000Z"
)

// Strict reports why raw is not one JSON value of the protocol's narrow
// profile, in which every parser reads the same thing.
func Strict(raw []byte) error {
	if bytes.HasPrefix(raw, []byte("\uFEFF")) {
		return errors.New("it starts with a byte order mark; save it as UTF-8 without one")
	}
	if err := rawjson.Check(raw); err != nil {
		return err
	}
	return narrow(bytes.TrimSpace(raw), 0)
}

func narrow(v jsontext.Value, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("it nests deeper than %d levels", maxDepth)
	}
	count := 0
	switch v.Kind() {
	case '{':
		for _, member := range rawjson.Members(v) {
			if count++; count > maxMembers {
				return fmt.Errorf("an object has more than %d members", maxMembers)
			} else if err := narrow(member, depth+1); err != nil {
				return err
			}
		}
	case '[':
		for element := range rawjson.Elements(v) {
			if count++; count > maxElements {
				return fmt.Errorf("an array has more than %d elements", maxElements)
			} else if err := narrow(element, depth+1); err != nil {
				return err
			}
		}
	case '0':
		if n, err := strconv.ParseInt(string(v), 10, 64); err != nil || n > maxInteger || n < -maxInteger || string(v) == "-0" {
			return errors.New("a number is not a plain integer within ±(2^53-1)")
		}
	}
	return nil
}

// preimage is what is both hashed and signed.
func preimage(domain string, body rawjson.Value) []byte {
	return rawjson.AppendCanonical(append(append(make([]byte, 0, len(domain)+1+len(body)), domain...), '\n'), body)
}

// Hash returns the SHA-256 of b in the protocol's notation.
func Hash(b []byte) string {
	sum := sha256.Sum256(b)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Encode returns b as unpadded base64url.
func Encode(b []byte) string { return base64.RawURLEncoding.EncodeToString(b) }

// decode takes only the one spelling that Encode gives.
func decode(s string) ([]byte, bool) {
	b, err := base64.RawURLEncoding.DecodeString(s)
	return b, err == nil && Encode(b) == s
}

// KeyID names the public half of key.
func KeyID(key ed25519.PrivateKey) string {
	return "ed25519:" + Encode(key.Public().(ed25519.PublicKey))
}

func publicKey(id string) ([]byte, bool) {
	text, prefixed := strings.CutPrefix(id, "ed25519:")
	key, ok := decode(text)
	return key, prefixed && ok && len(key) == ed25519.PublicKeySize
}

func sign(key ed25519.PrivateKey, message []byte) string { return Encode(ed25519.Sign(key, message)) }

// verify is strict Ed25519. ed25519.Verify wants S below the group order and R
// equal to the canonical encoding of SB - kA, which is in the prime-order
// subgroup whenever the key is. That leaves the key, and R as the identity.
func verify(keyID string, message []byte, signature string) bool {
	key, keyOK := publicKey(keyID)
	sig, sigOK := decode(signature)
	identity := [32]byte{1}
	return keyOK && sigOK && primeOrder([32]byte(key)) && ed25519.Verify(key, message, sig) && [32]byte(sig) != identity
}

// lastGoodKey saves half the work on a chain, which has one signer.
var lastGoodKey atomic.Pointer[[32]byte]

func primeOrder(key [32]byte) bool {
	if last := lastGoodKey.Load(); last != nil && *last == key {
		return true
	}
	p, err := new(edwards25519.Point).SetBytes(key[:])
	if err != nil || [32]byte(p.Bytes()) != key || p.Equal(edwards25519.NewIdentityPoint()) == 1 {
		return false
	}
	// A scalar cannot hold the order L, so LP = 0 is tested as (L-1)P = -P.
	zero := edwards25519.NewScalar()
	one, _ := edwards25519.NewScalar().SetCanonicalBytes((&[32]byte{1})[:])
	product := new(edwards25519.Point).VarTimeDoubleScalarBaseMult(one.Negate(one), p, zero)
	if product.Equal(new(edwards25519.Point).Negate(p)) != 1 {
		return false
	}
	lastGoodKey.Store(&key)
	return true
}

// Time returns t in the protocol's one layout.
func Time(t time.Time) string { return t.UTC().Format(timeLayout) }

// UUID lays out the first 16 bytes of b as a version 4 UUID.
func UUID(b []byte) string {
	return uuid.Must(uuid.NewRandomFromReader(bytes.NewReader(b))).String()
}

// NewUUID returns a random UUID.
func NewUUID() string { return uuid.NewString() }

func random16() []byte {
	b := make([]byte, 16)
	rand.Read(b)
	return b
}

// Error is a refusal with the protocol's code for it, and the HTTP status that goes with that.
type Error struct {
	Status  int
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Errorf returns an *Error.
func Errorf(status int, code, format string, args ...any) error {
	return &Error{status, code, fmt.Sprintf(format, args...)}
}

// Code returns the code of an *Error in err's chain, or "".
func Code(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

var (
	// ErrNotFound is the one answer for what is unknown, unpublished or private.
	ErrNotFound = Errorf(404, "not_found", "there is nothing by that id that you may read")
	// ErrRestart refuses a snapshot that is no longer the newest.
	ErrRestart = Errorf(409, "publication_changed_restart", "the published records have changed; drop the earlier pages and start again without a snapshot")
	// ErrProjectRestart is ErrRestart for a project's head.
	ErrProjectRestart = Errorf(409, "project_changed_restart", "the project has changed; start again from its new head")
)
