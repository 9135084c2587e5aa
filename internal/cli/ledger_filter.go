package cli

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/ledger"
)

// ledgerFilters adds the flags that pick entries, and checks them before the command runs.
func ledgerFilters(cmd *cobra.Command) *ledger.Query {
	q, f := &ledger.Query{}, cmd.Flags()
	f.StringVar(&q.Caller, "caller", "", "only this caller")
	f.StringVar(&q.Source, "source", "", "only this source")
	f.StringVar(&q.Tool, "tool", "", "only this `[SOURCE/]TOOL`")
	f.StringVar((*string)(&q.Kind), "kind", "", "only this kind of entry, such as call, pin, approval or config")
	choice := func(into *string, name, usage string, choices ...string) {
		f.Func(name, usage+strings.Join(choices, ", "), func(text string) error {
			if *into = text; !slices.Contains(choices, text) {
				return errors.New(config.Suggest(text, choices))
			}
			return nil
		})
	}
	choice(&q.Status, "decision", "only calls with this `decision`: ", ledger.Allowed, ledger.Denied, ledger.ApprovalRequired, ledger.Quarantined)
	choice(&q.Result, "outcome", "only calls with this `outcome`: ", ledger.OK, ledger.Failed, ledger.Cancelled, ledger.UnknownOutcome, ledger.Unknown)
	f.Func("since", "from this `time` on: 2h, 7d, 2027-01-31, \"2027-01-31 14:00\" or RFC 3339", func(text string) (err error) {
		q.Since, err = ledgerTime(text, 0)
		return err
	})
	f.Func("until", "before this `time`; a date alone includes that day", func(text string) (err error) {
		q.Until, err = ledgerTime(text, 1)
		return err
	})
	f.Func("before", "only entries numbered below `N`, for the next page", func(text string) error {
		seq, err := strconv.ParseInt(text, 10, 64)
		q.Before = &seq
		return errors.Unwrap(err)
	})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if source, tool, ok := strings.Cut(q.Tool, "/"); ok && q.Source == "" && !strings.Contains(source, ":") { // not a resource's URI
			q.Source, q.Tool = source, strings.TrimPrefix(tool, "*")
		}
		if q.Status != "" {
			q.Kind = cmp.Or(q.Kind, ledger.KindCall)
		}
		switch {
		case strings.Contains(q.Caller+q.Source+q.Tool, "*"):
			return usagef("filters take exact names, not patterns; --source picks all of a source's tools")
		case !q.Until.IsZero() && !q.Since.Before(q.Until):
			return usagef("--since must be earlier than --until")
		}
		return nil
	}
	return q
}

// ledgerTime reads an age or a local time. To a date alone it adds days.
func ledgerTime(text string, days int) (time.Time, error) {
	var age config.Duration
	if age.Set(text) == nil {
		return time.Now().Add(-age.D()), nil
	}
	if t, err := time.ParseInLocation(time.DateOnly, text, time.Local); err == nil {
		return t.AddDate(0, 0, days), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`write an age such as 2h or 7d, or a time such as 2027-01-31 or "2027-01-31 14:00"`)
}

// checkKind refuses a misspelt --kind. Packages name their own kinds, so any that the ledger holds is good too.
func checkKind(l *ledger.Ledger, kind ledger.Kind) error {
	known := strings.Fields("call outcome pin approval config token erase key keys store secret chat pass trust receipt grant flow egress console evidence")
	if kind == "" || slices.Contains(known, string(kind)) {
		return nil
	}
	if rows, err := l.List(ledger.Query{Kind: kind, Limit: 1}); err != nil || len(rows) > 0 {
		return err
	}
	return usagef("unknown --kind %q; %s", kind, config.Suggest(string(kind), known))
}
