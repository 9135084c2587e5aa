package haidaa

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/edwards25519"
	"github.com/go-json-experiment/json"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

const testNamespace = "550e8400-e29b-41d4-a716-446655440000"

var testAuthor = Author{Key: ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, 32))}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func vector(t *testing.T, name string) rawjson.Value {
	return must(os.ReadFile(sluicetest.Shared(t, "vectors/haidaa/"+name)))
}

func TestGoldenReceiptsAreReproduced(t *testing.T) {
	golden := vector(t, "receipts-golden.json")
	key := ed25519.NewKeyFromSeed(must(hex.DecodeString(at(golden, "test_seed_hex"))))
	trusted := new(Context)
	if err := json.Unmarshal(rawjson.Get(golden, "trusted_context"), trusted); err != nil {
		t.Fatal(err)
	}
	chain := &Chain{Trusted: trusted}
	for sample := range rawjson.Elements(rawjson.Get(golden, "positive")) {
		receipt := rawjson.Get(sample, "receipt")
		made := NewReceipt(key, trusted.Namespace, chain.Trusted.Predecessor, at(receipt, "body", "event_id"), must(time.Parse(timeLayout, at(receipt, "body", "accepted_at"))))
		if want := receipt.Clone(); want.Compact() != nil || !bytes.Equal(made, want) {
			t.Errorf("made\n%s\nwant\n%s", made, want)
		}
		if v := chain.Next(receipt); v.Overall != Pass {
			t.Errorf("%s: %+v", at(sample, "name"), v)
		}
	}
	if p := chain.Trusted.Predecessor; p == nil || p.Sequence != "2" {
		t.Fatalf("the chain ended at %v", p)
	}
	altered := slices.Collect(rawjson.Elements(rawjson.Get(golden, "cases")))[0]
	if v := VerifyReceipt(must(hex.DecodeString(at(altered, "raw_hex"))), trusted); !slices.Equal(v.Failures, []string{at(altered, "expected_failure"), "bad_receipt_signature"}) {
		t.Errorf("the altered receipt gave %v", v.Failures)
	}
}

func TestRealRecordVerifies(t *testing.T) {
	item := slices.Collect(rawjson.Elements(rawjson.Get(vector(t, "public-event-response.json"), "items")))[0]
	r := must(ParseItem(item))
	if must(ParseEvent(r.Envelope)).ID != at(item, "event_id") || r.CanonicalBody() != at(item, "canonical_body_base64url") || r.Sequence != 17 {
		t.Errorf("read as %+v", r)
	}
	trusted := &Context{"ed25519:HE9_uD-ipemmY-kxv2Rdbbx5SnStdW6VC9U2DK_DXn0", testNamespace,
		&Checkpoint{"16", "sha256:a63a4861131e3aed0e7dd6ce3c9945865512f06cb49a82db6af13b9b91143cff"}}
	if v := VerifyReceipt(r.Receipt, trusted); v.Overall != Pass {
		t.Errorf("its receipt gave %+v", v)
	}
	if _, err := ParseItem(bytes.ReplaceAll(item, []byte("Test the raw"), []byte("Skip the raw"))); err == nil {
		t.Error("an altered record was taken")
	}
	lied := must(ParseItem(rawjson.Set(item, rawjson.Quote("a lie"), "content", "attributes", "title")))
	if lied.Title() != r.Title() {
		t.Errorf("the unsigned title %q won", lied.Title())
	}
	if err := validator(envelopeShape())(r.Envelope); err != nil {
		t.Errorf("the advertised schema refuses it: %v", err)
	}
}

