//go:build vectors

package nostr

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

// No dependency ships these vectors, so this runs by hand, with -tags vectors. The end-to-end tests check against nostr-tools.
func TestNIP44Vectors(t *testing.T) {
	path := os.Getenv("SLUICE_TEST_NIP44_VECTORS")
	if path == "" {
		t.Fatal("set SLUICE_TEST_NIP44_VECTORS to nip44.vectors.json from github.com/paulmillr/nip44")
	}
	type vector struct {
		Sec1, Sec2, Pub2, Nonce, Plaintext, Payload, Pattern string
		Repeat                                               int
		ConversationKey, PayloadSHA256                       string
	}
	var file struct {
		V2 struct {
			Valid struct {
				GetConversationKey, EncryptDecrypt, EncryptDecryptLongMsg []vector
				CalcPaddedLen                                             [][2]int
			}
			Invalid struct {
				GetConversationKey, Decrypt []vector
				EncryptMsgLengths           []int
			}
		}
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &file, json.MatchCaseInsensitiveNames(true))
	}
	valid, invalid := file.V2.Valid, file.V2.Invalid
	if err != nil || min(len(valid.GetConversationKey), len(valid.EncryptDecrypt), len(valid.EncryptDecryptLongMsg), len(valid.CalcPaddedLen),
		len(invalid.GetConversationKey), len(invalid.Decrypt), len(invalid.EncryptMsgLengths)) == 0 {
		t.Fatalf("a group of vectors is missing: %v", err)
	}
	agree := func(v vector) (Conversation, error) {
		key, err := ParseKey(v.Sec1)
		if err != nil {
			return Conversation{}, err
		}
		return key.Conversation(v.Pub2)
	}
	for _, v := range valid.GetConversationKey {
		if c, err := agree(v); err != nil || hex.EncodeToString(c[:]) != v.ConversationKey {
			t.Errorf("the wrong key for %+v: %v", v, err)
		}
	}
	for _, v := range append(valid.EncryptDecrypt, valid.EncryptDecryptLongMsg...) {
		c, plain := Conversation(unhex(t, v.ConversationKey)), v.Plaintext+strings.Repeat(v.Pattern, v.Repeat)
		payload, err := c.encrypt([]byte(plain), unhex(t, v.Nonce))
		back, _ := c.Decrypt(payload)
		if err != nil || string(back) != plain || payload != v.Payload && fmt.Sprintf("%x", sha256.Sum256([]byte(payload))) != v.PayloadSHA256 {
			t.Errorf("the wrong payload for %+v: %v", v, err)
		}
	}
	for _, sizes := range valid.CalcPaddedLen {
		if got := paddedSize(sizes[0]); got != sizes[1] {
			t.Errorf("%v pads to %d", sizes, got)
		}
	}
	for _, v := range invalid.GetConversationKey {
		if _, err := agree(v); err == nil {
			t.Errorf("took %+v", v)
		}
	}
	for _, v := range invalid.Decrypt {
		if _, err := Conversation(unhex(t, v.ConversationKey)).Decrypt(v.Payload); err == nil {
			t.Errorf("decrypted %+v", v)
		}
	}
	for _, size := range invalid.EncryptMsgLengths {
		if _, err := new(Conversation).Encrypt(make([]byte, size)); err == nil {
			t.Errorf("encrypted %d bytes", size)
		}
	}
}
