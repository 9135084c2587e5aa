package ledger

import (
	"strings"
	"time"

	"sluice/internal/rawjson"
)

// JSON is the row as `ledger list --json` shows it: the entry with a readable
// time, its position, its outcome and its arguments.
func (r *Row) JSON() rawjson.Value {
	view := struct {
		Seq       int64         `json:"seq"`
		Rest      rawjson.Value `json:",inline"`
		Outcome   string        `json:"outcome,omitzero"`
		Ended     rawjson.Value `json:"ended,omitzero"`
		Arguments rawjson.Value `json:"arguments,omitzero"`
		Kept      Kept          `json:"kept,omitzero"`
	}{Seq: r.Seq, Outcome: r.Result(), Arguments: r.Args}
	view.Rest = rawjson.Set(rawjson.Delete(r.Leaf, "v"), rawjson.Quote(r.At().UTC().Format(time.RFC3339Nano)), "time")
	if r.Outcome != nil {
		view.Ended = r.Outcome.JSON()
	}
	switch {
	case len(r.Args) == 0:
		view.Arguments = nil
	case r.Kept == Cut || rawjson.Check(r.Args) != nil:
		view.Arguments = rawjson.Quote(string(r.Args))
	}
	if r.Kind != KindOutcome {
		view.Kept = r.Kept
	}
	return rawjson.From(view)
}

// Target is what was acted on, such as files/read_file.
func (e *Entry) Target() string {
	return strings.TrimSpace(e.Method + " " + strings.Trim(e.Source+"/"+e.Tool, "/"))
}

// Detail is the arguments, or else the data, as one short text.
func (r *Row) Detail() string {
	switch {
	case r.Kind == KindOutcome:
		return string(r.Data)
	case r.Kept == Cut:
		return strings.ToValidUTF8(string(r.Args), "") + "… (cut)"
	case r.Kept == Erased || r.Kept == Damaged:
		return "(" + string(r.Kept) + ")"
	case len(r.Args) > 0:
		return string(r.Args)
	}
	return string(r.Data)
}