func TestReceiptFailures(t *testing.T) {
	key, event := testAuthor.Key, Hash(nil)
	good := NewReceipt(key, testNamespace, nil, event, time.Unix(0, 0))
	trusted := &Context{KeyID(key), testNamespace, nil}
	with := func(value string, path ...string) []byte { return rawjson.Set(good, rawjson.Value(value), path...) }
	quoted := func(s string) string { return `"` + s + `"` }
	for _, c := range []struct {
		raw  []byte
		want string
	}{
		{slices.Concat([]byte("\r\n "), good, []byte("\r\n")), ""},
		{with("\"\xff\"", "signature"), "invalid_utf8"},
		{append([]byte("\uFEFF"), good...), "invalid_json"},
		{with("0.0", "body", "version"), "invalid_json"},
		{with("1", "body", "sequence"), "receipt_schema"},
		{with(`"01"`, "body", "sequence"), "receipt_schema"},
		{with(`"9007199254740992"`, "body", "sequence"), "receipt_schema"},
		{with(`"2026-02-30T00:00:00.000Z"`, "body", "accepted_at"), "receipt_schema"},
		{with(`"2026-02-03T0:00:00,000Z"`, "body", "accepted_at"), "receipt_schema"},
		{with(quoted(event+`\n`), "receipt_hash"), "receipt_schema"},
		{with("1", "extra"), "receipt_schema"},
		{rawjson.Delete(good, "signature"), "receipt_schema"},
		{[]byte("[]"), "receipt_schema"},
		{with(quoted(strings.Repeat("B", 86)), "signature"), "invalid_encoding"},
		{with(quoted("ed25519:"+strings.Repeat("B", 43)), "body", "server_key_id"), "invalid_encoding"},
		{with(`""`, "canonical_body_base64url"), "receipt_schema"},
		{with(quoted(strings.Repeat("A", 5463)), "canonical_body_base64url"), "receipt_schema"},
		{with(`"e30="`, "canonical_body_base64url"), "invalid_encoding"},
		{with(`"e30"`, "canonical_body_base64url"), "receipt_body_mismatch"},
		{with(quoted(event), "receipt_hash"), "receipt_hash_mismatch"},
		{with(quoted(sign(key, nil)), "signature"), "bad_receipt_signature"},
		{NewReceipt(ed25519.NewKeyFromSeed(make([]byte, 32)), testNamespace, nil, event, time.Now()), "unexpected_server_key"},
		{NewReceipt(key, strings.ToUpper(testNamespace), nil, event, time.Now()), "namespace_mismatch"},
		{NewReceipt(key, testNamespace, &Checkpoint{"1", ZeroHash}, event, time.Now()), "sequence_mismatch chain_link_mismatch"},
		{NewReceipt(key, testNamespace, &Checkpoint{"0", event}, event, time.Now()), "chain_link_mismatch"},
	} {
		v := VerifyReceipt(c.raw, trusted)
		if strings.Join(v.Failures, " ") != c.want || (v.Overall == Pass) != (c.want == "") || (v.Fault != nil) != (v.ServerSignature == NotChecked) {
			t.Errorf("%.200q gave %+v, want %q", c.raw, v, c.want)
		}
	}
	if v := VerifyReceipt(good, nil); v.Overall != Incomplete || v.ServerSignature != Pass || v.BootstrapKey != NotChecked {
		t.Errorf("with no context: %+v", v)
	}
	if err := (&Context{KeyID(key), testNamespace, &Checkpoint{"0", ZeroHash}}).Check(); Code(err) != "invalid_checkpoint" {
		t.Errorf("a checkpoint at 0 gave %v", err)
	}

	chain := &Chain{Trusted: trusted}
	chain.Next(with(quoted(event), "receipt_hash"))
	second := NewReceipt(key, testNamespace, &Checkpoint{"1", at(good, "receipt_hash")}, event, time.Now())
	if v := chain.Next(second); v.Overall != Fail || !slices.Equal(v.Failures, []string{"predecessor_invalid"}) {
		t.Errorf("after a failure: %+v", v)
	}
}

