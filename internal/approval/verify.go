package approval

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
)

// Verified is a signature from the ledger that holds.
type Verified struct {
	Approver  Approver
	Statement *Statement
}

// VerifyEntries checks the approvers' signatures in exported ledger entries. It needs no store. Each
// signature must be by a trusted key, and say what its entry says. It also counts the unsigned answers.
func VerifyEntries(export io.Reader, trusted []Approver) (signed []Verified, unsigned int, err error) {
	err = ledger.EachExported(export, func(entry rawjson.Value) error {
		switch proof := rawjson.Get(entry, "data", "proof"); {
		case rawjson.Get(proof, "statement") == nil:
		case rawjson.Get(proof, "signature") == nil && rawjson.Get(proof, "key") == nil:
			unsigned++
		default:
			v, err := verifyEntry(entry, proof, trusted)
			signed = append(signed, v)
			return err
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	return signed, unsigned, nil
}

func verifyEntry(entry, proof rawjson.Value, trusted roster) (v Verified, err error) {
	var p Proof
	if err := json.Unmarshal(proof, &p); err != nil {
		return v, err
	}
	if v.Statement, err = p.Verify(); err != nil {
		return v, err
	}
	var ok bool
	if v.Approver, ok = trusted.byKey(p.Key); !ok {
		return v, fmt.Errorf("it is signed by %s, which is not a trusted key", Fingerprint(p.Key))
	}
	if !v.Statement.agrees(func(name string) string { return rawjson.Text(rawjson.Get(entry, name)) }) {
		return v, errors.New("the entry says something else than its signed statement")
	}
	return v, nil
}

// agrees compares a statement with the members of its entry. Of the entries of
// other packages it knows nothing: there, the statement is what counts.
func (s *Statement) agrees(member func(name string) string) bool {
	statuses := map[string][]string{
		Approve: {string(Approved), statusSigned}, Deny: {string(Denied)},
		whatAllow: {statusStanding}, whatEnrol: {statusEnrolled}, whatRemove: {statusRemoved},
	}[s.What]
	if statuses == nil || member("kind") != string(ledger.KindApproval) {
		return statuses == nil && member("kind") != string(ledger.KindApproval)
	}
	e := s.entry()
	return slices.Contains(statuses, member("status")) && member("approval") == e.Approval &&
		member("source") == e.Source && member("tool") == e.Tool && member("definition") == e.Definition
}
