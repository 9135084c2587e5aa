package pass

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"sluice/actionpass"
	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

const audience = "https://pay.example/mcp"

type fixture struct {
	*testing.T
	*home.State
	issuer *Issuer
}

func setUp(t *testing.T) fixture {
	state := sluicetest.State(t)
	return fixture{t, state, NewIssuer(state.Store, state.Keys)}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// issue returns a pass's id, and the call as a server would parse it.
func (f fixture) issue(method, params string) (string, actionpass.Call) {
	server := &config.Server{URL: "https://me:pw@pay.example/mcp?key=k", Pass: &config.Pass{Lifetime: config.Duration(time.Minute)}}
	call := Admission{ID: NewID(), Policy: "sha256:policy", Approval: "op_1", Action: &policy.Action{
		Caller: &policy.Caller{Name: "ci"}, Method: method, Args: rawjson.Value(`{}`),
		Tool: &policy.Tool{Source: policy.Source{Name: "pay"}, Name: "refund", Hash: "sha256:pin", Provenance: rawjson.Value(`{"publisher":"acme"}`)},
	}}
	sent := must(f.issuer.Issue(server, call, rawjson.Value(params)))
	return call.ID, must(actionpass.ParseCall(fmt.Appendf(nil, `{"method":%q,"params":%s}`, method, sent)))
}

func (f fixture) refund() actionpass.Call {
	_, call := f.issue("tools/call", `{"name":"refund","arguments":{"n":9007199254740992,"to":"a"},"_meta":{"sluice/pass":"the agent's own"}}`)
	return call
}

// verifier has the keys as they are now, through a file.
func (f fixture) verifier() *actionpass.Verifier {
	path := filepath.Join(f.TempDir(), "keys.json")
	if err := os.WriteFile(path, rawjson.From(must(f.issuer.Trust())), 0o600); err != nil {
		f.Fatal(err)
	}
	return &actionpass.Verifier{Audience: audience, Trust: actionpass.TrustFile(path)}
}

func (f fixture) expect(what string, v *actionpass.Verifier, c actionpass.Call, want error) {
	f.Helper()
	if _, err := v.Verify(c); !errors.Is(err, want) {
		f.Errorf("%s: got %v, want %v", what, err, want)
	}
}

var base64url = base64.RawURLEncoding

func sum(text string) string {
	hash := sha256.Sum256([]byte(text))
	return base64url.EncodeToString(hash[:])
}

// publicKey reads a JWK and computes its RFC 7638 thumbprint without go-jose.
func publicKey(jwk rawjson.Value) (*ecdsa.PublicKey, string) {
	x, y := rawjson.Text(rawjson.Get(jwk, "x")), rawjson.Text(rawjson.Get(jwk, "y"))
	point := slices.Concat([]byte{4}, must(base64url.DecodeString(x)), must(base64url.DecodeString(y)))
	return must(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), point)), sum(fmt.Sprintf(`{"crv":"P-256","kty":"EC","x":%q,"y":%q}`, x, y))
}

func TestAnotherLibraryReadsOurTokens(t *testing.T) {
	f := setUp(t)
	call, published, es256 := f.refund(), rawjson.From(must(f.issuer.Trust())), jwt.WithValidMethods([]string{"ES256"})
	claims, proof := jwt.MapClaims{}, jwt.MapClaims{}
	must(jwt.ParseWithClaims(call.Token, claims, func(token *jwt.Token) (any, error) {
		for jwk := range rawjson.Elements(rawjson.Get(published, "keys")) {
			if key, id := publicKey(jwk); id == token.Header["kid"] {
				return key, nil
			}
		}
		return nil, errors.New("unknown key")
	}, es256, jwt.WithAudience(audience), jwt.WithSubject("ci"), jwt.WithExpirationRequired(), jwt.WithIssuedAt()))
	var holder string
	header := must(jwt.ParseWithClaims(call.Proof, proof, func(token *jwt.Token) (key any, _ error) {
		key, holder = publicKey(rawjson.From(token.Header["jwk"]))
		return key, nil
	}, es256, jwt.WithIssuedAt())).Header

	payload := sha256.Sum256([]byte("sluice/pass/v1\x00" + `{"n":9007199254740992,"to":"a"}`))
	got := fmt.Sprintln(claims["cnf"], claims["payload"], claims["name"], claims["definition"], claims["provenance"], claims["policy"], claims["approval"],
		header["typ"], proof["htm"], proof["htu"], proof["ath"])
	want := fmt.Sprintf("map[jkt:%s] sha256:%x refund sha256:pin map[publisher:acme] sha256:policy op_1 dpop+jwt POST %s %s\n", holder, payload, audience, sum(call.Token))
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if strings.Contains(string(published)+string(rawjson.From(header)), `"d":`) {
		t.Error("a private key is published")
	}
}

