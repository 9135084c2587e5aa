package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/visible"
)

func ledgerListCommand(a *app) *cobra.Command {
	var l listing
	var follow bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show who called what, newest first",
		Example: "  sluice ledger list --since 2h --decision denied\n  sluice ledger list --tool files/write_file --follow",
		Args:    cobra.NoArgs,
	}
	l.flags(cmd, 50)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "print oldest first, and go on as entries come; with --json, one object a line")
	q := ledgerFilters(cmd)
	cmd.RunE = withState(a, func(cmd *cobra.Command, state *home.State, _ []string) error {
		switch q.Limit = l.limit; {
		case l.limit < 0:
			return usagef("--limit cannot be negative; 0 prints all")
		case follow:
			return followLedger(cmd.Context(), a, state.Ledger, *q, l.json)
		case l.json:
			return printLedgerJSON(a, untilDone(cmd.Context(), state.Ledger.Rows(*q)))
		}
		return printLedgerTable(a, untilDone(cmd.Context(), state.Ledger.Rows(*q)))
	})
	return cmd
}

type ledgerRows = iter.Seq2[*ledger.Row, error]

// untilDone lets Ctrl-C end a long listing.
func untilDone(ctx context.Context, rows ledgerRows) ledgerRows {
	return func(yield func(*ledger.Row, error) bool) {
		rows(func(r *ledger.Row, err error) bool { return yield(r, cmp.Or(err, ctx.Err())) })
	}
}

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

func ledgerCells(r *ledger.Row) []string {
	detail := visible.Clip(r.Detail(), 200) // `ledger show` has the rest
	cells := []string{strconv.FormatInt(r.Seq, 10), localTime(r.At()), string(r.Kind), r.Caller, r.Target(), r.Status, r.Result(), detail}
	for i := range len(cells) - 1 {
		cells[i] = cmp.Or(cells[i], "-")
	}
	return cells
}

// printLedgerTable prints a table for every 10,000 rows, since one must be held in memory to be aligned.
func printLedgerTable(a *app, rows ledgerRows) error {
	var page [][]string
	flush := func() error {
		return list(a, listing{}, page, strings.Fields("SEQ TIME KIND CALLER TARGET STATUS OUTCOME DETAIL"), slices.Clone)
	}
	for r, err := range rows {
		if err == nil && len(page) == 10_000 {
			err, page = flush(), nil
		}
		if err != nil {
			return err
		}
		page = append(page, ledgerCells(r))
	}
	return flush()
}

func printLedgerJSON(a *app, rows ledgerRows) error {
	out := bufio.NewWriter(a.out)
	before, end := "[\n  ", "[]"
	for r, err := range rows {
		if err == nil {
			_, err = fmt.Fprint(out, before, visible.Line(string(r.JSON())))
		}
		if err != nil {
			return err
		}
		before, end = ",\n  ", "\n]"
	}
	fmt.Fprintln(out, end)
	return out.Flush()
}

func followLedger(ctx context.Context, a *app, l *ledger.Ledger, q ledger.Query, json bool) error {
	if q.Before != nil || !q.Until.IsZero() {
		return usagef("--follow has no end, so it takes neither --until nor --before")
	}
	show := func(r *ledger.Row) error {
		line := strings.TrimSpace(strings.Join(ledgerCells(r), "  "))
		if json {
			line = string(r.JSON())
		}
		_, err := fmt.Fprintln(a.out, visible.Line(line))
		return err
	}
	size, err := l.Size()
	if err != nil {
		return err
	}
	past := q
	if past.Before = &size; q.Limit > 0 {
		last, err := l.List(past)
		if err != nil {
			return err
		}
		if past.From = size; len(last) > 0 {
			past.From = last[len(last)-1].Seq
		}
	}
	past.Oldest = true
	for r, err := range l.Rows(past) {
		if err == nil {
			err = show(r)
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
	q.From = size
	return l.Follow(ctx, q, show)
}
