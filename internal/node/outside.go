package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"sluice/internal/config"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// outside is a relay that the node does not run, and does not trust. The node
// keeps its own copy of every event, and an outbox of those the relay has yet to take.
type outside struct {
	node   *Node
	client *nostr.Client
	wake   chan struct{}
}

func newOutside(n *Node, url string) *outside {
	o := &outside{node: n, wake: make(chan struct{}, 1)}
	o.client = nostr.NewClient(url, n.key, o.listen)
	return o
}

func (o *outside) nudge() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outside) serve(ctx context.Context) error {
	defer o.client.Close()
	var trouble error
	for ctx.Err() == nil {
		conn, err := o.client.Conn(ctx, 0)
		if err == nil {
			err = o.flush(conn)
		}
		if err != nil && trouble == nil && ctx.Err() == nil {
			slog.Warn("the node will keep trying", "error", err)
		}
		if trouble = err; err != nil {
			_ = process.Sleep(ctx, 500*time.Millisecond) // the loop sees ctx end
			continue
		}
		select {
		case <-o.wake:
		case <-conn.Done():
		case <-ctx.Done():
			_ = o.flush(conn) // what stays in the outbox goes at the next start
		}
	}
	return nil
}

// listen subscribes, and takes in what came while the node was away before anything new.
func (o *outside) listen(ctx context.Context, conn *nostr.Conn) error {
	now := time.Now()
	filters := []nostr.Filter{
		{Kinds: []int{operation.Grant}},
		{Kinds: []int{operation.Delegation, operation.Revocation}, Since: now.Add(-operation.MaxDelegation).Unix()},
		{Kinds: []int{operation.Request}, Since: now.Add(-operation.Window).Unix()},
		{Kinds: []int{operation.Approval, operation.Rejection}, Since: o.node.oldestOpen(now) - int64(operation.Window/time.Second)},
	}
	live := slices.Clone(filters)
	for i := range live {
		live[i].Limit = new(0) // the queries below bring what is stored
	}
	// Others' events of this kind must not crowd an admin's revocation out of the pages.
	filters[0].Authors = append(config.Hex(o.node.settings().Admins), o.node.key.Public())
	var mu sync.Mutex
	var backlog []*nostr.Event
	caughtUp := false
	_, err := conn.Subscribe(ctx, func(e *nostr.Event) {
		mu.Lock()
		defer mu.Unlock()
		if !caughtUp {
			backlog = append(backlog, e)
		} else if errors.Is(o.take(e), relay.ErrDuplicate) && e.Kind == operation.Request {
			o.repeat(e.ID)
		}
	}, live...)
	if err != nil {
		return err
	}
	for _, f := range filters {
		stored, err := conn.QueryAll(ctx, f)
		if err != nil {
			return err
		}
		mu.Lock()
		backlog = append(backlog, stored...)
		mu.Unlock()
	}

	// Rights go first, so that a request does not slip in before a later revocation.
	rank := map[int]int{operation.Revocation: 1, operation.Delegation: 2, operation.Request: 3, operation.Approval: 4, operation.Rejection: 4}
	mu.Lock()
	defer mu.Unlock()
	slices.SortFunc(backlog, func(a, b *nostr.Event) int {
		return cmp.Or(rank[a.Kind]-rank[b.Kind], cmp.Compare(a.CreatedAt, b.CreatedAt), a.Kind-b.Kind)
	})
	for _, e := range backlog {
		if _, err := o.node.events.Get(e.ID); err != nil {
			_ = o.take(e)
		} else if e.Kind == operation.Request {
			o.repeat(e.ID)
		}
	}
	backlog, caughtUp = nil, true
	return nil
}

func (n *Node) oldestOpen(now time.Time) int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	oldest := now.Unix()
	for _, j := range n.open {
		oldest = min(oldest, j.request.CreatedAt)
	}
	return oldest
}

func (o *outside) take(e *nostr.Event) error {
	if e.Kind == operation.Grant && !o.node.ReadsAll(e.PubKey) {
		return nil // on a shared relay, other programs use this kind too
	}
	err := relay.Check(e)
	if err == nil {
		err = o.node.Receive(e)
	}
	if _, rejected := errors.AsType[nostr.Rejection](err); err != nil && !rejected {
		slog.Error("an event cannot be taken in", "event", e.ID, "error", err)
	}
	return err
}

// repeat sends an operation's steps again. Its request has come a second time,
// so the relay may have lost them.
func (o *outside) repeat(id string) {
	err := o.node.events.Write(func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO nostr_outbox (id) SELECT id FROM nostr_events WHERE ref = $1 AND ref <> '' AND kind <> $2 ON CONFLICT DO NOTHING`, id, operation.Progress)
	})
	if err != nil {
		slog.Error("an operation's steps cannot be sent again", "operation", id, "error", err)
	}
	o.nudge()
}

// flush empties the outbox: operations side by side, and each one's steps in order.
func (o *outside) flush(conn *nostr.Conn) error {
	for {
		var ids []string
		byOperation := map[string][]string{}
		err := o.node.state.Store.Each(func(row store.Row) error {
			var id, ref string
			err := row.Scan(&id, &ref)
			ids, byOperation[ref] = append(ids, id), append(byOperation[ref], id)
			return err
		}, `SELECT id, ref FROM nostr_outbox JOIN nostr_events USING (id)
			ORDER BY created, CASE kind WHEN 2211 THEN 0 WHEN 2210 THEN 1 WHEN 2204 THEN 2206 ELSE kind END LIMIT 256`)
		if err != nil || len(ids) == 0 {
			return err
		}
		var senders errgroup.Group
		senders.SetLimit(32)
		for _, steps := range byOperation {
			senders.Go(func() (err error) {
				for i := 0; i < len(steps) && err == nil; i++ {
					err = o.send(conn, steps[i])
				}
				return err
			})
		}
		if err := senders.Wait(); err != nil {
			return err
		}
	}
}

// send hands the relay one event. It fails only if trying again may help.
func (o *outside) send(conn *nostr.Conn, id string) error {
	record, err := o.node.events.Get(id)
	if err == nil {
		err = conn.Publish(context.Background(), record.Event)
	}
	passing := errors.Is(err, nostr.Rejection("rate-limited:")) || errors.Is(err, nostr.Rejection("error:")) && record.Within(time.Minute, time.Now())
	if _, rejected := errors.AsType[nostr.Rejection](err); rejected && !passing {
		slog.Warn("an event was not published", "event", id, "kind", record.Kind, "error", err)
		if err = nil; record.Kind == operation.Result {
			o.substitute(conn, record.Event)
		}
	}
	if err != nil {
		return err
	}
	return o.node.events.Write(func(tx *store.Tx) error { return tx.Exec(`DELETE FROM nostr_outbox WHERE id = $1`, id) })
}

// substitute tells the caller how an operation ended, when the relay will not carry its whole result.
func (o *outside) substitute(conn *nostr.Conn, result *nostr.Event) {
	var outcome operation.Outcome
	request, err := o.node.events.Get(result.Tag("e"))
	content, _ := operation.Content(o.node.key, result)
	if err != nil || json.Unmarshal(content, &outcome) != nil {
		return
	}
	if len(content) > 1<<10 && outcome.Reason == "" {
		_, err := o.node.desk.Get(request.ID) // only what changes nothing runs without a request
		outcome = *omit(&outcome, err != nil, "The operation ran, but the relay would not carry its result; lower node.max_result.")
	}
	// Dated now, it also passes a relay that found the first one too old.
	_ = conn.Publish(context.Background(), o.node.step(&job{request: request.Event}, operation.Result, rawjson.From(outcome)).Event)
}
