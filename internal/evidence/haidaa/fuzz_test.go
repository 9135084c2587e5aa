package haidaa

import (
	"bytes"
	stdjson "encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"sluice/internal/rawjson"
)

// validator checks values against a shape's JSON Schema, with an unrelated library.
func validator(s shape) func([]byte) error {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:schema", must(jsonschema.UnmarshalJSON(strings.NewReader(s.schema)))); err != nil {
		panic(err)
	}
	schema := compiler.MustCompile("urn:schema")
	return func(v []byte) error { return schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(v)))) }
}

// FuzzWire holds that what Strict takes means the same to an unrelated parser, before and after it is made
// canonical, that the canonical form is RFC 8785's, and that a shape takes nothing that its own schema refuses.
func FuzzWire(f *testing.F) {
	taken, refused := strictCases()
	for _, text := range slices.Concat(taken, refused) {
		f.Add([]byte(text))
	}
	claim := []byte(`{"node_type":"` + Claim + `","attributes":{"proposition":"p","scope":"s"}}`)
	event := testAuthor.Sign(must(testAuthor.NewBody(testNamespace, nil, claim)))
	receipt := NewReceipt(testAuthor.Key, testNamespace, nil, at(event, "event_id"), time.Unix(0, 0))
	record := NewRecord(event)
	record.Receipt = receipt
	contribution := &Contribution{ID: testNamespace, Type: "claim", Title: "t", Summary: "s", Content: "c", Relationships: []Relationship{{testNamespace, "extends"}}}
	command := testAuthor.Command("host", testNamespace, ZeroHash, Action{Operation: "contribute", Contribution: contribution})
	for _, seed := range [][]byte{event, receipt, command, record.Item("s", true)} {
		f.Add(seed)
	}
	shapes := []shape{envelopeShape(), receiptShape(), commandShape()}
	validators := []func([]byte) error{validator(shapes[0]), validator(shapes[1]), validator(shapes[2])}
	f.Fuzz(func(t *testing.T, raw []byte) {
		_, eventErr := ParseEvent(raw)
		_, commandErr := ParseCommand(raw)
		if checked := VerifyReceipt(raw, nil); Strict(raw) != nil {
			if eventErr == nil || commandErr == nil || checked.Overall != Fail {
				t.Fatal("refused bytes got past a parser")
			}
			return
		}
		canonical, reference := rawjson.Canonical(raw), rawjson.Value(raw).Clone()
		if err := reference.Canonicalize(); err != nil || !bytes.Equal(canonical, reference) || Strict(canonical) != nil {
			t.Fatalf("the canonical form is %s, want %s (%v)", canonical, reference, err)
		}
		var before, after any
		if stdjson.Unmarshal(raw, &before) != nil || stdjson.Unmarshal(canonical, &after) != nil || !reflect.DeepEqual(before, after) {
			t.Fatalf("%q reads differently from %q", raw, canonical)
		}
		for i, s := range shapes {
			if s.check(canonical) == nil && validators[i](canonical) != nil {
				t.Fatalf("shape %d takes what its schema refuses: %v", i, validators[i](canonical))
			}
		}
		if r, err := ParseItem(canonical); err == nil && r.Envelope != nil && !bytes.Equal(rawjson.Canonical(r.Envelope), rawjson.Canonical(event)) && r.ID == record.ID {
			t.Fatalf("other bytes pass for the event: %s", r.Envelope)
		}
	})
}
