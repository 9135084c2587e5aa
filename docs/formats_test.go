// Package docs_test checks the vectors in formats.md, which were computed without this code.
package docs_test

import (
	"encoding/hex"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"sluice/internal/approval"
	"sluice/internal/ledger"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/signed"
)

// vector is the `name: value` lines of one block. An indented line continues the value before it.
type vector map[string]string

func (v vector) in() rawjson.Value { return rawjson.Value(v["in"]) }

// compute returns what a vector's out should be.
func (v vector) compute(format string) (string, error) {
	switch format {
	case "canonical":
		return string(rawjson.Canonical(v.in())), nil
	case "digest":
		return rawjson.Digest(v["domain"], v.in()), nil
	case "pin":
		return pin.NewItem(pin.Kind(v["kind"]), "", v.in()).Hash, nil
	case "signature":
		key, err := signed.PublisherKey("acme", []byte("-----BEGIN PUBLIC KEY-----\n"+v["key"]+"\n-----END PUBLIC KEY-----\n"))
		if err != nil || key.ID != v["kid"] {
			return "", errors.Join(err, errors.New("the key does not have that kid"))
		}
		hash := rawjson.Text(rawjson.Get([]byte(v["out"]), "definitionHash"))
		p, err := signed.Trust{key}.Verify(v["signature"], signed.Want{Publisher: "acme", Tool: "refund", Hash: hash})
		if err != nil {
			return "", err
		}
		return string(rawjson.From(p.Claims)), nil
	case "action":
		parts := slices.Collect(rawjson.Elements(v.in()))
		text := func(i int) string { return rawjson.Text(parts[i]) }
		a := policy.Action{
			Caller: &policy.Caller{Name: text(0), Tenant: text(1)}, Method: text(2), Args: parts[7],
			Tool: &policy.Tool{Source: policy.Source{Name: text(3), Target: text(4)}, Name: text(5), Hash: text(6)},
		}
		return a.Digest(nil), nil
	case "statement":
		var s approval.Statement
		err := json.Unmarshal(v.in(), &s)
		return string(s.Bytes()), err
	case "payload":
		salt, err := hex.DecodeString(v["salt"])
		return ledger.PayloadDigest(ledger.Kind(v["kind"]), salt, v.in()), err
	case "proof":
		proven, err := ledger.CheckProof(v.in(), v["key"])
		if err != nil {
			return "", err
		}
		return string(proven.Leaf), nil
	}
	return "", errors.New("no such format")
}

func TestVectors(t *testing.T) {
	page, err := os.ReadFile("formats.md")
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for _, block := range regexp.MustCompile("(?s)```vector (\\w+)(.*?)```").FindAllStringSubmatch(string(page), -1) {
		v := vector{}
		var name, value string
		for line := range strings.Lines(strings.TrimSpace(block[2])) {
			if line[0] > ' ' {
				name, value, _ = strings.Cut(line, ":")
				v[name] = strings.TrimSpace(value)
			} else {
				v[name] += "\n" + strings.TrimSpace(line)
			}
		}
		seen[block[1]] = true
		if got, err := v.compute(block[1]); err != nil || got != v["out"] {
			t.Errorf("%s: got %s, %v; want %s", block[1], got, err, v["out"])
		}
	}
	if len(seen) < 8 {
		t.Errorf("formats.md has vectors only for %v", seen)
	}
}