func TestAPassFitsOneCall(t *testing.T) {
	f := setUp(t)
	v, good, other := f.verifier(), f.refund(), f.refund()
	proof := must(jwt.NewParser().DecodeSegment(strings.Split(good.Proof, ".")[1]))
	thief := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	point := must(thief.PublicKey.Bytes())
	forged := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"jti": "x", "htm": "POST", "htu": audience, "iat": rawjson.Get(proof, "iat"), "ath": sum(good.Token)})
	forged.Header["typ"] = actionpass.ProofType
	forged.Header["jwk"] = map[string]string{"kty": "EC", "crv": "P-256", "x": base64url.EncodeToString(point[1:33]), "y": base64url.EncodeToString(point[33:])}
	parts := strings.Split(good.Token, ".")
	for what, c := range map[string]struct {
		change func(*actionpass.Call)
		want   error
	}{
		"other arguments":    {func(c *actionpass.Call) { c.Payload = []byte(`{"n":9007199254740993,"to":"a"}`) }, actionpass.ErrMismatch},
		"other tool":         {func(c *actionpass.Call) { c.Name = "charge" }, actionpass.ErrMismatch},
		"other method":       {func(c *actionpass.Call) { c.Method = "prompts/get" }, actionpass.ErrMismatch},
		"no proof":           {func(c *actionpass.Call) { c.Proof = "" }, actionpass.ErrMissing},
		"other call's proof": {func(c *actionpass.Call) { c.Proof = other.Proof }, actionpass.ErrInvalid},
		"other holder":       {func(c *actionpass.Call) { c.Proof = must(forged.SignedString(thief)) }, actionpass.ErrInvalid},
		"proof as token":     {func(c *actionpass.Call) { c.Token = c.Proof }, actionpass.ErrInvalid},
		"other issuer":       {func(c *actionpass.Call) { *c = setUp(t).refund() }, actionpass.ErrInvalid},
		"edited claims": {func(c *actionpass.Call) {
			c.Token = parts[0] + "." + strings.Split(other.Token, ".")[1] + "." + parts[2]
		}, actionpass.ErrInvalid},
		"unsigned": {func(c *actionpass.Call) {
			c.Token = base64url.EncodeToString([]byte(`{"alg":"none","typ":"actionpass+jwt"}`)) + "." + parts[1] + "."
		}, actionpass.ErrInvalid},
	} {
		call := good
		c.change(&call)
		f.expect(what, v, call, c.want)
	}
	at := func(d time.Duration) *actionpass.Verifier {
		return &actionpass.Verifier{Audience: audience, Trust: v.Trust, Now: func() time.Time { return time.Now().Add(d) }}
	}
	f.expect("late", at(time.Minute+actionpass.Leeway), good, actionpass.ErrExpired)
	f.expect("early", at(-time.Hour), good, actionpass.ErrInvalid)
	f.expect("other server", &actionpass.Verifier{Audience: "urn:other", Trust: v.Trust}, good, actionpass.ErrMismatch)

	good.Payload = []byte(`{ "to": "a", "n": 9007199254740992 }`)
	f.expect("after all the refusals", v, good, nil)
	f.expect("again", v, good, actionpass.ErrReplayed)

	_, read := f.issue("resources/read", `{"uri":"file:///a"}`)
	elsewhere := read
	elsewhere.Payload = []byte(`{"uri":"file:///b"}`)
	f.expect("other resource", v, elsewhere, actionpass.ErrMismatch)
	f.expect("resource", v, read, nil)

	if _, err := actionpass.ParseCall([]byte(`{"method":"tools/call","params":{"arguments":{},"Arguments":{"n":1}}}`)); err == nil {
		t.Error("a second spelling of arguments is accepted")
	}
}

func TestAPassIsSpentOnceAmongVerifiers(t *testing.T) {
	f := setUp(t)
	call, trust, dir := f.refund(), f.verifier().Trust, t.TempDir()
	if err := actionpass.SpendIn(dir)("old", time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	var accepted atomic.Int32
	var racing sync.WaitGroup
	for range 8 {
		racing.Go(func() {
			v := &actionpass.Verifier{Audience: audience, Trust: trust, Spend: actionpass.SpendIn(dir)}
			if _, err := v.Verify(call); err == nil {
				accepted.Add(1)
			} else if !errors.Is(err, actionpass.ErrReplayed) {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if kept := must(os.ReadDir(dir)); accepted.Load() != 1 || len(kept) != 1 {
		t.Errorf("accepted %d times, and kept %v", accepted.Load(), kept)
	}
}

func TestRotationAndRevocation(t *testing.T) {
	f := setUp(t)
	stale, first := f.verifier(), f.refund()
	must(f.issuer.Rotate(f.Ledger, "me"))
	f.expect("the next key, at a server that was not told", stale, f.refund(), nil)
	f.expect("a pass from before", f.verifier(), first, nil)
	must(f.issuer.Rotate(f.Ledger, "me"))
	f.expect("a key that the server never got", stale, f.refund(), actionpass.ErrInvalid)
	f.expect("a retired key", f.verifier(), first, actionpass.ErrInvalid)

	id, call := f.issue("tools/call", `{"name":"refund"}`)
	f.expect("not revoked", f.verifier(), call, nil)
	if err := errors.Join(Revoke(f.Ledger, "me", id), Revoke(f.Ledger, "me", id)); err != nil {
		t.Fatal(err)
	}
	f.expect("revoked", f.verifier(), call, actionpass.ErrRevoked)
	if Revoke(f.Ledger, "me", "ap_typo") == nil {
		t.Error("a misspelt id is revoked")
	}
}

func TestAudienceHoldsNoReference(t *testing.T) {
	for _, address := range []string{"", "${URL}", "https://${HOST}/mcp", "https://pay.example/${secret:work/key}/mcp"} {
		if got := Audience("my pay", &config.Server{URL: address, Pass: &config.Pass{}}); got != "urn:sluice:source:my%20pay" {
			t.Errorf("%q gives %q", address, got)
		}
	}
}
