package evidence

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/config"
	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source"
)

// contributor has the four contribution tools. Two of them send, and both
// through send, which takes what a person approved and nothing else.
type contributor struct {
	*Connection
	drafts drafts
	outbox outbox
}

func (c *contributor) tools() []source.Tool {
	sending := func(review func(context.Context, string, rawjson.Value) (*draft, error)) gate.Traits {
		traits := gate.Traits{Consent: policy.AskAlways, Signed: true, Labels: []config.Label{config.Outbound}}
		traits.Review = func(ctx context.Context, p *gate.Peer, args rawjson.Value) (gate.Review, error) {
			d, err := review(ctx, p.Caller.Name, args)
			return gate.Review{Detail: rawjson.From(d)}, err
		}
		return traits
	}
	return []source.Tool{
		{
			Name: "haidaa_draft_event", Title: "Draft a record", Input: draftInput(), Run: source.With(c.draft),
			Traits: gate.Traits{Consent: policy.Unasked, Signed: true},
			Description: "Draft a claim, observation, method, artifact or relation. Nothing is signed or sent until haidaa_submit_event, within ten minutes. " +
				"To back an observation with a tool call that you made, first submit an artifact with ledger_call, and give its event_id in the observation's parents.",
		},
		{
			Name: "haidaa_submit_event", Title: "Submit a draft", Idempotent: true, Run: c.send,
			Input: reader.Object([]string{"draft_id"}, `"draft_id":`+reader.Pattern(haidaa.ProjectPattern, "From haidaa_draft_event or haidaa_retract_event.")),
			Traits: sending(func(_ context.Context, caller string, args rawjson.Value) (*draft, error) {
				return c.find(caller, rawjson.Text(rawjson.Get(args, "draft_id")))
			}),
			Description: "Sign and send a draft, once a person has approved all of it. The event is admitted for good, and stays unpublished until someone reviews it. " +
				"After an unclear outcome, submit the same draft_id again: a new draft would be a second assertion.",
		},
		{
			Name: "haidaa_retract_event", Title: "Retract a record", Idempotent: true, Run: c.send, Traits: sending(c.retraction),
			Input:       reader.Object([]string{"event_id", "reason"}, `"event_id":`+reader.Pattern(haidaa.HashPattern, "An event of your own."), `"reason":{"type":"string"}`),
			Description: "Retract an event of your own, once a person has approved. It deletes and unpublishes nothing. After an unclear outcome, pass its draft_id to haidaa_submit_event.",
		},
		{
			Name: "haidaa_list_namespace_events", Title: "List the private log", ReadOnly: true, Idempotent: true, Run: answering(false, c.list),
			Input:       reader.Object(nil, reader.AfterProperty, reader.LimitProperty),
			Traits:      gate.Traits{Consent: policy.Unasked, Labels: []config.Label{config.Private, config.Untrusted}},
			Description: "List the namespace's admitted events by sequence number, including those that are not published." + reader.Warning,
		},
	}
}

func (c *contributor) namespace(ctx context.Context) (string, error) {
	if c.settings.Namespace != "" {
		return c.settings.Namespace, nil
	}
	return c.Namespace(ctx)
}

func (c *contributor) newDraft(ctx context.Context, caller, id string, parents []string, payload rawjson.Value) (*draft, error) {
	author, err := c.Author(caller)
	if err != nil {
		return nil, err
	}
	namespace, err := c.namespace(ctx)
	if err != nil {
		return nil, err
	}
	body, err := author.NewBody(namespace, parents, payload)
	if err != nil {
		return nil, err
	}
	d := &draft{ID: id, Destination: destination{c.Where, namespace}, EventID: haidaa.EventID(body), Body: body}
	return d, c.drafts.put(caller, d, time.Now())
}

func (c *contributor) draft(ctx context.Context, call *gate.Admitted, a draftArgs) (rawjson.Value, error) {
	caller := call.Peer().Caller.Name
	payload, err := a.payload(c.state.Ledger, caller)
	if err != nil {
		return nil, err
	}
	if err := c.CheckSchema(ctx, c.settings.Schema); err != nil {
		return nil, err
	}
	d, err := c.newDraft(ctx, caller, haidaa.NewUUID(), a.Parents, payload)
	if err != nil {
		return nil, err
	}
	return answer(`{"draft_id":%q,"event_id":%q,"destination":%s,"expires_at":%q,"contributed":{"body":%s,"canonical_preview":%s}}`,
		d.ID, d.EventID, rawjson.From(d.Destination), haidaa.Time(time.Now().Add(draftLife)), d.Body, rawjson.Quote(string(d.Body))), nil
}

func answer(format string, args ...any) rawjson.Value {
	return mcp.JSONResult(reader.Answer{Data: fmt.Appendf(nil, format, args...)}.JSON())
}

