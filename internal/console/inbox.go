package console

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/approval"
)

// maxQueue is how many of the waiting calls are listed.
const maxQueue = 100

type inboxPage struct {
	Queue       []*approval.Request
	More, Drift int
	// Request is the one on show, and Call its arguments.
	Request *approval.Request
	Call    *call
	// Version changes with what is shown of Request. Unchanged says that the browser has it.
	Version   string
	Unchanged bool
	// Previous and Next are the ids of its neighbours in the queue.
	Previous, Next string
}

// waiting is the inbox as this person sees it.
func (v *visit) waiting() (*approval.Inbox, error) {
	inbox, err := v.desk.Inbox()
	if err != nil {
		return nil, err
	}
	inbox.Requests = slices.DeleteFunc(inbox.Requests, func(r *approval.Request) bool { return !v.me.seesRequest(r) })
	if !v.me.Is(Admin) {
		inbox.Drift = nil
	}
	return inbox, nil
}

// request returns a request without its call.
func (v *visit) request(id string) (*approval.Request, error) {
	r, err := v.desk.Status(id)
	if errors.Is(err, approval.ErrNotFound) || err == nil && !v.me.seesRequest(r) {
		return nil, errAbsent
	}
	return r, err
}

// inbox shows one request, and keeps showing that one: another must not slide under a click.
func (v *visit) inbox() (*inboxPage, error) {
	inbox, err := v.waiting()
	if err != nil {
		return nil, err
	}
	all, id := inbox.Requests, v.field("id")
	p := &inboxPage{Queue: all[:min(len(all), maxQueue)], More: max(0, len(all)-maxQueue), Drift: len(inbox.Drift)}
	if id == "" && len(all) == 0 {
		return p, nil
	} else if id == "" {
		id = all[0].ID
	}
	at := slices.IndexFunc(all, func(r *approval.Request) bool { return r.ID == id })
	if at > 0 {
		p.Previous = all[at-1].ID
	}
	if at+1 < len(all) {
		p.Next = all[at+1].ID
	}
	if p.Request, err = v.request(id); err != nil {
		return nil, err
	}
	p.Version = fmt.Sprint(p.Request.State, len(p.Request.Signers), p.Request.Signed)
	if p.Unchanged = p.Version == v.field("seen"); p.Unchanged {
		return p, nil
	}
	if p.Request, err = v.desk.Get(id); err != nil {
		return nil, err
	}
	p.Call = readCall(p.Request.Args)
	return p, nil
}

func (v *visit) decide() (reply, error) {
	r, err := v.request(v.field("id"))
	if err != nil {
		return reply{}, err
	}
	asked, err := v.proposal()
	if err != nil {
		return reply{}, err
	}
	dec := approval.Decision{Approve: true, Reason: v.field("reason")}
	switch v.field("answer") {
	case "once":
	case "hour":
		dec.Standing, dec.Until = true, asked.Time.Add(time.Hour)
	case "always":
		dec.Standing = true
	case "deny":
		dec.Approve = false
	default:
		return reply{}, errors.New("the answer is none of once, hour, always and deny")
	}
	if err := r.Accepts(dec); err != nil {
		return reply{}, err
	}
	word := v.word()
	if dec.Approve && r.Signed {
		eligible, err := v.desk.Eligible(r)
		if err == nil {
			word, err = v.sign(asked, r.Statement(dec), eligible)
		}
		if errors.Is(err, errNoPasskey) {
			return reply{}, fmt.Errorf("%w; an approver with another kind of key can run: sluice approvals approve %s", err, r.ID)
		} else if err != nil {
			return reply{}, err
		}
	}
	if r, err = v.desk.Decide(r.ID, dec, word); err != nil {
		return reply{}, err
	}
	switch r.State {
	case approval.Pending:
		return done("Signed. %s has %d of %d signatures.", r.Name(), len(r.Signers), r.Quorum), nil
	case approval.Denied:
		return reply{Message: "Denied " + r.Name() + ".", Next: "/"}, nil
	}
	return reply{Message: "Approved " + r.Name() + ".", Next: "/"}, nil
}
