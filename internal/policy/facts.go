package policy

import (
	"slices"
	"strings"

	"sluice/internal/rawjson"
)

// facts is what a call's entry says of the action, beyond its own members.
// An intent, claims and an address are too telling for a log that may be
// shared, so it only says that there were such.
type facts struct {
	Owner    string   `json:"owner,omitzero"`
	Runtime  string   `json:"runtime,omitzero"`
	Tenant   string   `json:"tenant,omitzero"`
	Front    string   `json:"front,omitzero"`
	Groups   []string `json:"groups,omitempty"`
	Key      string   `json:"key,omitzero"`
	Consent  Consent  `json:"consent,omitzero"`
	Withheld string   `json:"withheld,omitzero"` // variables, separated by spaces
}

// Facts returns the Data for an action's ledger entry, from which Replay
// rebuilds the action. It is nil for a plain caller on stdio.
func Facts(a *Action) rawjson.Value {
	c := a.Caller
	var out rawjson.Value
	// This runs for every call, so it does without reflection.
	add := func(name, text string) {
		if text != "" {
			out = rawjson.AppendQuote(append(append(slices.Grow(out, 96), ','), name...), text)
		}
	}
	add(`"owner":`, c.Owner)
	add(`"runtime":`, c.Runtime)
	add(`"tenant":`, c.Tenant)
	add(`"key":`, c.Key)
	if c.Front != "stdio" {
		add(`"front":`, c.Front)
	}
	if a.Tool != nil && a.consent() != ByPolicy { // a call of an unknown tool is recorded too
		out = append(append(out, `,"consent":`...), rawjson.Number(int64(a.consent()))...)
	}
	withheld := make([]string, 0, 3)
	if a.Intent != nil {
		withheld = append(withheld, "intent")
	}
	if c.Claims != nil {
		withheld = append(withheld, "caller.claims")
	}
	if len(c.Groups) > maxGroups {
		withheld = append(withheld, "caller.groups")
	} else if len(c.Groups) > 0 {
		out = append(append(out, `,"groups":`...), rawjson.From(c.Groups)...)
	}
	add(`"withheld":`, strings.Join(withheld, " "))
	if out == nil {
		return nil
	}
	out[0] = '{'
	return append(out, '}')
}

// maxGroups keeps a directory's worth of groups out of every entry.
const maxGroups = 16
