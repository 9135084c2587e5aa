package nostr

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/btcsuite/btcd/btcutil/bech32"
	"pgregory.net/rapid"
)

func TestAnyChangeBreaksTheSignature(t *testing.T) {
	key := GenerateKey()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		e, err := ParseEvent(key.Sign(NewEvent(2200, text, Tag{"t", text})).JSON())
		if err != nil || e.Verify() != nil {
			t.Fatalf("%+v did not survive the trip: %v", e, err)
		}
		changes := []func(){
			func() { e.Content += " " }, func() { e.Kind++ }, func() { e.CreatedAt-- }, func() { e.Tags[0][1] += "x" },
			func() { e.Tags = nil }, func() { e.PubKey = GenerateKey().Public() }, func() { e.Sig = e.Sig[64:] + e.Sig[:64] },
		}
		if rapid.SampledFrom(changes).Draw(t, "change")(); e.Verify() == nil {
			t.Fatalf("%+v still verifies", e)
		}
	})
}

func TestEncryptionIsForTwoAndDetectsDamage(t *testing.T) {
	ann, bob := GenerateKey(), GenerateKey()
	there, _ := ann.Conversation(bob.Public())
	back, _ := bob.Conversation(ann.Public())
	other, _ := GenerateKey().Conversation(ann.Public())
	rapid.Check(t, func(t *rapid.T) {
		plain := bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, rapid.IntRange(1, MaxPlaintext).Draw(t, "size"))
		payload, _ := there.Encrypt(plain)
		if got, err := back.Decrypt(payload); err != nil || !bytes.Equal(got, plain) {
			t.Fatalf("the text did not come back: %v", err)
		}
		raw, _ := base64.StdEncoding.DecodeString(payload)
		raw[rapid.IntRange(0, len(raw)-1).Draw(t, "at")] ^= 1
		_, damaged := back.Decrypt(base64.StdEncoding.EncodeToString(raw))
		if _, foreign := other.Decrypt(payload); damaged == nil || foreign == nil {
			t.Fatal("a payload that is damaged or another's was decrypted")
		}
	})
}

func TestKeysAsPeopleWriteThem(t *testing.T) {
	key := GenerateKey()
	public := key.Public()
	nsec, _ := bech32.EncodeFromBase256("nsec", key.Secret())
	if parsed, err := ParseKey(nsec + "\r\n"); err != nil || parsed.Public() != public {
		t.Errorf("an nsec was not read: %v", err)
	}
	if _, err := ParsePublic(nsec); err == nil || strings.Contains(err.Error(), nsec) {
		t.Errorf("an nsec as a public key: %v", err)
	}
	for _, text := range []string{public, strings.ToUpper(public), " " + Npub(public) + "\r\n", "nostr:" + Npub(public)} {
		if got, err := ParsePublic(text); got != public {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", public[2:], Npub(public) + "q", strings.Repeat("0", 64), strings.Repeat("f", 64), Npub(public)} {
		if _, err := ParseKey(text); err == nil || text != "" && strings.Contains(err.Error(), text) {
			t.Errorf("%q as a secret key: %v", text, err)
		}
	}
}
