package console

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"sluice/internal/approval"
)

// authenticator signs as a browser and a passkey would, with each part open to change.
type authenticator struct {
	crypto.Signer
	kind, origin, host string
	flags              byte
}

func newAuthenticator(key crypto.Signer) authenticator {
	return authenticator{key, "webauthn.get", "http://localhost:7345", "localhost", userPresent}
}

func (a authenticator) public(t testing.TB) string {
	der, err := x509.MarshalPKIXPublicKey(a.Public())
	check(t, err)
	return encode(der)
}

func (a authenticator) assert(t testing.TB, challenge string) string {
	client := fmt.Appendf(nil, `{"type":%q,"challenge":%q,"origin":%q}`, a.kind, challenge, a.origin)
	host, digest := sha256.Sum256([]byte(a.host)), sha256.Sum256(client)
	data, hash := append(host[:], a.flags, 0, 0, 0, 0), crypto.SHA256
	if _, ok := a.Signer.(ed25519.PrivateKey); ok {
		hash = 0
	}
	signature, err := crypto.SignMessage(a.Signer, rand.Reader, append(data, digest[:]...), hash)
	check(t, err)
	return encode(data) + "." + encode(client) + "." + encode(signature)
}

func TestPasskeySignatures(t *testing.T) {
	p256, ecErr := ecdsa.GenerateKey(elliptic.P256(), nil)
	_, ed, edErr := ed25519.GenerateKey(nil)
	long, rsaErr := rsa.GenerateKey(nil, 2048)
	check(t, errors.Join(ecErr, edErr, rsaErr))
	s := &approval.Statement{What: approval.Approve, ID: "one"}
	private := []crypto.Signer{p256, ed, long}
	for i := range private {
		good := newAuthenticator(private[i])
		key, err := approval.ParseKey("passkey:localhost:AQ:" + good.public(t))
		check(t, err)
		signature := good.assert(t, challengeFor(s))
		check(t, key.Verify(s, signature))
		if key.Verify(&approval.Statement{What: approval.Approve, ID: "two"}, signature) == nil || key.Verify(s, signature[20:]) == nil {
			t.Error("a signature holds for another statement, or when cut")
		}
		for name, spoil := range map[string]func(*authenticator){
			"another key":    func(a *authenticator) { a.Signer = private[(i+1)%3] },
			"a registration": func(a *authenticator) { a.kind = "webauthn.create" },
			"another origin": func(a *authenticator) { a.origin = "https://localhost.example" },
			"another host":   func(a *authenticator) { a.host = "example" },
			"nobody present": func(a *authenticator) { a.flags = 0 },
		} {
			bad := good
			if spoil(&bad); key.Verify(s, bad.assert(t, challengeFor(s))) == nil {
				t.Errorf("%T: %s verifies", private[i], name)
			}
		}
	}
	for _, text := range []string{"passkey", "passkey:localhost:AQ:AQ", "passkey::AQ:" + newAuthenticator(ed).public(t)} {
		if _, err := approval.ParseKey(text); err == nil || errors.Is(err, approval.ErrOtherKind) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestSignedChangeServesOnce(t *testing.T) {
	c := newConsole(t)
	key := func() authenticator {
		_, private, err := ed25519.GenerateKey(nil)
		check(t, err)
		return newAuthenticator(private)
	}
	enrol := func(role Role, form url.Values) error {
		r := httptest.NewRequest(http.MethodPost, "http://localhost:7345/?"+form.Encode(), nil)
		_, err := (&visit{Console: c, me: &Person{Name: "red", Role: role}, r: r}).enrol()
		return err
	}
	first, spare := key(), key()
	form := url.Values{"name": {"red"}, "new_credential": {"AQ"}, "new_key": {first.public(t)}}
	if enrol(Approver, form) == nil {
		t.Fatal("an approver enrols a key")
	}
	check(t, enrol(Admin, form))

	signed := func(by authenticator) url.Values {
		form := url.Values{"name": {"blue"}, "new_credential": {"Ag"}, "new_key": {spare.public(t)}}
		asked, ok := errors.AsType[*challenge](enrol(Admin, form))
		if !ok {
			t.Fatal("a second key needs no signature")
		}
		form["ticket"], form["credential"], form["signature"] = []string{asked.Ticket}, []string{"AQ"}, []string{by.assert(t, asked.Challenge)}
		return form
	}
	otherPort, renamed := first, signed(first)
	otherPort.origin = "http://localhost:3000"
	renamed.Set("name", "green")
	for name, form := range map[string]url.Values{"by itself": signed(spare), "on another port": signed(otherPort), "for another name": renamed} {
		if enrol(Admin, form) == nil {
			t.Fatalf("a key is enrolled that was signed %s", name)
		}
	}
	form = signed(first)
	check(t, enrol(Admin, form))

	// With the key removed again, only the spent proposal stands in the way of a replay.
	all, err := c.desk.Approvers()
	check(t, err)
	check(t, c.desk.Remove(all[0], func(s *approval.Statement) (approval.Word, error) {
		return approval.Word{Key: all[1].Key, Signature: first.assert(t, challengeFor(s))}, nil
	}))
	replayed := enrol(Admin, form)
	form["ticket"] = signed(first)["ticket"]
	if replayed == nil || enrol(Admin, form) == nil {
		t.Error("a signature serves twice")
	}
}
