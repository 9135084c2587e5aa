package operation

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/nostr"
	"sluice/internal/rawjson"
)

// FuzzWire drives all that reads what a relay or a person hands over: messages, events, keys, NIP-44 and the catalogue's digest.
func FuzzWire(f *testing.F) {
	key, err := nostr.NewKey(bytes.Repeat([]byte{7}, 32))
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{
		`["OK","a",true,""]`, `{"b":[1.0,null],"a":"é<\/😀\n\u007f","":{}}`, " nostr:" + nostr.Npub(key.Public()), strings.ToUpper(key.Public()),
		`{"type":"agent","scopes":["a.read"],"revision":1}`, "\"\\\b\u2028\x00", `["EVENT","\ud800"]`,
	} {
		f.Add([]byte(seed), uint16(len(seed)))
	}
	f.Fuzz(func(t *testing.T, data []byte, n uint16) {
		checkMessage(t, data)
		checkPayload(t, key, data, int(n))
		if public, err := nostr.ParsePublic(string(data)); err == nil {
			if text := strings.ToLower(string(data)); !nostr.IsID(public) || !strings.Contains(text, public) && !strings.Contains(text, nostr.Npub(public)) {
				t.Errorf("the key is %s", public)
			}
		}
		grant := &nostr.Event{Kind: Grant, Content: string(data), Tags: []nostr.Tag{{"d", key.Public()}}}
		if right, err := ParseRight(grant); err == nil {
			var want struct {
				Scopes []string `json:"scopes"`
			}
			if err := json.Unmarshal(data, &want); err != nil || !slices.Equal(right.Scopes, want.Scopes) {
				t.Errorf("the scopes are %q, want %q: %v", right.Scopes, want.Scopes, err)
			}
		}
		if rawjson.Check(data) == nil {
			printed := appendPython(nil, bytes.TrimSpace(data))
			sorted := appendPython(nil, printed)
			if rawjson.Check(printed) != nil || utf8.RuneCount(printed) != len(printed) || !bytes.Equal(sorted, printed) ||
				!bytes.Equal(rawjson.Canonical(printed), rawjson.Canonical(bytes.TrimSpace(data))) {
				t.Errorf("it prints as %s", printed)
			}
		}
		if n%64 == 0 && utf8.Valid(data) { // a signature costs more than all the rest
			checkEvent(t, key, string(data))
		}
	})
}

func checkMessage(t *testing.T, data []byte) {
	var want []jsontext.Value
	if json.Unmarshal(data, &want, jsontext.AllowInvalidUTF8(true)) != nil || rawjson.CheckLoose(data) != nil {
		want = nil
	}
	want = append(want, make([]jsontext.Value, max(0, 4-len(want)))...)
	verb, parts := nostr.ParseMessage(data)
	if verb != rawjson.Text(want[0]) || !slices.EqualFunc(parts, want[1:], func(a, b jsontext.Value) bool { return bytes.Equal(a, b) }) {
		t.Errorf("the message is %q %q, want %q", verb, parts, want)
	}
}

func checkPayload(t *testing.T, key *nostr.Key, data []byte, n int) {
	c, _ := key.Conversation(key.Public())
	for _, text := range []string{string(data), base64.StdEncoding.EncodeToString(append([]byte{2}, data...))} {
		if _, err := c.Decrypt(text); err == nil {
			t.Errorf("%q decrypts", text)
		}
	}
	e := &nostr.Event{PubKey: key.Public(), Content: string(data), Tags: []nostr.Tag{{"p", key.Public()}}}
	if n%256 == 1 { // several payloads
		e.Content += strings.Repeat(" ", 2*n)
	}
	plain := e.Content
	if err := Encrypt(key, e); err != nil || plain == "" {
		return
	}
	object := rawjson.CheckLoose(data) == nil && rawjson.Value(data).Kind() == '{'
	if got, err := Content(key, e); object != (err == nil) || object && string(got) != plain {
		t.Errorf("the content came back as %q, %v", got, err)
	}
	first, _, _ := strings.Cut(e.Content, "\n")
	payload, _ := base64.StdEncoding.DecodeString(first)
	payload[n%len(payload)] ^= 1
	if _, err := c.Decrypt(base64.StdEncoding.EncodeToString(payload)); err == nil {
		t.Errorf("damage at %d passed", n%len(payload))
	}
}

// checkEvent holds the id to the library's RFC 8785 form, which for these values is NIP-01's.
func checkEvent(t *testing.T, key *nostr.Key, text string) {
	e, err := nostr.ParseEvent(key.Sign(&nostr.Event{Kind: Request, Content: text, Tags: []nostr.Tag{{"t", text}}}).JSON())
	if err != nil {
		t.Fatal(err)
	}
	var serial jsontext.Value
	if serial, err = json.Marshal([]any{0, key.Public(), 0, Request, [][]string{{"t", text}}, text}); err == nil {
		err = serial.Canonicalize()
	}
	if id := sha256.Sum256(serial); err != nil || e.ID != hex.EncodeToString(id[:]) || e.Verify() != nil {
		t.Errorf("%s is not the id of %s: %v", e.ID, serial, err)
	}
}
