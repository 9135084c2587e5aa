package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
)

// ProofMediaType marks an artifact whose text is a Proof.
const ProofMediaType = "application/vnd.sluice.ledger-proof+json"

// Proof shows that a tool call ran, and the digest of its result. It discloses neither arguments nor result.
type Proof struct {
	// Key is the author's word. A reader who trusts the ledger has its key from elsewhere.
	Key     string `json:"ledger_key"`
	Call    string `json:"call"`
	Outcome string `json:"outcome"`
}

// ProvenCall is what a Proof shows.
type ProvenCall struct {
	Key             string `json:"ledger_key"`
	Seq             int64  `json:"seq"`
	Time            string `json:"time"`
	Caller          string `json:"caller"`
	Tool            string `json:"tool"`
	Definition      string `json:"definition"`
	ArgumentsDigest string `json:"arguments_digest"`
	Result          string `json:"result"`
	ResultDigest    string `json:"result_digest"`
}

// Prove returns the text of the Proof of a call that has ended.
func Prove(l *ledger.Ledger, call *ledger.Row) (string, error) {
	started, callErr := l.Prove(call.Seq, ledger.ProofOptions{})
	ended, outcomeErr := l.Prove(call.Outcome.Seq, ledger.ProofOptions{})
	return string(rawjson.From(Proof{l.FirstKey(), string(started), string(ended)})), cmp.Or(callErr, outcomeErr)
}

// CheckProof checks the text of a Proof against a ledger's public key or, if that is empty, against the key in it.
func CheckProof(text, key string) (*ProvenCall, error) {
	var p Proof
	if json.Unmarshal([]byte(text), &p) != nil {
		return nil, errors.New("the artifact's text is not a ledger proof")
	}
	key = cmp.Or(key, p.Key)
	call, callErr := ledger.CheckProof([]byte(p.Call), key)
	outcome, outcomeErr := ledger.CheckProof([]byte(p.Outcome), key)
	if err := cmp.Or(callErr, outcomeErr); err != nil {
		return nil, err
	}
	if call.Kind != ledger.KindCall || call.Status != ledger.Allowed || outcome.Kind != ledger.KindOutcome || outcome.Call == nil || *outcome.Call != call.Seq {
		return nil, fmt.Errorf("entries %d and %d are not an allowed call and its outcome", call.Seq, outcome.Seq)
	}
	return &ProvenCall{
		key, call.Seq, haidaa.Time(call.At()), call.Caller, call.Source + "/" + call.Tool,
		call.Definition, call.Digest, outcome.Status, outcome.Digest,
	}, nil
}

// ProofIn returns the text of the Proof that a record holds, or "".
func ProofIn(r *haidaa.Record) string {
	if !isProof(r) {
		return ""
	}
	return r.Text("attributes", "inline_text")
}

func isProof(r *haidaa.Record) bool { return r.Text("attributes", "media_type") == ProofMediaType }

// ProofReport is what a reader who has no trusted key can say of a Proof.
type ProofReport struct {
	Status string      `json:"status"`
	Notice string      `json:"notice,omitzero"`
	Call   *ProvenCall `json:"contributed,omitzero"`
}

func reportProof(r *haidaa.Record) *ProofReport {
	if !isProof(r) {
		return nil
	}
	call, err := CheckProof(ProofIn(r), "")
	if err != nil {
		return &ProofReport{Status: "invalid"}
	}
	return &ProofReport{"holds_for_embedded_key", "Anyone can make a ledger. This counts only if ledger_key is one that you trust.", call}
}

// CitedCalls checks, against a trusted key, every Proof that a published record is or depends on. There must be one.
func CitedCalls(ctx context.Context, l Library, id, key string) (calls []*ProvenCall, err error) {
	for ids, i := []string{id}, 0; i < len(ids); i++ {
		r, _, err := l.Get(ctx, ids[i])
		switch {
		case err != nil:
			return nil, err
		case r.Envelope == nil:
			return nil, fmt.Errorf("the service gave %s without its signed bytes", r.ID)
		case i == 0:
			ids = append(ids, r.Dependencies()...)
		}
		if isProof(r) {
			call, err := CheckProof(ProofIn(r), key)
			if err != nil {
				return nil, fmt.Errorf("the proof in %s fails under that ledger key: %w", r.ID, err)
			}
			calls = append(calls, call)
		}
	}
	if calls == nil {
		err = errors.New("that record neither holds nor cites a ledger proof")
	}
	return calls, err
}
