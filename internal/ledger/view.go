package ledger

import (
	"bytes"
	"strings"

	"sluice/internal/rawjson"
)

// TimeFormat is RFC 3339 at a fixed width, so that times sort as text.
const TimeFormat = "2006-01-02T15:04:05.000000Z07:00"

// JSON is the row as `ledger list --json` shows it: the entry with a readable
// time, its position, its outcome and its arguments.
func (r *Row) JSON() rawjson.Value {
	v := append([]byte(`{"seq":`), rawjson.Number(r.Seq)...)
	add := func(name string, value rawjson.Value) {
		v = append(append(rawjson.AppendQuote(append(v, ','), name), ':'), value...)
	}
	for name, value := range rawjson.Members(r.Leaf) {
		if string(name) == "time" {
			value = rawjson.Quote(r.At().UTC().Format(TimeFormat))
		}
		add(string(name), value)
	}
	if result := r.Result(); result != "" {
		add("outcome", rawjson.Quote(result))
	}
	if r.Outcome != nil {
		add("ended", r.Outcome.JSON())
	}
	if args := rawjson.Value(bytes.Clone(r.Args)); len(args) > 0 {
		if r.Kept == Cut || rawjson.Check(args) != nil || args.Compact() != nil {
			args = rawjson.Quote(string(r.Args))
		}
		add("arguments", args)
	}
	if r.Kept != "" && r.Kind != KindOutcome {
		add("kept", rawjson.Quote(string(r.Kept)))
	}
	return append(v, '}')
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
