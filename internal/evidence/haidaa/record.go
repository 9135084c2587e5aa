package haidaa

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"sluice/internal/rawjson"
)

// Record is an event with what a service says of it.
type Record struct {
	ID, Type, Actor, Key, ClientTime string
	Parents                          []string
	// Content is the event's payload: someone else's text.
	Content rawjson.Value
	// Envelope is nil if the service left it out. Otherwise its signature has been
	// checked, and the fields above come from it.
	Envelope rawjson.Value

	Sequence  int64
	Receipt   rawjson.Value
	Published bool
	// Retracted says whether a retraction of it is published. It is nil where that is not known.
	Retracted *bool
}

// NewRecord reads an envelope that has passed ParseEvent.
func NewRecord(envelope rawjson.Value) *Record {
	body := rawjson.Get(envelope, "body")
	return &Record{
		ID: at(envelope, "event_id"), Type: at(body, "event_type"), Actor: at(body, "actor_id"), Key: at(body, "signing_key_id"),
		ClientTime: at(body, "client_time"), Parents: textsOf(rawjson.Get(body, "parents")),
		Content: rawjson.Get(body, "payload"), Envelope: envelope,
	}
}

// Dependencies returns the parents and the payload's references, sorted.
func (r *Record) Dependencies() []string { return dependencies(r.Parents, r.Content) }

// Text returns a string in the payload.
func (r *Record) Text(path ...string) string { return at(r.Content, path...) }

// Kind returns the type of node or relation, or else that of the event.
func (r *Record) Kind() string { return cmp.Or(r.Text("node_type"), r.Text("relation_type"), r.Type) }

// Title returns the text that best stands for the record.
func (r *Record) Title() string {
	return cmp.Or(r.Text("attributes", "title"), r.Text("attributes", "proposition"), r.Text("context"), r.Text("reason"))
}

// CanonicalBody returns the signed bytes as base64url.
func (r *Record) CanonicalBody() string {
	return Encode(rawjson.Canonical(rawjson.Get(r.Envelope, "body")))
}

// Item returns the record as a service lists it, without its signed bytes unless whole is set.
func (r *Record) Item(snapshot string, whole bool) rawjson.Value {
	status := "quarantined"
	if r.Published {
		status = "available"
	}
	item := fmt.Appendf(nil, `{"event_id":%q,"event_type":%q,"content":%s,`+
		`"attribution":{"asserted_actor_id":%q,"signing_key_id":%q,"principal_status":"unresolved"},`+
		`"scientific_assessment":{"status":"unverified","relations":"A relation is its author's assertion. The host endorses none."},`+
		`"cryptographic_status":{"event_signature":"validated_at_admission","receipt_meaning":"pilot_admission_only"},`+
		`"serving_state":{"status":%q,"publication_revision":%q,"retracted":%s,"retraction_semantics":"A retracted record stays published."},`+
		`"provenance":{"parents":%s,"dependencies":%s,"client_time":%q,"receipt":%s},"derived_metadata":{"sequence":%d}`,
		r.ID, r.Type, r.Content, r.Actor, r.Key, status, snapshot, rawjson.From(r.Retracted),
		rawjson.From(r.Parents), rawjson.From(r.Dependencies()), r.ClientTime, r.Receipt, r.Sequence)
	if whole {
		item = fmt.Appendf(item, `,"canonical_body_base64url":%q,"envelope":%s`, r.CanonicalBody(), r.Envelope)
	}
	return append(item, '}')
}

var isTypeName = matcher(`[A-Za-z0-9_.:]{1,64}`)

// ParseItem reads one item of any service. It ignores members and takes types
// that it does not know, but signed bytes must verify, and all that lies
// outside Content must be a name, so that no free text passes for our own.
func ParseItem(item rawjson.Value) (*Record, error) {
	r := &Record{
		ID: at(item, "event_id"), Type: at(item, "event_type"), Content: rawjson.Get(item, "content"),
		Actor: at(item, "attribution", "asserted_actor_id"), Key: at(item, "attribution", "signing_key_id"),
		ClientTime: at(item, "provenance", "client_time"), Parents: textsOf(rawjson.Get(item, "provenance", "parents")),
	}
	if envelope := rawjson.Get(item, "envelope"); !rawjson.IsNull(envelope) {
		closed := object(field{"event_id", anything()}, field{"body", anything()}, field{"signature", anything()})
		if err := cmp.Or(Strict(envelope), closed.check(envelope), checkSigned(envelope)); err != nil {
			return nil, fmt.Errorf("a record's signed bytes are bad: %w", err)
		}
		if at(envelope, "event_id") != r.ID {
			return nil, errors.New("a record carries the signed bytes of another")
		}
		r = NewRecord(envelope)
	}
	notHash := func(id string) bool { return !IsHash(id) }
	if !IsHash(r.ID) || !IsActor(r.Actor) || !IsKey(r.Key) || !isTypeName(r.Type) || !isTypeName(r.Kind()) ||
		r.ClientTime != "" && !isTime(r.ClientTime) || r.Content.Kind() != '{' || slices.ContainsFunc(r.Dependencies(), notHash) {
		return nil, errors.New("a record is malformed")
	}
	r.Sequence, _ = rawjson.Int(rawjson.Get(item, "derived_metadata", "sequence"))
	if receipt := rawjson.Get(item, "provenance", "receipt"); !rawjson.IsNull(receipt) {
		if err := CheckReceiptOf(r.ID, receipt); err != nil {
			return nil, err
		}
		r.Receipt = receipt
		r.Sequence, _ = strconv.ParseInt(at(receipt, "body", "sequence"), 10, 64)
	}
	r.Published = at(item, "serving_state", "status") == "available"
	if retracted := rawjson.Get(item, "serving_state", "retracted"); !rawjson.IsNull(retracted) {
		r.Retracted = new(rawjson.IsTrue(retracted))
	}
	return r, nil
}
