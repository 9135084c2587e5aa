package ledger

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/rawjson"
	"sluice/internal/store"
	"sluice/internal/visible"
)

// Kind says what an entry is about.
type Kind string

// The kinds that the gate writes. Other packages name their own.
const (
	KindCall     Kind = "call"    // a decision, written before anything runs
	KindOutcome  Kind = "outcome" // how an allowed call ended
	KindPin      Kind = "pin"
	KindApproval Kind = "approval"
	KindConfig   Kind = "config"
	KindToken    Kind = "token"
	KindErase    Kind = "erase" // of arguments
	KindKey      Kind = "key"   // a rotation of the signing key
	KindStore    Kind = "store"
)

// The statuses of call and outcome entries.
const (
	Allowed          = "allowed"
	Denied           = "denied"
	ApprovalRequired = "approval_required"
	Quarantined      = "quarantined"

	OK             = "ok"
	Failed         = "error"
	Cancelled      = "cancelled"
	UnknownOutcome = "unknown_outcome"
)

// Entry is one leaf of the log. It is permanent and may be shown to outsiders,
// so it holds names and digests, never arguments, results or secrets.
type Entry struct {
	Version    int           `json:"v"`
	Time       int64         `json:"time"` // Unix microseconds
	Kind       Kind          `json:"kind"`
	Caller     string        `json:"caller,omitzero"` // who acted: a caller, or a person
	Method     string        `json:"method,omitzero"` // left out for tools/call
	Source     string        `json:"source,omitzero"`
	Tool       string        `json:"tool,omitzero"` // or whatever else was acted on
	Status     string        `json:"status,omitzero"`
	Rule       string        `json:"rule,omitzero"`
	Definition string        `json:"definition,omitzero"`
	Provenance rawjson.Value `json:"provenance,omitzero"`
	Policy     string        `json:"policy,omitzero"`
	Approval   string        `json:"approval,omitzero"`
	Pass       string        `json:"pass,omitzero"`
	Call       *int64        `json:"call,omitzero"`   // the call that an outcome ends, or the script that made a call
	Micros     int64         `json:"micros,omitzero"` // how long the source took
	Digest     string        `json:"digest,omitzero"` // of the Record's Payload; set by the ledger
	Data       rawjson.Value `json:"data,omitzero"`   // whatever else this kind records
}

const (
	// MaxKept is how many bytes of a call's arguments are kept beside its entry.
	MaxKept = 16 << 10
	// maxEntry is the most that a tlog-tiles bundle can hold.
	maxEntry = 1<<16 - 1
	// maxName cuts the names that a caller makes up.
	maxName = 2 << 10
)

// Record is an entry on its way into the log.
type Record struct {
	Entry
	// Payload is the arguments or the result, as sent. Only its salted digest enters the log.
	Payload []byte
	// Keep is stored encrypted beside the entry, cut to MaxKept unless Whole is set.
	Keep  []byte
	Whole bool
	// Epoch, if not zero, is the store epoch that the decision was made in.
	// In any other, Append fails with ErrStale.
	Epoch int64
	// Check runs in the transaction that appends the entry. If it fails, its
	// writes are undone, the entry is left out, and Append returns its error.
	Check func(*store.Tx) error

	// Seq is the entry's position, once appended.
	Seq int64

	leaf, detail []byte
	hash         tlog.Hash
	err          error
	placed       bool      // it has had a Seq in a commit, which may have been kept though it failed
	turn         chan bool // true: lead the next commit; false: err is final
}

// A detail is the salt, one of these bytes, and the kept arguments.
const (
	saltSize = 16

	keptWhole byte = 0
	keptCut   byte = 1
)

