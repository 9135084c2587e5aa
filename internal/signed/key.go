package signed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"

	"sluice/internal/jws"
)

// NewKey returns a publisher's private and public key, as PEM.
func NewKey() (private, public []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	public, err = publicPEM(&key.PublicKey)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), public, err
}

func publicPEM(key *ecdsa.PublicKey) ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), err
}

// ParsePrivate reads a P-256 key in PEM.
func ParsePrivate(text []byte) (*ecdsa.PrivateKey, error) {
	if key, ok := jws.ParsePrivate(text).(*ecdsa.PrivateKey); ok && key.Curve == elliptic.P256() {
		return key, nil
	}
	return nil, errors.New("this is not a P-256 private key in PEM; `sluice publisher keygen` makes one")
}

// ParsePublic reads a P-256 public key in PEM.
func ParsePublic(text []byte) (*ecdsa.PublicKey, error) {
	if jws.ParsePrivate(text) != nil {
		return nil, errors.New("this is a private key, which only its publisher should hold; use the .pub file")
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		if key, ok := parsed.(*ecdsa.PublicKey); ok && key.Curve == elliptic.P256() {
			return key, nil
		}
	}
	return nil, errors.New("this is not a P-256 public key in PEM; use the .pub file that `sluice publisher keygen` wrote")
}
