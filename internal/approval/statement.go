package approval

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
)

// What a statement says of a request. Other words name an administrative change.
const (
	Approve = "approve"
	Deny    = "deny"
)

// This package's own changes, and the statuses of its entries that are not a State.
const (
	whatAllow, whatEnrol, whatRemove = "allow", "approver add", "approver remove"

	statusRequested = "requested"
	statusSigned    = "signed" // a yes that leaves the quorum short
	statusStanding  = "standing"
	statusRevoked   = "revoked"
	statusEnrolled  = "enrolled"
	statusRemoved   = "removed"
)

const statementType = "sluice/approval/v1"

// Statement is what an approver signs. It goes in the ledger, so it holds names and digests only.
type Statement struct {
	Type string `json:"type"`
	What string `json:"what"`
	// ID is the request's, or else a fresh one, so that a signature serves once.
	ID string `json:"id"`

	// These repeat the request, if the statement answers one.
	Digest     string `json:"digest,omitzero"`
	Caller     string `json:"caller,omitzero"`
	Source     string `json:"source,omitzero"`
	Tool       string `json:"tool,omitzero"`
	Definition string `json:"definition,omitzero"`

	// Standing is what may run from now on without asking, if anything.
	Standing *Scope `json:"standing,omitzero"`
	// Subject describes an administrative change, and Time is when it was proposed.
	Subject rawjson.Value `json:"subject,omitzero"`
	Time    time.Time     `json:"time,omitzero"`
}

// Bytes returns the canonical JSON that a signature is made over.
func (s *Statement) Bytes() []byte { return rawjson.Canonical(rawjson.From(s)) }

// entry returns what the ledger entry of a statement repeats from it.
func (s *Statement) entry() ledger.Entry {
	e := ledger.Entry{Kind: ledger.KindApproval, Approval: s.ID, Source: s.Source, Tool: s.Tool, Definition: s.Definition}
	if scope := s.Standing; scope != nil {
		if e.Source = scope.Source; len(scope.Tools) == 1 {
			e.Tool, e.Definition = scope.Tools[0].Tool, scope.Tools[0].Definition
		}
	} else if s.Subject != nil {
		e.Tool = rawjson.Text(rawjson.Get(s.Subject, "name"))
	}
	return e
}

// Statement returns what an approver signs to give this decision.
func (r *Request) Statement(dec Decision) *Statement {
	s := &Statement{
		Type: statementType, What: Deny, ID: r.ID, Digest: r.Digest,
		Caller: r.Caller, Source: r.Source, Tool: r.Tool, Definition: r.Definition,
	}
	if dec.Approve {
		s.What = Approve
	}
	if dec.Approve && dec.Standing {
		s.Standing = &Scope{
			Caller: r.Caller, Source: r.Source, Target: r.Target, Method: r.Method,
			Tools: []Pinned{{r.Tool, r.Definition}}, Until: dec.Until,
		}
	}
	return s
}

func (r *Request) approvedBy(statement string) bool {
	s, err := parseStatement(statement)
	return err == nil && s.What == Approve && s.ID == r.ID && s.Digest == r.Digest
}

func parseStatement(text string) (*Statement, error) {
	s := new(Statement)
	if json.Unmarshal([]byte(text), s) != nil || s.Type != statementType || string(s.Bytes()) != text {
		return nil, errors.New("the statement is not one that Sluice wrote")
	}
	return s, nil
}

// Word says who gives an answer or makes a change, and how that is known.
type Word struct {
	// By names the person, as "user:NAME". A signature's approver replaces it.
	By string `json:"by"`
	// Via is the way that it came: "cli", "host", "console" or "nostr".
	Via string `json:"via"`
	// Key is the text of the public key that made Signature. Both may be empty.
	Key       string `json:"key,omitzero"`
	Signature string `json:"signature,omitzero"`
}

// Proof is a statement and whose word it is. The ledger keeps it as "proof" in an entry's data.
type Proof struct {
	Word
	Statement string `json:"statement"`
}

// Verify checks the signature against the key in the proof, and returns what was
// signed. It needs no store. Whether to trust the key is the caller's question.
func (p *Proof) Verify() (*Statement, error) {
	if p.Signature == "" {
		return nil, errors.New("it is not signed")
	}
	s, err := parseStatement(p.Statement)
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(p.Key)
	if err != nil {
		return nil, err
	}
	if err := key.Verify(s, p.Signature); err != nil {
		return nil, fmt.Errorf("the signature does not verify: %w", err)
	}
	return s, nil
}

// Key is an approver's public key.
type Key interface {
	// String is the key's one spelling, which ParseKey reads back.
	String() string
	// Verify returns nil only if signature says all that s does. A kind whose
	// signature is not over s.Bytes must refuse a statement with a Standing or a Subject.
	Verify(s *Statement, signature string) error
}

// ErrOtherKind is what a kind's parser returns for text that is not its own.
var ErrOtherKind = errors.New("this is not a public key that Sluice knows; an SSH key is the one line of its .pub file")

var kinds = []func(string) (Key, error){parseSSHKey}

// RegisterKind adds a kind of key. Call it from init.
func RegisterKind(parse func(text string) (Key, error)) { kinds = append(kinds, parse) }

// ParseKey reads a public key of any registered kind.
func ParseKey(text string) (Key, error) {
	for _, parse := range kinds {
		if key, err := parse(text); !errors.Is(err, ErrOtherKind) {
			return key, err
		}
	}
	return nil, ErrOtherKind
}
