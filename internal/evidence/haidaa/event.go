package haidaa

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/rawjson"
)

// The types of event.
const (
	NodeCreate = "node.create"
	EdgeAssert = "edge.assert"
	Retraction = "assertion.retract"
)

// The types of node.
const (
	NodePrefix  = "dsm:core:v1:"
	Claim       = NodePrefix + "CLAIM"
	Observation = NodePrefix + "OBSERVATION"
	Method      = NodePrefix + "METHOD"
	Artifact    = NodePrefix + "ARTIFACT"
)

// Limits, in bytes.
const (
	MaxText    = 8192
	MaxRequest = 73728
	maxBody    = 65536
)

const (
	eventDomain     = "DSM-EVENT-V1"
	maxDependencies = 32

	claimSchema      = "dsm:pilot:v0:claim"
	memorySchema     = "dsm:pilot:v0.2:memory"
	relationSchema   = "dsm:pilot:v0:relation"
	relation2Schema  = "dsm:pilot:v0.2:relation"
	retractionSchema = "dsm:pilot:v0:retraction"
)

// ErrTooLarge refuses a request of more than MaxRequest bytes.
var ErrTooLarge = Errorf(413, "too_large", "a request holds at most %d bytes", MaxRequest)

// Relations are the types of edge. The first three belong to the older schema.
var Relations = []string{"CITES", "SUPPORTS", "CONTRADICTS", "USES_METHOD", "USES_ARTIFACT", "REPRODUCES", "SUPERSEDES"}

// Attributes returns the names of a node type's text attributes, the most telling first.
func Attributes(nodeType string) []string {
	return strings.Fields(map[string]string{
		Claim:       "proposition scope",
		Observation: "title result conditions limitations",
		Method:      "title purpose applicability prerequisites inputs procedure outputs software_dependencies limitations failure_modes version",
		Artifact:    "title description media_type inline_text",
	}[nodeType])
}

func node(nodeType string, more ...field) variant {
	var fields []field
	for _, name := range Attributes(nodeType) {
		fields = append(fields, field{name, text()})
	}
	return variant{nodeType, object(field{"node_type", oneOf(nodeType)}, field{"attributes", object(append(fields, more...)...)})}
}

var bodyShape = sync.OnceValue(func() shape {
	id, text := hash(), text()
	common := []field{
		{"protocol", oneOf("dsm-event")}, {"version", integer(1, 1)},
		{"signature_algorithm", oneOf("Ed25519")}, {"hash_algorithm", oneOf("sha256")},
		{"actor_id", matching(ActorPattern, "dsm:actor:sha256: and 64 lowercase hex digits")},
		{"signing_key_id", keyID()}, {"namespace_id", anyUUID()},
		{"nonce", matching(`[A-Za-z0-9_-]{21}[AQgw]`, "16 bytes as base64url")},
		{"client_time", instant()}, {"parents", list(maxDependencies, id)},
	}
	body := func(eventType, schema string, payload shape) variant {
		return variant{schema, object(slices.Concat(common, []field{{"event_type", oneOf(eventType)}, {"schema_id", oneOf(schema)}, {"payload", payload}})...)}
	}
	edge := func(types []string) shape {
		return object(field{"relation_type", oneOf(types...)}, field{"subject", id}, field{"object", id},
			field{"evidence", list(maxDependencies, id)}, field{"context", text})
	}
	return tagged([]string{"schema_id"},
		body(NodeCreate, claimSchema, node(Claim).shape),
		body(NodeCreate, memorySchema, tagged([]string{"node_type"},
			node(Observation), node(Method), node(Artifact, field{"content_hash", id}, field{"byte_length", integer(0, 65536)}))),
		body(EdgeAssert, relationSchema, edge(Relations[:3])),
		body(EdgeAssert, relation2Schema, edge(Relations[3:])),
		body(Retraction, retractionSchema, object(field{"target", id}, field{"reason", text})))
})

var envelopeShape = sync.OnceValue(func() shape {
	return object(field{"event_id", hash()}, field{"body", bodyShape()}, field{"signature", signature()})
})

// Schema is what a service advertises at /v0/schema, and what a client pins.
func Schema() rawjson.Value {
	return fmt.Appendf(nil, `{"profile":%q,"schema":%s,"constraints":{"text_bytes":%d,"canonical_body_bytes":%d,"request_bytes":%d,`+
		`"dependencies":%d,"depth":%d,"object_members":%d,"array_elements":%d,"parents":"sorted and unique","evidence":"unique"}}`,
		Profile, envelopeShape().schema, MaxText, maxBody, MaxRequest, maxDependencies, maxDepth, maxMembers, maxElements)
}

