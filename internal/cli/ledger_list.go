package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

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
		if err := checkKind(state.Ledger, q.Kind); err != nil {
			return err
		}
		switch q.Limit = l.limit; {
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
