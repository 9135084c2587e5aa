package console

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/internal/approval"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// A form that needs a signature is sent twice. The first answer is a challenge.
// The second time, the statement is built anew from the form and from the
// proposal that was kept, so none of it comes from the browser on trust.

const proposalLife = 5 * time.Minute

var errNoPasskey = errors.New("this needs a signature, and no passkey that may give it is enrolled for this address")

// proposal is the part of a statement that would differ if it were built again.
type proposal struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
}

// challenge is the error that asks the browser for a signature.
type challenge struct {
	Ticket      string   `json:"ticket"`
	Challenge   string   `json:"challenge"`
	Credentials []string `json:"credentials"`
}

func (*challenge) Error() string { return "this needs a passkey's signature" }

func (v *visit) word() approval.Word { return approval.Word{By: v.me.Name, Via: "console"} }

// proposal uses up the one that the form answers, or starts a new one.
func (v *visit) proposal() (*proposal, error) {
	if v.field("signature") == "" {
		return &proposal{Time: v.now().UTC().Truncate(time.Second)}, nil
	}
	p, err := take[proposal](v.tickets, forProposal, v.field("ticket"))
	if errors.Is(err, errNoTicket) {
		return nil, errors.New("the signature came too late, or twice; try again")
	}
	return p, err
}

// sign returns the form's signature of s, by one of the approvers, or else a *challenge.
func (v *visit) sign(p *proposal, s *approval.Statement, approvers []approval.Approver) (w approval.Word, err error) {
	var keys []*passkey
	for _, a := range approvers {
		if k := asPasskey(a.Key); k != nil && k.host == hostOf(v.r) {
			keys = append(keys, k)
		}
	}
	if len(keys) == 0 {
		return w, errNoPasskey
	}
	if v.field("signature") == "" {
		return w, v.challenge(p, s, keys)
	}
	a, err := parseAssertion(v.field("signature"))
	if err != nil {
		return w, err
	}
	// A passkey signs for every port of its host, and a page on another could have asked it to.
	if _, host, _ := strings.Cut(a.client.Origin, "://"); !strings.EqualFold(host, v.r.Host) {
		return w, fmt.Errorf("the signature was made at %s, not here", a.client.Origin)
	}
	i := slices.IndexFunc(keys, func(k *passkey) bool {
		return k.id == v.field("credential") && k.Verify(s, v.field("signature")) == nil
	})
	if i < 0 {
		return w, errors.New("the signature is for something else, or by a passkey that may not give it; try again")
	}
	w = v.word()
	w.Key, w.Signature = keys[i].String(), v.field("signature")
	return w, nil
}

func (v *visit) challenge(p *proposal, s *approval.Statement, keys []*passkey) error {
	c := &challenge{Challenge: challengeFor(s)}
	for _, k := range keys {
		c.Credentials = append(c.Credentials, k.id)
	}
	if err := v.store.Write(func(tx *store.Tx) (err error) {
		c.Ticket, err = v.issue(tx, forProposal, rawjson.From(p), proposalLife)
		return err
	}); err != nil {
		return err
	}
	return c
}

// signer gives the person's word for an administrative change. command does the same in a terminal.
func (v *visit) signer(command string) approval.Signer {
	return func(s *approval.Statement) (w approval.Word, err error) {
		approvers, err := v.desk.Approvers()
		if err != nil || len(approvers) == 0 {
			return v.word(), err
		}
		p, err := v.proposal()
		if err != nil {
			return w, err
		}
		if p.ID == "" {
			p.ID = s.ID
		}
		s.ID, s.Time = p.ID, p.Time
		if w, err = v.sign(p, s, approvers); errors.Is(err, errNoPasskey) {
			err = fmt.Errorf("%w; an approver with another kind of key can run: %s", err, command)
		}
		return w, err
	}
}
