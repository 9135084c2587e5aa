package reader

import (
	"cmp"
	"strconv"
	"unicode/utf8"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/rawjson"
)

const (
	summaryText = 320
	// ShortText is where a field is cut unless the caller asks for full_text.
	ShortText = 1024
)

// TextLimit returns how many bytes of each field the caller wants.
func (a Args) TextLimit() int {
	if a.FullText {
		return haidaa.MaxText
	}
	return ShortText
}

// Clip cuts each string in v to at most limit bytes, between characters, and returns the paths of those that it cut.
func Clip(v rawjson.Value, limit int) (clipped rawjson.Value, cut []string) {
	var clip func(v rawjson.Value, path string) rawjson.Value
	clip = func(v rawjson.Value, path string) rawjson.Value {
		if len(v) <= limit {
			return v
		}
		switch v.Kind() {
		case '"':
			if text, end := rawjson.Text(v), limit; len(text) > limit {
				for !utf8.RuneStart(text[end]) {
					end--
				}
				cut = append(cut, path)
				return rawjson.Quote(text[:end])
			}
		case '{':
			object := []byte{}
			for name, member := range rawjson.Members(v) {
				object = append(append(rawjson.AppendQuote(append(object, ','), name), ':'), clip(member, path+"/"+string(name))...)
			}
			return append(append([]byte{'{'}, object[min(1, len(object)):]...), '}')
		case '[':
			var elements []rawjson.Value
			for element := range rawjson.Elements(v) {
				elements = append(elements, clip(element, path+"/"+strconv.Itoa(len(elements))))
			}
			return rawjson.Array(elements)
		}
		return v
	}
	clipped = clip(v, "")
	return clipped, cut
}

// Summary is a record in a list.
type Summary struct {
	ID           string `json:"event_id"`
	Type         string `json:"event_type"`
	NodeType     string `json:"node_type,omitzero"`
	RelationType string `json:"relation_type,omitzero"`
	Subject      string `json:"subject,omitzero"`
	Object       string `json:"object,omitzero"`
	Target       string `json:"target,omitzero"`

	Contributed rawjson.Value `json:"contributed"`
	Truncated   []string      `json:"truncated,omitempty"`
	Provenance  provenance    `json:"provenance"`
	Trust       trust         `json:"trust"`
	LedgerProof *ProofReport  `json:"ledger_proof,omitzero"`
}

type provenance struct {
	Actor      string `json:"asserted_actor_id"`
	Key        string `json:"signing_key_id"`
	ClientTime string `json:"client_time,omitzero"`
	Sequence   int64  `json:"sequence,omitzero"`

	Parents      []string      `json:"parents,omitzero"`
	Dependencies []string      `json:"dependencies,omitzero"`
	Receipt      rawjson.Value `json:"receipt,omitzero"`
}

type trust struct {
	Publication string `json:"publication_state"`
	Retracted   *bool  `json:"retracted,omitzero"`
	Assessment  string `json:"scientific_assessment"`

	Principal      string `json:"principal_status,omitzero"`
	EventSignature string `json:"event_signature,omitzero"`
	ReceiptMeaning string `json:"receipt_meaning,omitzero"`
}

// Summarize returns a record's short form.
func Summarize(r *haidaa.Record) *Summary {
	s := &Summary{
		ID: r.ID, Type: r.Type, Subject: r.Text("subject"), Object: r.Text("object"), Target: r.Text("target"),
		Provenance:  provenance{Actor: r.Actor, Key: r.Key, ClientTime: r.ClientTime, Sequence: r.Sequence},
		Trust:       trust{Publication: "unpublished", Retracted: r.Retracted, Assessment: "unverified"},
		LedgerProof: reportProof(r),
	}
	if s.NodeType = r.Text("node_type"); s.NodeType == "" {
		s.RelationType = r.Text("relation_type")
	}
	if r.Published {
		s.Trust.Publication = "published"
	}
	attribute := func(name string) string { return r.Text("attributes", name) }
	s.Contributed, s.Truncated = Clip(rawjson.From(struct {
		Title       string `json:"title"`
		Description string `json:"description,omitzero"`
	}{r.Title(), cmp.Or(attribute("result"), attribute("purpose"), attribute("description"), attribute("scope"))}), summaryText)
	return s
}

type description struct {
	Summary `json:",inline"`
	Omitted []string `json:"omitted,omitempty"`
	// Signed holds text by the author too.
	Signed rawjson.Value `json:"signed,omitzero"`
}

func describe(r *haidaa.Record, a Args) *description {
	d, content := &description{Summary: *Summarize(r)}, r.Content
	if inline := []string{"attributes", "inline_text"}; !a.InlineText && rawjson.Get(content, inline...) != nil {
		content, d.Omitted = rawjson.Set(content, nil, inline...), []string{"/attributes/inline_text"}
	}
	d.Contributed, d.Truncated = Clip(content, a.TextLimit())
	d.Provenance.Parents, d.Provenance.Dependencies, d.Provenance.Receipt = r.Parents, r.Dependencies(), r.Receipt
	d.Trust.Principal, d.Trust.ReceiptMeaning, d.Trust.EventSignature = "unresolved", "pilot_admission_only", "not_checked"
	if r.Envelope == nil {
		return d
	}
	if d.Trust.EventSignature = "valid_for_signing_key_id"; a.FullText && d.Omitted == nil {
		d.Signed = rawjson.Set(rawjson.Set(nil, rawjson.Quote(r.CanonicalBody()), "canonical_body_base64url"), r.Envelope, "contributed", "envelope")
	}
	return d
}
