package nostr

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/rawjson"
)

// The kinds that NIPs 42, 46 and 98 define.
const (
	KindAuth   = 22242
	KindSigner = 24133
	KindHTTP   = 27235
)

// Tag is a name and its values.
type Tag []string

// Event is a NIP-01 event.
type Event struct {
	ID        string `json:"id,omitzero"`
	PubKey    string `json:"pubkey"`
	CreatedAt int64  `json:"created_at"`
	Kind      int    `json:"kind"`
	Tags      []Tag  `json:"tags"`
	Content   string `json:"content"`
	Sig       string `json:"sig,omitzero"`
}

// NewEvent returns an unsigned event of this moment.
func NewEvent(kind int, content string, tags ...Tag) *Event {
	return &Event{CreatedAt: time.Now().Unix(), Kind: kind, Tags: tags, Content: content}
}

// Nonce returns a tag that keeps two equal events of one second from sharing an id.
func Nonce() Tag {
	var b [16]byte
	rand.Read(b[:])
	return Tag{"nonce", hex.EncodeToString(b[:])}
}

// ParseEvent reads an event, which is not yet verified.
func ParseEvent(data []byte) (*Event, error) {
	e := new(Event)
	if json.Unmarshal(data, e) != nil || !IsID(e.ID) || !IsID(e.PubKey) {
		return nil, errors.New("this is not a well-formed event")
	}
	return e, nil
}

// JSON returns the event as it travels.
func (e *Event) JSON() rawjson.Value { return rawjson.From(e) }

func (e *Event) hash() [sha256.Size]byte {
	b := make([]byte, 0, 512+len(e.Content))
	b = fmt.Appendf(b, `[0,"%s",%d,%d,%s,`, e.PubKey, e.CreatedAt, e.Kind, rawjson.From(e.Tags))
	return sha256.Sum256(append(rawjson.AppendQuote(b, e.Content), ']'))
}

// Verify reports why e is not exactly what its author signed.
func (e *Event) Verify() error {
	id := e.hash()
	if hex.EncodeToString(id[:]) != e.ID {
		return errors.New("the event's id does not match its contents")
	}
	sig, err := hex.DecodeString(e.Sig)
	if err != nil || !IsID(e.PubKey) || !verify(e.PubKey, id[:], sig) {
		return errors.New("the event's signature does not verify")
	}
	return nil
}

// Values returns the first value of every tag of this name.
func (e *Event) Values(name string) []string {
	var values []string
	for _, tag := range e.Tags {
		if len(tag) > 1 && tag[0] == name {
			values = append(values, tag[1])
		}
	}
	return values
}

// Tag returns the value of the first tag of this name, or "".
func (e *Event) Tag(name string) string {
	for _, tag := range e.Tags {
		if len(tag) > 1 && tag[0] == name {
			return tag[1]
		}
	}
	return ""
}

// Within reports whether e is dated at most d from now, either way.
func (e *Event) Within(d time.Duration, now time.Time) bool {
	seconds := int64(d / time.Second)
	return now.Unix()-seconds <= e.CreatedAt && e.CreatedAt <= now.Unix()+seconds
}

// Filter selects events. A nil field selects all, and an empty list none.
type Filter struct {
	IDs     []string `json:"ids,omitzero"`
	Authors []string `json:"authors,omitzero"`
	Kinds   []int    `json:"kinds,omitzero"`
	Since   int64    `json:"since,omitzero"`
	Until   *int64   `json:"until,omitzero"`
	Limit   *int     `json:"limit,omitzero"`
	// Tags is keyed by # and the tag's name.
	Tags map[string][]string `json:",embed"` //nolint:staticcheck // it does not know this option of the JSON library
}

// Matches reports whether f selects e.
func (f *Filter) Matches(e *Event) bool {
	if !f.Covers(e.Kind, e.PubKey) || f.IDs != nil && !slices.Contains(f.IDs, e.ID) ||
		e.CreatedAt < f.Since || f.Until != nil && e.CreatedAt > *f.Until {
		return false
	}
	for name, wanted := range f.Tags {
		has := func(value string) bool { return slices.Contains(wanted, value) }
		if !slices.ContainsFunc(e.Values(strings.TrimPrefix(name, "#")), has) {
			return false
		}
	}
	return true
}

// Covers reports whether f may select an event of this kind and author.
func (f *Filter) Covers(kind int, author string) bool {
	return (f.Kinds == nil || slices.Contains(f.Kinds, kind)) && (f.Authors == nil || slices.Contains(f.Authors, author))
}

// Message returns a relay message: an array of a verb and its parts.
func Message(verb string, parts ...rawjson.Value) []byte {
	return rawjson.Array(append([]rawjson.Value{rawjson.Quote(verb)}, parts...))
}

// ParseMessage reverses Message. The verb is "" if data is no message, and
// there are always three parts or more, of which absent ones are nil.
func ParseMessage(data []byte) (verb string, parts []rawjson.Value) {
	if rawjson.CheckLoose(data) == nil {
		parts = slices.Collect(rawjson.Elements(data))
	}
	parts = append(parts, make([]rawjson.Value, max(0, 4-len(parts)))...)
	return rawjson.Text(parts[0]), parts[1:]
}
