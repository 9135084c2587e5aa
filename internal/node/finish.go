package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"sluice/internal/gate"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

func outcomeOf(result rawjson.Value, err error) *operation.Outcome {
	if r, ok := errors.AsType[*gate.Refusal](err); ok && r.Status == ledger.UnknownOutcome || errors.Is(err, context.Canceled) {
		return &operation.Outcome{Error: err.Error(), Status: ledger.UnknownOutcome}
	} else if err != nil {
		return &operation.Outcome{Error: err.Error()}
	}
	structured := rawjson.Get(result, "structuredContent")
	switch {
	case mcp.Failed(result):
		outcome := &operation.Outcome{Error: "the tool reported an error", Result: structured}
		if text := mcp.ResultText(result); text != "" && text != string(structured) {
			outcome.Error = text
		}
		return outcome
	case structured.Kind() == '{':
		return &operation.Outcome{OK: true, Result: structured}
	}
	return &operation.Outcome{OK: true, Result: rawjson.Delete(result, "_meta", "isError", "resultType")}
}

// bound leaves out a result that no relay would carry. A change that was made still reads as made.
func (n *Node) bound(o *operation.Outcome, read bool) *operation.Outcome {
	limit := cmp.Or(n.settings().MaxResult, 1<<20)
	if n.outside != nil {
		limit = cmp.Or(n.settings().MaxResult, 60<<10)
	}
	size := len(o.Result) + len(o.Error)
	if size <= int(limit) {
		return o
	}
	return omit(o, read, fmt.Sprintf("The operation ran, but its result of %d bytes is over the limit of %s (node.max_result).", size, limit))
}

func omit(o *operation.Outcome, read bool, why string) *operation.Outcome {
	if o.OK && !read {
		return &operation.Outcome{OK: true, Result: rawjson.Set(nil, rawjson.Quote(why), "omitted"), Digest: o.Digest}
	}
	return &operation.Outcome{Error: why, Digest: o.Digest}
}

func (n *Node) refuse(j *job, reason string) {
	if j.parked {
		n.withdraw(j, reason)
	}
	outcome := &operation.Outcome{Reason: fmt.Sprintf("%.4000s", reason)}
	if o := n.menu.latest.Load(); o != nil {
		outcome.Digest = o.Digest
	}
	n.finish(j, outcome)
}

func (n *Node) finish(j *job, outcome *operation.Outcome) {
	outcome.Digest = cmp.Or(outcome.Digest, j.call.Digest)
	n.end(j, n.step(j, operation.Result, rawjson.From(outcome)))
}

// end stores an operation's one ending. It keeps trying, since a result cannot be had again.
func (n *Node) end(j *job, ending relay.Record) {
	for {
		err := n.events.Write(func(tx *store.Tx) error {
			// Only the process that started an operation, or found it cut short, may say how it ended.
			closed, err := tx.Count(`DELETE FROM nostr_open WHERE id = $1 AND started = $2`, j.request.ID, flag(j.started))
			if err != nil || closed == 0 {
				return cmp.Or(err, errClaimed)
			}
			if j.parked {
				if err := n.events.Keep(tx, j.request.ID, ending.Expires); err != nil {
					return err
				}
			}
			return n.add(tx, ending)
		})
		if err == nil {
			n.publish(ending)
		}
		if err == nil || errors.Is(err, errClaimed) {
			return
		}
		slog.Error("an operation's ending cannot be stored", "operation", j.request.ID, "error", err)
		if process.Sleep(n.running, time.Second) != nil {
			return
		}
	}
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