// checkLimits checks what the shape cannot say of a canonical body.
func checkLimits(body rawjson.Value) error {
	parents, evidence := textsOf(rawjson.Get(body, "parents")), textsOf(rawjson.Get(body, "payload", "evidence"))
	switch {
	case len(body) > maxBody:
		return fmt.Errorf("the body has %d bytes, over the limit of %d", len(body), maxBody)
	case !slices.Equal(parents, distinct(parents)):
		return errors.New("parents must be sorted and unique")
	case len(distinct(evidence)) != len(evidence):
		return errors.New("evidence must be unique")
	case len(dependencies(parents, rawjson.Get(body, "payload"))) > maxDependencies:
		return fmt.Errorf("an event depends on at most %d others", maxDependencies)
	}
	return nil
}

func distinct(ids []string) []string {
	ids = append([]string{}, ids...)
	slices.Sort(ids)
	return slices.Compact(ids)
}

func dependencies(parents []string, payload rawjson.Value) []string {
	ids := slices.Concat(parents, textsOf(rawjson.Get(payload, "evidence")))
	for _, name := range []string{"subject", "object", "target"} {
		if id := at(payload, name); id != "" {
			ids = append(ids, id)
		}
	}
	return distinct(ids)
}

// Author is who signs events and commands.
type Author struct {
	Key ed25519.PrivateKey
	// Actor is only asserted. If it is empty, a hash of the key stands in.
	Actor string
}

// NewBody returns the canonical body of a new event, whose type follows from its payload.
func (a Author) NewBody(namespace string, parents []string, payload rawjson.Value) (rawjson.Value, error) {
	eventType, schema := NodeCreate, memorySchema
	switch relation := at(payload, "relation_type"); {
	case at(payload, "node_type") == Claim:
		schema = claimSchema
	case slices.Contains(Relations[:3], relation):
		eventType, schema = EdgeAssert, relationSchema
	case rawjson.Get(payload, "subject") != nil:
		eventType, schema = EdgeAssert, relation2Schema
	case rawjson.Get(payload, "target") != nil:
		eventType, schema = Retraction, retractionSchema
	}
	body := rawjson.From(map[string]string{
		"protocol": "dsm-event", "signature_algorithm": "Ed25519", "hash_algorithm": "sha256",
		"actor_id": cmp.Or(a.Actor, "dsm:actor:"+Hash(a.Key.Public().(ed25519.PublicKey))), "signing_key_id": KeyID(a.Key),
		"namespace_id": namespace, "nonce": Encode(random16()), "client_time": Time(time.Now()),
		"event_type": eventType, "schema_id": schema,
	})
	body = rawjson.Set(rawjson.Set(body, rawjson.Number(1), "version"), rawjson.From(distinct(parents)), "parents")
	body = rawjson.Canonical(rawjson.Set(body, payload, "payload"))
	return body, schemaError(bodyShape().check(body), checkLimits(body), Strict(body))
}

// EventID returns the id of the event with this body.
func EventID(body rawjson.Value) string { return Hash(preimage(eventDomain, body)) }

// Sign returns the envelope of a body from NewBody.
func (a Author) Sign(body rawjson.Value) rawjson.Value {
	message := preimage(eventDomain, body)
	return fmt.Appendf(nil, `{"body":%s,"event_id":%q,"signature":%q}`, message[len(eventDomain)+1:], Hash(message), sign(a.Key, message))
}

// ParseEvent checks an envelope's bytes, schema, id and signature.
func ParseEvent(raw []byte) (*Record, error) {
	envelope, err := parse(raw, envelopeShape())
	if err == nil {
		err = cmp.Or(schemaError(checkLimits(rawjson.Get(envelope, "body"))), checkSigned(envelope))
	}
	if err != nil {
		return nil, err
	}
	return NewRecord(envelope), nil
}

func checkSigned(envelope rawjson.Value) error {
	body := rawjson.Get(envelope, "body")
	switch message := preimage(eventDomain, body); {
	case Hash(message) != at(envelope, "event_id"):
		return Errorf(400, "event_id_mismatch", "the event's id is not the hash of its body")
	case !verify(at(body, "signing_key_id"), message, at(envelope, "signature")):
		return Errorf(400, "bad_event_signature", "the event is not signed by its signing_key_id")
	}
	return nil
}
