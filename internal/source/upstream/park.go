package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// A legacy server asks its question in the middle of a call, but a modern host
// hears questions only in results. So the call is parked, the question goes out
// as input_required, and the host's retry picks the call up again.

const maxParked = 1024

// question is a server's request, and where its answer goes.
type question struct {
	method string
	params rawjson.Value
	answer chan rawjson.Value
}

type parked struct {
	source *Source
	visit  *visit
	done   chan reply
	cancel context.CancelCauseFunc
	asked  *question
	expiry *time.Timer
}

var errUnanswered = errors.New("the host did not come back with an answer")

const questionKey = "question"

func (c *conn) callParkable(ctx context.Context, v *visit) (rawjson.Value, error) {
	v.questions = make(chan *question, maxServing)
	detached, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	p := &parked{source: c.source, visit: v, done: make(chan reply, 1), cancel: cancel}
	go func() {
		result, err := c.callLegacy(detached, v)
		p.done <- reply{result, err}
		cancel(nil)
	}()
	return p.attend(ctx)
}

// attend waits for the call to end or to ask something.
func (p *parked) attend(ctx context.Context) (rawjson.Value, error) {
	select {
	case r := <-p.done:
		return r.result, r.err
	case p.asked = <-p.visit.questions:
		if result := p.park(); result != nil {
			return result, nil
		}
		p.cancel(errors.New("too many calls are waiting for their hosts' answers"))
	case <-ctx.Done():
		p.cancel(context.Cause(ctx))
	}
	r := <-p.done
	return r.result, r.err
}

// park returns the input_required result, or nil if there is no room.
func (p *parked) park() rawjson.Value {
	s, handle := p.source, rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.parked) >= maxParked {
		return nil
	}
	s.parked[handle] = p
	p.expiry = time.AfterFunc(gate.StateLifetime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.parked[handle] == p {
			delete(s.parked, handle)
			p.cancel(errUnanswered)
		}
	})
	return mcp.InputRequired(mcp.InputRequest(questionKey, p.asked.method, p.asked.params), handle)
}

// unpark returns the call that a handle stands for, or nil. The gate has checked that the handle is this caller's.
func (s *Source) unpark(handle string) *parked {
	if handle == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.parked[handle]
	if p != nil {
		delete(s.parked, handle)
		p.expiry.Stop()
	}
	return p
}

func (p *parked) resume(ctx context.Context, a *gate.Admitted) (rawjson.Value, error) {
	p.visit.call.Store(a)
	if answer := rawjson.Get(a.Params(), "inputResponses", questionKey); answer != nil {
		p.asked.answer <- answer
	} else if again := p.park(); again != nil {
		return again, nil
	}
	return p.attend(ctx)
}
