// Package keys holds Sluice's own private keys. They live outside the store,
// so that the store alone reveals no secret and can sign nothing.
//
// Each key is derived from one root by its purpose, such as "ledger".
package keys

import (
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"

	"golang.org/x/crypto/chacha20poly1305"
)

// Ring is an unlocked set of keys.
type Ring struct {
	root       []byte
	protection Protection
}

const rootSize = 32

// New returns a ring with a fresh root, kept in memory only.
func New() *Ring {
	r := &Ring{root: make([]byte, rootSize)}
	rand.Read(r.root)
	return r
}

// Seed returns 32 secret bytes for a purpose.
func (r *Ring) Seed(purpose string) []byte {
	return must(hkdf.Expand(sha256.New, r.root, "sluice/key/v1 "+purpose, 32))
}

// Ed25519 returns the signing key for a purpose.
func (r *Ring) Ed25519(purpose string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(r.Seed(purpose))
}

// ES256 returns the P-256 signing key for a purpose.
func (r *Ring) ES256(purpose string) *ecdsa.PrivateKey {
	for { // one seed in 2^32 is not a valid scalar
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), r.Seed(purpose)); err == nil {
			return key
		}
		purpose += "+"
	}
}

// Box encrypts and authenticates data that only Sluice reads back.
type Box struct{ aead cipher.AEAD }

// Box returns the Box for a purpose.
func (r *Ring) Box(purpose string) Box { return Box{must(chacha20poly1305.NewX(r.Seed(purpose)))} }

// Seal encrypts plain and binds it to context, which Open must be given too.
func (b Box) Seal(plain, context []byte) []byte {
	nonce := make([]byte, b.aead.NonceSize(), b.aead.NonceSize()+len(plain)+b.aead.Overhead())
	rand.Read(nonce)
	return b.aead.Seal(nonce, nonce, plain, context)
}

// ErrDamaged reports sealed data that was altered, moved, or sealed under other keys.
var ErrDamaged = errors.New("the encrypted data is damaged or belongs to other keys")

// Open reverses Seal.
func (b Box) Open(sealed, context []byte) ([]byte, error) {
	n := b.aead.NonceSize()
	if len(sealed) < n {
		return nil, ErrDamaged
	}
	plain, err := b.aead.Open(nil, sealed[:n], sealed[n:], context)
	if err != nil {
		return nil, ErrDamaged
	}
	return plain, nil
}

// must is for calls that fail only on a wrong key size, which is fixed here.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
