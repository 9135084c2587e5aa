// Package nostr is as much of Nostr as signed operations need: events and
// filters (NIP-01), keys (NIP-19), a relay client that authenticates (NIP-42),
// encryption (NIP-44) and remote signers (NIP-46).
//
// A public key is always 64 lower-case hex digits. Nothing that a relay sends
// is to be believed before Event.Verify.
package nostr

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strings"
	"sync"

	"github.com/btcsuite/btcd/btcec/v2"
	"github.com/btcsuite/btcd/btcec/v2/schnorr"
	"github.com/btcsuite/btcd/btcutil/bech32"
)

// Signer signs as one key, which may be held elsewhere.
type Signer interface {
	// Public returns the key that signs.
	Public() string
	// SignEvent fills in e's author, id and signature.
	SignEvent(ctx context.Context, e *Event) error
}

// Key is a secret key.
type Key struct {
	secret *btcec.PrivateKey
	public string

	mu            sync.Mutex
	conversations map[string]Conversation
}

// NewKey returns the key with these 32 secret bytes.
func NewKey(secret []byte) (*Key, error) {
	var scalar btcec.ModNScalar
	if len(secret) != 32 || scalar.SetByteSlice(secret) || scalar.IsZero() {
		return nil, errors.New("the secret key is not a valid secp256k1 key")
	}
	private := btcec.PrivKeyFromScalar(&scalar)
	public := hex.EncodeToString(schnorr.SerializePubKey(private.PubKey()))
	return &Key{secret: private, public: public, conversations: map[string]Conversation{}}, nil
}

// GenerateKey returns a fresh key.
func GenerateKey() *Key {
	for secret := make([]byte, 32); ; {
		rand.Read(secret)
		if key, err := NewKey(secret); err == nil {
			return key
		}
	}
}

// ParseKey reads a secret key in hex or as nsec. Its errors never quote text.
func ParseKey(text string) (*Key, error) {
	secret, ok := decodeKey(text, "nsec")
	if !ok {
		return nil, errors.New("a secret key is 64 hex digits or starts with nsec1")
	}
	return NewKey(secret)
}

// ParsePublic reads a public key in hex or as npub. Its errors never quote text.
func ParsePublic(text string) (string, error) {
	public, ok := decodeKey(text, "npub")
	if _, secret := decodeKey(text, "nsec"); secret && !ok {
		return "", errors.New("this is a secret key; give the public one, which starts with npub1")
	} else if !ok {
		return "", errors.New("a public key is 64 hex digits or starts with npub1")
	}
	return hex.EncodeToString(public), nil
}

func decodeKey(text, prefix string) ([]byte, bool) {
	text = strings.TrimSpace(text)
	if b, err := hex.DecodeString(text); err == nil {
		return b, len(b) == 32
	}
	found, b, err := bech32.DecodeToBase256(strings.TrimPrefix(text, "nostr:"))
	return b, err == nil && found == prefix && len(b) == 32
}

// Npub returns a public key in the form that people exchange.
func Npub(public string) string {
	b, _ := hex.DecodeString(public)
	npub, _ := bech32.EncodeFromBase256("npub", b) // fails on no input
	return npub
}

// URI returns a public key as a caller's name, which no token can have.
func URI(public string) string { return "nostr:" + Npub(public) }

// IsID reports whether s has the form of an event id or a public key.
func IsID(s string) bool { return len(s) == 64 && isHex(s) }

func isHex(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return (r < '0' || r > '9') && (r < 'a' || r > 'f') })
}

// Public implements Signer.
func (k *Key) Public() string { return k.public }

// Secret returns the key's 32 bytes.
func (k *Key) Secret() []byte { return k.secret.Serialize() }

// Sign fills in e's author, id and signature, and returns e.
func (k *Key) Sign(e *Event) *Event {
	e.PubKey = k.public
	id := e.hash()
	var aux [32]byte
	rand.Read(aux[:])
	e.ID, e.Sig = hex.EncodeToString(id[:]), hex.EncodeToString(k.sign(id[:], aux))
	return e
}

// sign skips the library's check of its own signature, which triples the cost.
// That check guards a repeated nonce against faults, and aux keeps ours fresh.
func (k *Key) sign(hash []byte, aux [32]byte) []byte {
	sig, err := schnorr.Sign(k.secret, hash, schnorr.CustomNonce(aux), schnorr.FastSign())
	if err != nil {
		panic(err) // only a zero key or a hash of another size fails
	}
	return sig.Serialize()
}

// SignEvent implements Signer.
func (k *Key) SignEvent(_ context.Context, e *Event) error {
	k.Sign(e)
	return nil
}

func parsePoint(public string) (*btcec.PublicKey, error) {
	b, err := hex.DecodeString(public)
	if err != nil {
		return nil, err
	}
	return schnorr.ParsePubKey(b)
}

func verify(public string, hash, signature []byte) bool {
	point, err := parsePoint(public)
	if err != nil {
		return false
	}
	// The library reduces an s that BIP-340 refuses, which shows when it is written back.
	sig, err := schnorr.ParseSignature(signature)
	return err == nil && string(sig.Serialize()) == string(signature) && sig.Verify(hash, point)
}
