package approval

import (
	"cmp"
	"fmt"
	"strings"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// Text shows a person the whole call and its destination. Nothing is cut, and
// nothing in it can hide or pass for one of these lines.
func (r *Request) Text() string {
	var b strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%-10s %s\n", label+":", visible.Line(value))
		}
	}
	block := func(label string, v rawjson.Value) {
		if v != nil {
			fmt.Fprintf(&b, "%s:\n  %s\n", label, strings.ReplaceAll(visible.JSON(v), "\n", "\n  "))
		}
	}
	// The arguments come first, so that long ones cannot push the rest off a terminal.
	block("Intent, in the agent's own words", r.Intent)
	block("Detail", r.Detail)
	block("Arguments", r.Args)
	if r.Method == toolsCall {
		line("Tool", r.Name())
	} else {
		line("Method", r.Method+" "+r.Name())
	}
	line("Goes to", r.Target)
	line("Caller", r.Caller)
	line("Acts for", r.Owner)
	line("Rule", r.Rule)
	line("Why", r.Reason)
	if r.Signed && r.Open() {
		line("Needs", r.needs())
	}
	line("Signed by", strings.Join(r.Signers, ", "))
	line("Denial", r.Denial)
	return b.String()
}

func (r *Request) needs() string {
	text := fmt.Sprintf("signatures from %d of %s", r.Quorum, cmp.Or(strings.Join(r.Approvers, ", "), "the enrolled approvers"))
	if r.NotOwn {
		text += ", but not the caller's own"
	}
	return text
}
