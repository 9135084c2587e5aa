package signed

import (
	"crypto/ecdsa"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"sluice/internal/jws"
	"sluice/internal/rawjson"
)

func newKey(t *testing.T, publisher string) (*ecdsa.PrivateKey, Key) {
	t.Helper()
	private, public, err := NewKey()
	if err != nil {
		t.Fatal(err)
	}
	signer, err := ParsePrivate(private)
	key, keyErr := PublisherKey(publisher, public)
	if err = errors.Join(err, keyErr); err != nil {
		t.Fatal(err)
	}
	if _, err := PublisherKey(publisher, private); err == nil {
		t.Fatal("a private key was taken into the trust store")
	}
	return signer, key
}

func claims(hash, version string, scopes ...string) Claims {
	return Claims{Server: "mcp://pay", Schema: "1", Tool: "refund", Hash: hash, Semver: version, Scopes: scopes}
}

func mustSign(t *testing.T, key *ecdsa.PrivateKey, c Claims) string {
	t.Helper()
	signature, err := Sign(key, c)
	if err != nil {
		t.Fatal(err)
	}
	return signature
}

func TestVerify(t *testing.T) {
	acme, acmeKey := newKey(t, "acme")
	other, otherKey := newKey(t, "other")
	stranger, _ := newKey(t, "acme")
	c := claims("h", "1.0.0")
	good := mustSign(t, acme, c)
	parts := strings.Split(good, ".")
	// outside signs with a second JOSE library.
	outside := func(method jwt.SigningMethod, key any, typ string) string {
		token := jwt.NewWithClaims(method, jwt.MapClaims{
			"serverIdentity": "mcp://pay", "schemaVersion": "1", "name": "refund", "definitionHash": "h", "semver": "1.0.0",
		})
		token.Header["typ"], token.Header["kid"] = typ, acmeKey.ID
		signature, err := token.SignedString(key)
		if err != nil {
			t.Fatal(err)
		}
		return signature
	}
	elsewhere, otherTool := c, c
	elsewhere.Server, otherTool.Tool = "mcp://mail", "charge"
	for name, test := range map[string]struct {
		signature string
		want      error
	}{
		"good":            {good, nil},
		"another library": {outside(jwt.SigningMethodES256, acme, tokenType), nil},
		"none":            {"", ErrUnsigned},
		"garbage":         {"a.b.c", ErrBadSignature},
		"edited":          {parts[0] + "." + base64.RawURLEncoding.EncodeToString(rawjson.From(claims("h", "2.0.0"))) + "." + parts[2], ErrBadSignature},
		"alg none":        {outside(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, tokenType), ErrBadSignature},
		"HMAC":            {outside(jwt.SigningMethodHS256, []byte(acmeKey.PEM), tokenType), ErrBadSignature},
		"another type":    {outside(jwt.SigningMethodES256, acme, "JWT"), ErrBadSignature},
		"borrowed key id": {outside(jwt.SigningMethodES256, stranger, tokenType), ErrBadSignature},
		"unknown key":     {mustSign(t, stranger, c), ErrUnknownKey},
		"wrong publisher": {mustSign(t, other, c), ErrWrongPublisher},
		"wrong server":    {mustSign(t, acme, elsewhere), ErrWrongServer},
		"altered":         {mustSign(t, acme, claims("g", "1.0.0")), ErrAltered},
		"another tool":    {mustSign(t, acme, otherTool), ErrAltered},
	} {
		if _, err := (Trust{otherKey, acmeKey}).Verify(test.signature, Want{"acme", "mcp://pay", "refund", "h"}); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
	if _, err := jwt.Parse(good, func(*jwt.Token) (any, error) { return &acme.PublicKey, nil }); err != nil {
		t.Errorf("another library refuses our signature: %v", err)
	}
	for _, version := range []string{"", "1", "1.0", "v1.0.0", "01.0.0", "1.0.0.0"} {
		if _, err := Sign(acme, claims("h", version)); err == nil {
			t.Errorf("signed the version %q", version)
		}
	}
}

func TestPublish(t *testing.T) {
	first, firstKey := newKey(t, "acme")
	second, secondKey := newKey(t, "acme")
	r := NewRegistry()
	for _, step := range []struct {
		key  *ecdsa.PrivateKey
		c    Claims
		want string // version, prior hash and scopes afterwards; empty for a refusal
	}{
		{first, claims("a", "1.0.0", "read"), "1.0.0  [read]"},
		{first, claims("a", "1.1.0"), "1.0.0  [read]"},
		{first, claims("b", "1.0.0"), ""},
		{first, claims("b", "1.2.0"), "1.2.0 a [read]"},
		{first, claims("b", "1.2.0", "write"), ""},
		{first, claims("b", "1.3.0", "write"), "1.3.0 a [write]"},
		{second, claims("b", "1.4.0"), "1.3.0 a [write]"},
	} {
		if _, err := r.Publish(step.key, step.c); (err != nil) != (step.want == "") {
			t.Fatalf("%v: %v", step.c, err)
		} else if err != nil {
			continue
		}
		p, err := Trust{firstKey, secondKey}.Verify(r.Signatures["refund"], Want{Publisher: "acme", Tool: "refund", Hash: step.c.Hash})
		if err != nil || fmt.Sprint(p.Semver, " ", p.Prior, " ", p.Scopes) != step.want || p.KeyID != jws.Thumbprint(step.key.Public()) {
			t.Fatalf("%v: got %+v, %v", step.c, p, err)
		}
	}
}

func TestAudit(t *testing.T) {
	signer, key := newKey(t, "acme")
	p, err := Trust{key}.Verify(mustSign(t, signer, claims("h", "1.0.0")), Want{Publisher: "acme", Tool: "refund", Hash: "h"})
	if err != nil {
		t.Fatal(err)
	}
	line := fmt.Sprintf(`{"kind":"call","tool":"refund","definition":"h","provenance":%s}`+"\r\n", rawjson.From(p))
	if found, err := (Trust{key}).Audit(strings.NewReader(line + line + "\n" + `{"kind":"call","status":"allowed"}`)); err != nil || found != (Audited{2, 1}) {
		t.Errorf("got %v, %v", found, err)
	}
	for _, edit := range [][2]string{{`"definition":"h"`, `"definition":"g"`}, {`"1.0.0"`, `"9.0.0"`}, {`"acme"`, `"other"`}, {`{`, `[`}} {
		if _, err := (Trust{key}).Audit(strings.NewReader(line + strings.Replace(line, edit[0], edit[1], 1))); err == nil || !strings.Contains(err.Error(), " 2") {
			t.Errorf("%q: got %v", edit, err)
		}
	}
}
