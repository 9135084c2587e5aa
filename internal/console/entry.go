package console

import (
	"errors"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"sluice/internal/approval"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
)

type entryPage struct {
	*ledger.Row
	Owner string
	// Arguments is nil if they were cut or erased.
	Arguments *call
	Answers   []answer
	// Proof shows that the entry is among the Size that the ledger has signed, unless there is a Problem.
	Proof, Problem string
	Size           int
}

// answer is a person's word on a request.
type answer struct {
	*ledger.Row
	approval.Proof
	Reason string
	// Problem says why a signature does not verify.
	Problem string
}

func (v *visit) entry() (p entryPage, err error) {
	seq, err := strconv.ParseInt(v.r.PathValue("seq"), 10, 64)
	if err != nil {
		return p, errAbsent
	}
	p.Row, err = v.ledger.Get(seq)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && !v.me.seesEntry(&p.Entry) {
		return p, errAbsent
	} else if err != nil {
		return p, err
	}
	if p.Owner = ownerOf(&p.Entry); p.Kept == ledger.Whole && rawjson.Check(p.Args) == nil {
		p.Arguments = readCall(p.Args)
	}
	if p.Answers, err = v.answers(p.Row); err != nil {
		return p, err
	}
	proof, err := v.ledger.Prove(seq, ledger.ProofOptions{})
	var proven *ledger.Proven
	if err == nil {
		proven, err = ledger.CheckProof(proof, v.ledger.FirstKey())
	}
	if err != nil {
		p.Problem = err.Error()
	} else {
		p.Proof, p.Size = string(proof), int(proven.Size)
	}
	return p, nil
}

// answers finds who let a call run, who answered it later, or who signed a change.
func (v *visit) answers(of *ledger.Row) (found []answer, err error) {
	if own, ok := answerIn(of); ok {
		return []answer{own}, nil
	} else if of.Approval == "" {
		return nil, nil
	}
	q := ledger.Query{Kind: ledger.KindApproval, Source: of.Source, Limit: maxLooked, Before: &of.Seq}
	if of.Status == ledger.ApprovalRequired || of.Kind == ledger.KindApproval {
		q.Before, q.From, q.Oldest = nil, of.Seq, true
	}
	for row, err := range v.ledger.Rows(q) {
		if err != nil {
			return nil, err
		} else if row.Approval != of.Approval {
			continue
		}
		a, ok := answerIn(row)
		if ok {
			found = append(found, a)
		}
		first, last := row.Status == "requested" || row.Status == "standing", ok && row.Status != "signed"
		if q.Oldest && last || !q.Oldest && first {
			break
		}
	}
	if !q.Oldest {
		slices.Reverse(found)
	}
	return found, nil
}

func answerIn(row *ledger.Row) (a answer, ok bool) {
	a = answer{Row: row, Reason: rawjson.Text(rawjson.Get(row.Data, "reason"))}
	if json.Unmarshal(rawjson.Get(row.Data, "proof"), &a.Proof) != nil || a.Statement == "" {
		return a, false
	}
	if _, err := a.Verify(); err != nil && a.Signature != "" {
		a.Problem = err.Error()
	}
	return a, true
}
