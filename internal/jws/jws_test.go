package jws

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/crypto/ssh"
)

func TestEachKindOfKeyInEachFormSigns(t *testing.T) {
	_, edwards, _ := ed25519.GenerateKey(nil)
	p256, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	p384, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	large, _ := rsa.GenerateKey(rand.Reader, 2048)
	for algorithm, key := range map[jose.SignatureAlgorithm]crypto.Signer{jose.EdDSA: edwards, jose.ES256: p256, jose.ES384: p384, jose.RS256: large} {
		der, _ := x509.MarshalPKCS8PrivateKey(key)
		openSSH, _ := ssh.MarshalPrivateKey(key, "")
		for _, block := range []*pem.Block{{Type: "PRIVATE KEY", Bytes: der}, openSSH} {
			compact, err := Sign(ParsePrivate(pem.EncodeToMemory(block)), Header{Type: "test"}, "claims")
			if err != nil {
				t.Fatalf("%s from %s: %v", algorithm, block.Type, err)
			}
			signed, err := jose.ParseSignedCompact(compact, []jose.SignatureAlgorithm{algorithm})
			if err == nil {
				_, err = signed.Verify(key.Public())
			}
			if _, ours := Parse[string](compact, "test"); err != nil || (ours == nil) != (algorithm == jose.ES256) {
				t.Errorf("%s from %s: %v, and Parse gave %v", algorithm, block.Type, err, ours)
			}
		}
	}
	if ParsePrivate([]byte("no key")) != nil {
		t.Error("text was read as a key")
	}
}
