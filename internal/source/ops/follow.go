package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
)

// stepKinds are the kinds that follow a request.
var stepKinds = []int{operation.Approval, operation.Rejection, operation.Started, operation.Result, operation.Progress, operation.Parked}

// subscribe opens the one subscription that serves every call on a connection.
func (s *Source) subscribe(ctx context.Context, conn *nostr.Conn) error {
	// It wants nothing stored. Since is for the relays that read a limit of 0 as none.
	_, err := conn.Subscribe(ctx, func(e *nostr.Event) {
		s.mu.Lock()
		steps := s.chains[operation.Subject(e)]
		s.mu.Unlock()
		if steps != nil {
			steps.add(e)
		}
	}, nostr.Filter{Kinds: stepKinds, Authors: s.admins(), Limit: new(0), Since: time.Now().Add(-2 * operation.Window).Unix()})
	return err
}

// fetch adds the stored steps of an operation to its chain. Progress has a
// filter of its own, so that it cannot crowd the result out.
func (s *Source) fetch(ctx context.Context, conn *nostr.Conn, steps *chain, more ...nostr.Filter) error {
	tags := map[string][]string{"#e": {steps.id}}
	events, err := conn.Query(ctx, append(more,
		nostr.Filter{Authors: steps.admins, Tags: tags, Kinds: slices.DeleteFunc(slices.Clone(stepKinds), func(k int) bool { return k == operation.Progress })},
		nostr.Filter{Authors: steps.admins, Tags: tags, Kinds: []int{operation.Progress}, Limit: new(16)})...)
	for _, e := range events {
		steps.add(e)
	}
	steps.collect()
	return err
}

// wait says how long to follow an operation.
type wait struct {
	// patience is for reaching the relay at first, and total for everything.
	patience, total time.Duration
	// toStart, if not zero, is how long the operation has to start.
	toStart  time.Duration
	progress func(done, total float64, message string)
}

// follow publishes a request, and gathers its steps until it ends, is parked or
// the wait is over. An error means that the request was not taken, or that ctx ended.
func (s *Source) follow(caller context.Context, request *nostr.Event, w wait) (*chain, error) {
	ctx, cancel := context.WithTimeout(caller, w.total)
	defer cancel()
	steps := s.newChain(request.ID)
	s.mu.Lock()
	s.chains[request.ID] = steps
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.chains, request.ID)
	}()

	conn, err := s.relay.Conn(ctx, w.patience)
	if err != nil {
		return nil, fmt.Errorf("nothing was sent: %w", err)
	}
	err = conn.Publish(ctx, request)
	if _, refused := errors.AsType[nostr.Rejection](err); refused {
		return nil, err
	}
	steps.unsent = err != nil

	var unstarted <-chan time.Time
	if w.toStart > 0 {
		unstarted = time.After(w.toStart)
	}
	for done := 0.0; steps.ending() == nil && (steps.first(operation.Parked) == nil || steps.first(operation.Started) != nil); {
		select {
		case <-steps.wake:
			for _, e := range steps.collect() {
				if e.Kind == operation.Progress && w.progress != nil && steps.genuine(e) {
					report := steps.content(e)
					done = max(done, fraction(report))
					w.progress(done, 1, cmp.Or(rawjson.Text(rawjson.Get(report, "message")), rawjson.Text(rawjson.Get(report, "stage"))))
				}
			}
		case <-unstarted:
			if !steps.unsent && steps.first(operation.Started) == nil {
				return steps, nil
			}
		case <-conn.Done():
			if conn, err = s.resume(ctx, request, steps); err != nil {
				return steps, caller.Err()
			}
			if w.toStart > 0 {
				unstarted = time.After(w.toStart)
			}
		case <-ctx.Done():
			return steps, caller.Err()
		}
	}
	return steps, nil
}

// resume picks an operation up on a new connection. The relay may have missed or
// lost the request, and we may have missed its answers.
func (s *Source) resume(ctx context.Context, request *nostr.Event, steps *chain) (*nostr.Conn, error) {
	for {
		conn, err := s.relay.Conn(ctx, s.settings.Timeout.D())
		if err != nil {
			return nil, err
		}
		if conn.Publish(ctx, request) == nil {
			steps.unsent = false
		}
		if err := s.fetch(ctx, conn, steps); !errors.Is(err, nostr.ErrDropped) {
			return conn, nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}
