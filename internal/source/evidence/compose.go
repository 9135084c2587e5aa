package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
)

type draftArgs struct {
	Kind       string        `json:"kind"`
	Attributes rawjson.Value `json:"attributes"`
	Parents    []string      `json:"parents"`
	Call       *callChoice   `json:"ledger_call"`
	relation   `json:",inline"`
}

type relation struct {
	Type     string   `json:"relation_type"`
	Subject  string   `json:"subject"`
	Object   string   `json:"object"`
	Evidence []string `json:"evidence"`
	Context  string   `json:"context"`
}

type callChoice struct {
	Tool string `json:"tool"`
	Seq  *int64 `json:"seq"`
}

func draftInput() string {
	id := reader.Pattern(haidaa.HashPattern, "An event_id.")
	ids := `{"type":"array","maxItems":32,"items":` + id + `}`
	fields := []string{"Each is text of 1 to 8192 bytes, and all of its kind's are required."}
	for _, node := range []string{haidaa.Claim, haidaa.Observation, haidaa.Method, haidaa.Artifact} {
		fields = append(fields, strings.ToLower(strings.TrimPrefix(node, haidaa.NodePrefix))+": "+strings.Join(haidaa.Attributes(node), ", ")+".")
	}
	fields = append(fields, "An artifact's content_hash and byte_length default to those of inline_text.")
	return reader.Object([]string{"kind"}, `"kind":`+reader.Enum("claim", "observation", "method", "artifact", "relation"),
		`"attributes":{"type":"object","description":`+string(rawjson.Quote(strings.Join(fields, " ")))+`}`, `"parents":`+ids,
		`"relation_type":`+reader.Enum(haidaa.Relations...), `"subject":`+id, `"object":`+id, `"evidence":`+ids,
		`"context":{"type":"string","description":"Why the relation holds."}`,
		`"ledger_call":`+reader.Object(nil, `"tool":{"type":"string","description":"SOURCE/TOOL: your latest finished call of it."}`,
			`"seq":{"type":"integer","minimum":0,"description":"Or a call's number in the ledger."}`))
}

// payload returns the event's payload, which NewBody goes on to check.
func (a *draftArgs) payload(l *ledger.Ledger, caller string) (rawjson.Value, error) {
	related := a.Type+a.Subject+a.Object+a.Context != "" || len(a.Evidence) > 0
	switch {
	case a.Call != nil && a.Kind != "artifact":
		return nil, errors.New("ledger_call goes with kind artifact; submit that, and then give its event_id as a parent of the observation")
	case a.Kind == "relation" && a.Attributes == nil:
		return rawjson.From(a.relation), nil
	case a.Kind == "relation" || related:
		return nil, errors.New("a relation takes relation_type, subject, object, evidence and context; the other kinds take attributes")
	}
	attributes := a.Attributes
	fill := func(name string, v rawjson.Value) {
		if rawjson.Get(attributes, name) == nil {
			attributes = rawjson.Set(attributes, v, name)
		}
	}
	if a.Call != nil {
		call, err := a.Call.find(l, caller)
		if err != nil {
			return nil, err
		}
		proof, err := reader.Prove(l, call)
		if err != nil {
			return nil, err
		} else if !rawjson.IsEmpty(rawjson.Delete(attributes, "title", "description")) {
			return nil, errors.New("with ledger_call, attributes takes only title and description")
		}
		fill("title", rawjson.Quote(fmt.Sprintf("Ledger proof of a call to %s/%s", call.Source, call.Tool)))
		fill("description", rawjson.Quote(fmt.Sprintf("Entry %d of a Sluice ledger records the call, and entry %d the digest of its result.", call.Seq, call.Outcome.Seq)))
		fill("media_type", rawjson.Quote(reader.ProofMediaType))
		fill("inline_text", rawjson.Quote(proof))
	}
	if a.Kind == "artifact" {
		text := rawjson.Unquote(rawjson.Get(attributes, "inline_text"))
		fill("content_hash", rawjson.Quote(haidaa.Hash(text)))
		fill("byte_length", rawjson.Number(int64(len(text))))
	}
	return rawjson.Set(rawjson.Set(nil, rawjson.Quote(haidaa.NodePrefix+strings.ToUpper(a.Kind)), "node_type"), attributes, "attributes"), nil
}

// find looks only among the caller's own calls.
func (c *callChoice) find(l *ledger.Ledger, caller string) (*ledger.Row, error) {
	q := ledger.Query{Kind: ledger.KindCall, Caller: caller, Status: ledger.Allowed, Limit: 1}
	if q.Source, q.Tool, _ = strings.Cut(c.Tool, "/"); c.Seq != nil {
		q.From, q.Before = *c.Seq, new(*c.Seq+1)
	} else if q.Tool == "" {
		return nil, errors.New("ledger_call needs a tool, as SOURCE/TOOL, or a seq")
	}
	flushed := l.Flush() // outcomes are written a moment late
	rows, err := l.List(q)
	if err := cmp.Or(flushed, err); err != nil {
		return nil, err
	} else if len(rows) == 0 || rows[0].Outcome == nil {
		return nil, errors.New("the ledger has no such call by you, or it has not finished")
	}
	return rows[0], nil
}
