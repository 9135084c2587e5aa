package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

const (
	inboxPoll = 150 * time.Millisecond
	// inboxSettle is how long a call is on screen before an answer is taken. What
	// was typed ahead is dropped, so that nobody approves a call they have not seen.
	inboxSettle = 400 * time.Millisecond
)

// liveInbox shows waiting calls on a terminal, one at a time.
type liveInbox struct {
	*app
	desk    *approval.Desk
	key     string
	reading chan string // the read in progress, if any; closed at the end of input
	passed  map[string]bool
	drift   string
}

func (a *app) inbox(ctx context.Context, key string) error {
	desk, err := a.desk()
	if err != nil {
		return err
	}
	in := &liveInbox{app: a, desk: desk, key: key, passed: map[string]bool{}}
	for err == nil {
		var r *approval.Request
		if r, err = in.next(ctx); err == nil {
			err = in.review(ctx, r)
		}
	}
	if errors.Is(err, io.EOF) {
		fmt.Fprintln(a.out)
		return nil
	}
	return err
}

// line waits a while for a line, and reports whether one came. No read is left
// open after one has, so that ssh-keygen can have the terminal.
func (in *liveInbox) line(ctx context.Context, wait time.Duration) (string, bool, error) {
	if in.reading == nil {
		in.reading = make(chan string, 1)
		go func(to chan string) {
			defer close(to)
			if text, err := (&app{in: in.in, err: io.Discard}).ask(""); err == nil {
				to <- text
			}
		}(in.reading)
	}
	select {
	case text, ok := <-in.reading:
		if in.reading = nil; ok {
			return text, true, nil
		}
	case <-time.After(wait):
		return "", false, nil
	case <-ctx.Done():
	}
	return "", false, io.EOF
}

// next waits for a call that has not been shown yet.
func (in *liveInbox) next(ctx context.Context) (*approval.Request, error) {
	for idle := false; ; idle = true {
		inbox, err := in.desk.Inbox()
		if err != nil {
			return nil, err
		}
		if note := driftNote(inbox.Drift); note != in.drift {
			in.drift = note
			fmt.Fprint(in.out, note)
		}
		if i := slices.IndexFunc(inbox.Requests, func(r *approval.Request) bool { return !in.passed[r.ID] }); i >= 0 {
			in.passed[inbox.Requests[i].ID] = true
			return in.desk.Get(inbox.Requests[i].ID)
		}
		if !idle {
			fmt.Fprintf(in.out, "Waiting for calls (%d passed over; Enter shows them again, q leaves).\n", len(inbox.Requests))
		}
		switch text, typed, err := in.line(ctx, inboxPoll); {
		case err != nil || text == "q":
			return nil, io.EOF
		case typed:
			clear(in.passed)
		}
	}
}

// errAnswered ends a question about a request that was settled elsewhere.
var errAnswered = errors.New("settled elsewhere")

func (in *liveInbox) review(ctx context.Context, r *approval.Request) error {
	fmt.Fprintf(in.out, "\a\n──── %s ────\n%s", r.ID, r.Text())
	for typed := true; typed; {
		var err error
		if _, typed, err = in.line(ctx, inboxSettle); err != nil {
			return err
		}
	}
	for {
		dec, err := in.decision(ctx, r)
		if errors.Is(err, errAnswered) {
			return in.pause(ctx)
		} else if err != nil || dec == nil {
			return err
		}
		if err = in.answer(ctx, in.desk, r, *dec, in.key); err == nil {
			return nil
		}
		fmt.Fprintln(in.err, "sluice:", visible.Text(err.Error()))
	}
}

// pause keeps a half-typed answer from landing on the next call.
func (in *liveInbox) pause(ctx context.Context) error {
	inbox, err := in.desk.Inbox()
	if err != nil || len(inbox.Requests) == 0 {
		return err
	}
	fmt.Fprint(in.out, "Press Enter for the next call. ")
	for typed := false; !typed && err == nil; {
		_, typed, err = in.line(ctx, time.Hour)
	}
	return err
}

// decision asks until it has one, or nil to pass the request over.
func (in *liveInbox) decision(ctx context.Context, r *approval.Request) (*approval.Decision, error) {
	choices := "[y]es once, for a [w]hile, [a]lways, [n]o, [s]kip, [q]uit:"
	if r.Flow {
		choices = "[y]es once, yes and [o]pen " + visible.Line(r.Source) + " to this caller for an hour, [n]o, [s]kip, [q]uit:"
	} else if r.Firm {
		choices = "[y]es once, [n]o, [s]kip, [q]uit:"
	}
	for {
		text, err := in.question(ctx, r, choices)
		if err != nil {
			return nil, err
		}
		switch strings.ToLower(text) {
		case "y", "yes", "once":
			return &approval.Decision{Approve: true}, nil
		case "o", "open":
			if err := in.openDestination(ctx, r); err != nil {
				fmt.Fprintln(in.err, "sluice:", visible.Text(err.Error()))
				continue
			}
			return &approval.Decision{Approve: true}, nil
		case "a", "always":
			return &approval.Decision{Approve: true, Standing: true}, nil
		case "w", "while":
			if text, err = in.question(ctx, r, "For how long? [1h]"); err != nil {
				return nil, err
			}
			var d config.Duration
			if err = d.Set(cmp.Or(text, "1h")); err == nil {
				return &approval.Decision{Approve: true, Standing: true, Until: time.Now().Add(d.D()).UTC()}, nil
			}
			fmt.Fprintln(in.err, "sluice:", err)
		case "n", "no":
			text, err = in.question(ctx, r, "Why not? The model is told:")
			return &approval.Decision{Reason: text}, err
		case "s", "skip":
			return nil, nil
		case "q", "quit":
			return nil, io.EOF
		}
	}
}

func (in *liveInbox) openDestination(ctx context.Context, r *approval.Request) error {
	if !r.Flow {
		return errors.New("the data-flow rule is not what holds this call")
	}
	opening := policy.Opening{Caller: r.Caller, Destination: r.Source}
	authority, err := authorizeWith(in.desk, in.desk.Propose("flow open", rawjson.From(opening)), in.signer(ctx, in.desk, in.key))
	if err == nil {
		_, err = opening.Open(in.state.Ledger, person(), authority)
	}
	return err
}

// question waits for a line, for as long as r is pending.
func (in *liveInbox) question(ctx context.Context, r *approval.Request, prompt string) (string, error) {
	fmt.Fprint(in.out, prompt, " ")
	for {
		if text, typed, err := in.line(ctx, inboxPoll); typed || err != nil {
			return text, err
		}
		now, err := in.desk.Status(r.ID)
		if err != nil {
			return "", err
		}
		if now.State != approval.Pending {
			fmt.Fprintf(in.out, "\n%s\n", requestStatus(now))
			return "", errAnswered
		}
	}
}