// Each of these signatures satisfies ed25519.Verify.
func TestWeakSignaturesAreRefused(t *testing.T) {
	identity, base := edwards25519.NewIdentityPoint(), edwards25519.NewGeneratorPoint()
	order2 := must(new(edwards25519.Point).SetBytes(must(hex.DecodeString("ec" + strings.Repeat("ff", 30) + "7f"))))
	zero, one := edwards25519.NewScalar(), must(edwards25519.NewScalar().SetCanonicalBytes((&[32]byte{1})[:]))
	for name, c := range map[string]struct {
		key           []byte
		secret, nonce *edwards25519.Scalar
	}{
		"identity key":      {identity.Bytes(), zero, one},
		"non-canonical key": {must(hex.DecodeString("ee" + strings.Repeat("ff", 30) + "7f")), zero, one},
		"small-order key":   {order2.Bytes(), zero, one},
		"mixed-order key":   {new(edwards25519.Point).Add(base, order2).Bytes(), one, one},
		"identity R":        {base.Bytes(), one, zero},
	} {
		r, found := new(edwards25519.Point).ScalarBaseMult(c.nonce).Bytes(), false
		for m := range byte(32) {
			digest := sha512.Sum512(slices.Concat(r, c.key, []byte{m}))
			s := edwards25519.NewScalar().MultiplyAdd(must(edwards25519.NewScalar().SetUniformBytes(digest[:])), c.secret, c.nonce)
			if sig := slices.Concat(r, s.Bytes()); ed25519.Verify(c.key, []byte{m}, sig) {
				if found = true; verify("ed25519:"+Encode(c.key), []byte{m}, Encode(sig)) {
					t.Errorf("%s passed", name)
				}
			}
		}
		if !found {
			t.Errorf("%s: the test made no signature that the lax check takes", name)
		}
	}
}

func TestEventRules(t *testing.T) {
	a, b := Hash([]byte("a")), Hash([]byte("b"))
	sorted := distinct([]string{a, b})
	edge := must(testAuthor.NewBody(testNamespace, nil, []byte(`{"relation_type":"CITES","subject":"`+a+`","object":"`+b+`","evidence":[],"context":"<é>\u2028"}`)))
	if r := must(ParseEvent(testAuthor.Sign(edge))); !slices.Equal(r.Dependencies(), sorted) || !bytes.Contains(edge, []byte("<é>\u2028")) {
		t.Errorf("%s has the dependencies %v", edge, r.Dependencies())
	}
	for want, body := range map[string]rawjson.Value{
		"sorted":         rawjson.Set(edge, rawjson.From([]string{sorted[1], sorted[0]}), "parents"),
		"unique":         rawjson.Set(edge, rawjson.From([]string{a, a}), "payload", "evidence"),
		"1 to":           rawjson.Set(edge, rawjson.Quote(""), "payload", "context"),
		"CITES or":       rawjson.Set(edge, rawjson.Quote("SUPERSEDES"), "payload", "relation_type"),
		"unknown member": rawjson.Set(edge, rawjson.Number(1), "more"),
		"lacks nonce":    rawjson.Delete(edge, "nonce"),
		"not signed":     rawjson.Set(edge, rawjson.Quote(KeyID(ed25519.NewKeyFromSeed(make([]byte, 32)))), "signing_key_id"),
	} {
		if _, err := ParseEvent(testAuthor.Sign(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := ParseEvent(rawjson.Set(testAuthor.Sign(edge), rawjson.Quote(a), "event_id")); Code(err) != "event_id_mismatch" {
		t.Errorf("another id gave %v", err)
	}
}

func strictCases() (taken, refused []string) {
	return []string{` {"a": [-9007199254740991, 0 , null], "\ud83d\ude00": "\u0000"} `},
		[]string{
			``, `{} x`, "\uFEFF{}", "\"\xc0\x80\"", `{"a":1,"\u0061":2}`, `"\ud800"`, `1.0`, `[1e2]`, `01`, `{"a":-0}`,
			`9007199254740992`, `-9007199254740992`,
		}
}

func TestStrict(t *testing.T) {
	taken, refused := strictCases()
	for _, text := range slices.Concat(taken, refused) {
		if err := Strict([]byte(text)); (err == nil) != slices.Contains(taken, text) {
			t.Errorf("%.80q gave %v", text, err)
		}
	}
}
