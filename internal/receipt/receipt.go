// Package receipt shows that the gate governed a live source at one moment.
//
// A receipt is a statement and three ledger proofs, so the ledger's public key
// is all that it takes to check one. It holds names and digests: no argument,
// result, header or token.
package receipt

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const (
	format = "sluice/receipt/v1"

	// Kind marks the ledger entry that attests a statement.
	Kind ledger.Kind = "receipt"
	// StaleAfter is the age at which a receipt says little about the server of today.
	StaleAfter = 24 * time.Hour
)

// file is a receipt as it is stored and shared.
type file struct {
	Format    string        `json:"format"`
	Statement rawjson.Value `json:"statement"`
	Proofs    struct {
		Attestation string `json:"attestation"`
		Call        string `json:"call"`
		Outcome     string `json:"outcome"`
	} `json:"proofs"`
}

// Statement is what a live run found.
type Statement struct {
	Source string `json:"source"`
	Tools  []Tool `json:"tools"`
	Call   Call   `json:"call"`
	Pass   Pass   `json:"pass"`
	Drift  Drift  `json:"drift"`
}

// Tool is a pinned definition.
type Tool struct {
	Name string `json:"name"`
	Hash string `json:"hash"`
}

// Call is the governed call, with the ledger's salted digests.
type Call struct {
	Tool      Tool   `json:"tool"`
	Seq       int64  `json:"seq"`
	Arguments string `json:"arguments"`
	Result    string `json:"result"`
}

// Pass describes the call's ActionPass and DPoP proof, which were verified and then refused as a replay.
type Pass struct {
	ID        string `json:"id"`
	TokenHash string `json:"tokenHash"`
	// Holder is the thumbprint of the key that the pass is bound to, and that signed the proof.
	Holder string `json:"holder"`
}

// Drift is a change that Sluice made up, in a scratch store, to see it caught.
type Drift struct {
	Synthetic bool   `json:"synthetic"`
	Hash      string `json:"hash"`
	Status    string `json:"status"`
}

// Verified is a receipt that holds.
type Verified struct {
	Statement
	Time time.Time `json:"time"`
	// Stale says that it is older than the age that Verify was given.
	Stale bool `json:"stale"`
}

func digest(statement rawjson.Value) rawjson.Value {
	return rawjson.Set(nil, rawjson.Quote(rawjson.Digest(format, statement)), "statement")
}

// Verify checks a receipt against a public key of the ledger. It needs nothing else.
func Verify(receipt []byte, key string, maxAge time.Duration) (*Verified, error) {
	var f file
	var s Statement
	if rawjson.Check(receipt) != nil || json.Unmarshal(receipt, &f, json.RejectUnknownMembers(true)) != nil ||
		f.Format != format || json.Unmarshal(rawjson.Canonical(f.Statement), &s) != nil {
		return nil, errors.New("that is not a whole receipt from `sluice attest`")
	}
	var proven [3]*ledger.Proven
	for i, proof := range []string{f.Proofs.Attestation, f.Proofs.Call, f.Proofs.Outcome} {
		var err error
		if proven[i], err = ledger.CheckProof([]byte(proof), key); err != nil {
			return nil, err
		}
	}
	attestation, call, outcome := proven[0], proven[1], proven[2]
	var problem string
	switch {
	case attestation.Kind != Kind || attestation.Source != s.Source || string(attestation.Data) != string(digest(f.Statement)):
		problem = "its statement is not the one that was attested"
	case call.Kind != ledger.KindCall || call.Status != ledger.Allowed || call.Seq != s.Call.Seq || call.Source != s.Source ||
		s.Call.Tool != Tool{call.Tool, call.Definition} || !slices.Contains(s.Tools, s.Call.Tool) ||
		call.Digest != s.Call.Arguments || call.Pass != s.Pass.ID:
		problem = "its call is not the one in the ledger"
	case outcome.Kind != ledger.KindOutcome || outcome.Status != ledger.OK || outcome.Call == nil ||
		*outcome.Call != call.Seq || outcome.Digest != s.Call.Result:
		problem = "its outcome is not that of its call"
	case !s.Drift.Synthetic || s.Drift.Status != ledger.Quarantined:
		problem = "it shows no quarantine"
	default:
		// A time in the future is as little use as one long past.
		return &Verified{s, call.At().UTC(), time.Since(call.At()).Abs() > maxAge}, nil
	}
	return nil, fmt.Errorf("the receipt does not hold: %s", problem)
}

// Kept returns the newest receipt of a source.
func Kept(db store.Reader, source string) (receipt []byte, err error) {
	err = db.Row(`SELECT receipt FROM receipts WHERE source = $1`, source).Scan(&receipt)
	if errors.Is(err, store.ErrNoRows) {
		err = fmt.Errorf("%q has no receipt; `sluice attest` makes one", source)
	}
	return receipt, err
}

// List verifies the newest receipt of each source.
func List(db store.Reader, key string) ([]*Verified, error) {
	return store.All(db, func(row store.Row) (*Verified, error) {
		var source string
		var receipt []byte
		if err := row.Scan(&source, &receipt); err != nil {
			return nil, err
		}
		v, err := Verify(receipt, key, StaleAfter)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		return v, nil
	}, `SELECT source, receipt FROM receipts ORDER BY source`)
}