// encode does the work that needs no lock, in the caller's goroutine.
func (l *Ledger) encode(r *Record) error {
	r.Version, r.Time, r.Digest, r.detail = 1, time.Now().UnixMicro(), "", nil
	for _, name := range [...]*string{&r.Caller, &r.Method, &r.Source, &r.Tool, &r.Status} {
		if *name = visible.Clip(*name, maxName); !utf8.ValidString(*name) {
			*name = strings.ToValidUTF8(*name, "\uFFFD")
		}
	}
	var detail []byte
	if r.Payload != nil {
		keep, kept := r.Keep, keptWhole
		if len(keep) > MaxKept && !r.Whole {
			keep, kept = keep[:MaxKept], keptCut
		}
		detail = make([]byte, saltSize, saltSize+1+len(keep))
		rand.Read(detail)
		r.Digest = PayloadDigest(r.Kind, detail, r.Payload)
		detail = append(append(detail, kept), keep...)
	}
	var err error
	if r.leaf, err = r.appendJSON(make([]byte, 0, r.size())); err != nil {
		return fmt.Errorf("encode a ledger entry: %w", err)
	}
	if len(r.leaf) > maxEntry {
		if r.Payload != nil || r.Data == nil {
			return fmt.Errorf("a ledger entry holds at most %d bytes, and this one has %d", maxEntry, len(r.leaf))
		}
		// Data of this size is kept as arguments are, behind a digest.
		r.Payload, r.Keep, r.Whole, r.Data = r.Data, r.Data, true, nil
		return l.encode(r)
	}
	r.hash = tlog.RecordHash(r.leaf)
	if detail != nil {
		r.detail = l.box.Seal(detail, r.hash[:])
	}
	return nil
}

// PayloadDigest is the digest that an entry of this kind holds for a payload.
// The salt keeps a shared ledger from giving a short value away.
func PayloadDigest(kind Kind, salt, payload []byte) string {
	h := sha256.New()
	h.Write([]byte("sluice/ledger/v1 " + kind + "\x00"))
	h.Write(salt)
	h.Write(payload)
	var sum [sha256.Size]byte
	return rawjson.NameHash([sha256.Size]byte(h.Sum(sum[:0])))
}

// size is enough for the JSON of nearly any entry.
func (e *Entry) size() int {
	n := 120 + len(e.Provenance) + len(e.Data)
	for _, text := range [...]string{e.Caller, e.Method, e.Source, e.Tool, e.Rule, e.Definition, e.Policy, e.Approval, e.Pass, e.Digest} {
		if text != "" {
			n += len(`,"definition":""`) + len(text)
		}
	}
	return n
}

// appendJSON writes what json.Marshal would, without reflection: every call has two entries.
func (e *Entry) appendJSON(b []byte) (_ []byte, err error) {
	text := func(name, value string) {
		if value != "" {
			b = rawjson.AppendQuote(append(b, name...), value)
		}
	}
	raw := func(name string, value rawjson.Value) {
		if value != nil && err == nil {
			b, err = jsontext.AppendFormat(append(b, name...), value, jsontext.AllowInvalidUTF8(true)) // which it replaces
		}
	}
	b = strconv.AppendInt(append(b, `{"v":`...), int64(e.Version), 10)
	b = strconv.AppendInt(append(b, `,"time":`...), e.Time, 10)
	b = rawjson.AppendQuote(append(b, `,"kind":`...), e.Kind)
	text(`,"caller":`, e.Caller)
	text(`,"method":`, e.Method)
	text(`,"source":`, e.Source)
	text(`,"tool":`, e.Tool)
	text(`,"status":`, e.Status)
	text(`,"rule":`, e.Rule)
	text(`,"definition":`, e.Definition)
	raw(`,"provenance":`, e.Provenance)
	text(`,"policy":`, e.Policy)
	text(`,"approval":`, e.Approval)
	text(`,"pass":`, e.Pass)
	if e.Call != nil {
		b = strconv.AppendInt(append(b, `,"call":`...), *e.Call, 10)
	}
	if e.Micros != 0 {
		b = strconv.AppendInt(append(b, `,"micros":`...), e.Micros, 10)
	}
	text(`,"digest":`, e.Digest)
	raw(`,"data":`, e.Data)
	return append(b, '}'), err
}