// find returns a caller's draft, from the outbox if it has been signed.
func (c *contributor) find(caller, id string) (d *draft, err error) {
	switch l, outboxErr := c.outbox.get(id); {
	case outboxErr != nil:
		return nil, outboxErr
	case l == nil:
		if d, err = c.drafts.get(caller, id, time.Now()); err != nil {
			return nil, err
		}
	case l.Caller != caller:
		return nil, errNoDraft
	default:
		body := rawjson.Get(l.Envelope, "body")
		d = &draft{ID: id, Destination: l.Destination, EventID: haidaa.EventID(body), Body: body, Resend: true}
	}
	if d.Destination.Service != c.Where {
		return nil, fmt.Errorf("that draft is for %s, and this source now uses %s", d.Destination.Service, c.Where)
	}
	if proof := reader.ProofIn(&haidaa.Record{Content: rawjson.Get(d.Body, "payload")}); proof != "" {
		d.Discloses, err = reader.CheckProof(proof, "")
	}
	return d, err
}

// retraction gives the same request the same draft, because the gate reviews a call again once it is approved.
func (c *contributor) retraction(ctx context.Context, caller string, args rawjson.Value) (*draft, error) {
	author, err := c.Author(caller)
	if err != nil {
		return nil, err
	}
	payload := rawjson.Set(rawjson.Set(nil, rawjson.Get(args, "event_id"), "target"), rawjson.Get(args, "reason"), "reason")
	sum := sha256.Sum256(rawjson.From([]string{caller, haidaa.KeyID(author.Key), author.Actor, c.Where, c.settings.Namespace, string(rawjson.Canonical(payload))}))
	id := haidaa.UUID(sum[:])
	if d, err := c.find(caller, id); !errors.Is(err, errNoDraft) {
		return d, err
	}
	if _, err := c.newDraft(ctx, caller, id, nil, payload); err != nil {
		return nil, err
	}
	return c.find(caller, id) // of two processes' drafts, the first stands
}

func (c *contributor) send(ctx context.Context, call *gate.Admitted) (rawjson.Value, error) {
	var d draft
	if err := json.Unmarshal(call.Detail(), &d); err != nil {
		return nil, err
	}
	if err := c.CheckSchema(ctx, c.settings.Schema); err != nil {
		return nil, fmt.Errorf("draft %s was not sent: %w", d.ID, err)
	}
	l, err := c.seal(call.Peer().Caller.Name, &d)
	if err != nil {
		return nil, err
	}
	receipt, err := c.Submit(ctx, l.Destination.Namespace, l.Envelope)
	if refusal, ok := errors.AsType[*haidaa.Error](err); ok && refusal.Status < 500 {
		return nil, fmt.Errorf("draft %s was refused: %w", d.ID, err)
	} else if err != nil {
		return nil, &gate.Lost{Err: fmt.Errorf("%w (it is safe to call haidaa_submit_event with draft_id %s, which asks again and sends the same bytes; do not make a new draft)", err, d.ID)}
	}
	return answer(`{"status":"accepted_unverified","draft_id":%q,"event_id":%q,"receipt":%s,"notice":"Admission does not publish a record; a reviewer does."}`,
		d.ID, d.EventID, receipt), nil
}

// seal returns the approved draft as it is in the outbox, and signs and puts it there if it is not.
func (c *contributor) seal(caller string, d *draft) (*letter, error) {
	l, err := c.outbox.get(d.ID)
	if l != nil && (haidaa.EventID(rawjson.Get(l.Envelope, "body")) != d.EventID || l.Destination != d.Destination) {
		return nil, fmt.Errorf("the outbox's entry %s is not what was approved, so nothing was sent", d.ID)
	} else if l != nil || err != nil {
		return l, err
	}
	author, err := c.Author(caller)
	if err != nil {
		return nil, err
	} else if haidaa.KeyID(author.Key) != rawjson.Text(rawjson.Get(d.Body, "signing_key_id")) {
		return nil, errors.New("the signing key has changed since this was drafted; make a new draft")
	}
	l = &letter{caller, d.Destination, author.Sign(d.Body)}
	return l, c.outbox.put(d.ID, l)
}

func (c *contributor) list(ctx context.Context, a reader.Args) (reader.Answer, error) {
	namespace, err := c.namespace(ctx)
	if err != nil {
		return reader.Answer{}, err
	}
	page, err := c.Log(ctx, namespace, a.After, a.Limit)
	if err != nil {
		return reader.Answer{}, err
	}
	listed, items := rawjson.Get(page, "items"), []*reader.Summary{}
	known := listed.Kind() == '['
	for item := range rawjson.Elements(listed) {
		r, err := haidaa.ParseItem(item)
		if known = err == nil; !known {
			break
		}
		items = append(items, reader.Summarize(r))
	}
	if !known { // another service's layout
		return reader.Answer{Data: contributed(page)}, nil
	}
	next := rawjson.Value("null")
	if n, ok := rawjson.Int(rawjson.Get(page, "next_after")); ok {
		next = rawjson.Number(n)
	}
	return reader.Answer{Data: fmt.Appendf(nil, `{"items":%s,"next_after":%s}`, rawjson.From(items), next)}, nil
}
