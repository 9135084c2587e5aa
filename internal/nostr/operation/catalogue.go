package operation

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf16"

	"github.com/go-json-experiment/json"

	"sluice/internal/rawjson"
)

// CatalogueTool is the operation that asks a Sluice node for its catalogue. It needs no digest.
const CatalogueTool = "sluice.catalogue"

// Catalogue is what a node offers, in schema 2.
type Catalogue struct {
	Version int    `json:"schema_version"`
	Digest  string `json:"digest"`
	// Node is the key of the Sluice node that made the catalogue, which can
	// therefore encrypt. It is outside the digest, and NostrHost has none.
	Node       string  `json:"sluice_node,omitzero"`
	Operations []Entry `json:"operations"`
}

// Entry describes one operation.
type Entry struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Contract    int      `json:"contract_version"`
	Scopes      []string `json:"scopes"`
	Approval    struct {
		Minimum string `json:"minimum"`
		Elevate bool   `json:"policy_may_elevate"`
	} `json:"approval"`
	Risk          string        `json:"risk"`
	Reversibility string        `json:"reversibility"`
	Effect        string        `json:"effect"`
	StateImpact   string        `json:"state_impact"`
	Input         rawjson.Value `json:"input_schema"`
	Output        rawjson.Value `json:"result_schema"`
	Verification  rawjson.Value `json:"verification_rule"`
	Sensitivity   rawjson.Value `json:"sensitivity"`
}

// Reads reports whether the operation changes nothing and needs no approval.
func (e *Entry) Reads() bool { return e.Effect == "read" && e.Approval.Minimum == "none" }

// NewCatalogue sorts the entries and gives them their digest.
func NewCatalogue(node string, entries []Entry) *Catalogue {
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return &Catalogue{Version: 2, Digest: Digest(rawjson.From(entries)), Node: node, Operations: entries}
}

// ParseCatalogue reads a catalogue. It keeps the document's own digest, which
// is the whole catalogue's even where the document lists only a part.
func ParseCatalogue(data []byte) (*Catalogue, error) {
	if err := rawjson.Check(data); err != nil {
		return nil, fmt.Errorf("the catalogue is not JSON: %w", err)
	}
	if version, _ := rawjson.Int(rawjson.Get(data, "schema_version")); version != 2 {
		return nil, errors.New("the catalogue's schema_version is not 2; export it from a current node")
	}
	c := new(Catalogue)
	if err := json.Unmarshal(data, c); err != nil {
		return nil, fmt.Errorf("the catalogue is malformed: %w", err)
	}
	if c.Digest == "" {
		return nil, errors.New("the catalogue has no digest")
	}
	named := map[string]bool{"": true, "op_status": true, "op_resume": true, "mcp_status": true}
	for _, e := range c.Operations {
		if named[e.Name] {
			return nil, fmt.Errorf("the catalogue has an operation whose name, %q, is empty, repeated or reserved", e.Name)
		}
		if named[e.Name] = true; e.Input.Kind() != '{' {
			return nil, fmt.Errorf("the catalogue's operation %q has no input_schema", e.Name)
		}
	}
	return c, nil
}

// Digest returns a catalogue's digest, given its array of operations.
func Digest(operations rawjson.Value) string {
	document := append(appendPython([]byte(`{"operations":`), operations), `,"schema_version":2}`...)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(document))
}

// appendPython prints v as Python's json.dumps does with sorted keys and no
// spaces. The protocol fixes this form, which is not rawjson.Canonical.
func appendPython(dst []byte, v rawjson.Value) []byte {
	switch v.Kind() {
	case '{':
		members := map[string]rawjson.Value{}
		for name, value := range rawjson.Members(v) {
			members[string(name)] = value
		}
		var parts [][]byte
		for _, name := range slices.Sorted(maps.Keys(members)) {
			parts = append(parts, appendPython(append(appendPython(nil, rawjson.Quote(name)), ':'), members[name]))
		}
		return fmt.Appendf(dst, "{%s}", bytes.Join(parts, []byte(",")))
	case '[':
		var parts []rawjson.Value
		for element := range rawjson.Elements(v) {
			parts = append(parts, appendPython(nil, element))
		}
		return append(dst, rawjson.Array(parts)...)
	case '"':
		for _, unit := range utf16.Encode([]rune(string(rawjson.Quote(rawjson.Text(v))))) {
			if unit < 0x7f {
				dst = append(dst, byte(unit))
			} else {
				dst = fmt.Appendf(dst, `\u%04x`, unit)
			}
		}
		return dst
	}
	return append(dst, v...)
}
