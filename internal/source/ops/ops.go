// Package ops offers another machine's operations as tools. Each call is a
// signed Nostr event, and the node at the other end decides whether it runs.
//
// A request is signed once. After a lost connection the same event is sent
// again, so the node sees one operation however often it arrives.
package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// glance is how long a write waits to hear that it is parked, refused or running.
const glance = 2 * time.Second

// Source implements gate.Source and gate.Operations.
type Source struct {
	settings *Settings
	relay    *nostr.Client
	shelf    shelf

	mu     sync.Mutex
	chains map[string]*chain
}

// New returns the source. It contacts nothing until it is used.
func New(s *Settings, db *store.Store) *Source {
	src := &Source{settings: s, shelf: shelf{db: db}, chains: map[string]*chain{}}
	src.relay = nostr.NewClient(string(s.Relay), s.Agent, src.subscribe)
	return src
}

// Close implements gate.Source.
func (s *Source) Close() error {
	s.relay.Close()
	return nil
}

// Call implements gate.Source.
func (s *Source) Call(ctx context.Context, c *gate.Admitted) (rawjson.Value, error) {
	offer := s.shelf.current.Load()
	if !c.CheckedAgainst(offer.listed) {
		return nil, gate.ErrChanged
	}
	return offer.tools.Call(ctx, c)
}

// actor returns whom p's operations are for, and how that is known.
func (s *Source) actor(p *gate.Peer) (key, from string) {
	switch {
	case p.Caller.Key != "":
		return p.Caller.Key, "nip98"
	case s.settings.Actor != "":
		return string(s.settings.Actor), "configured"
	}
	return "", "unbound"
}

// server returns the key whose word is believed, or "".
func (s *Source) server() string {
	if o := s.shelf.current.Load(); s.settings.Server == "" && o != nil {
		return o.catalogue.Node
	}
	return string(s.settings.Server)
}

var errNoServer = errors.New("no answer could be believed, because the node's key is not known; " +
	"set ops.server or --server-pubkey to what `sluice node key` prints there")

// newRequest signs a request. It is encrypted if the node is a Sluice one.
func (s *Source) newRequest(call operation.Call, actor string, encrypt bool, tags ...nostr.Tag) (*nostr.Event, error) {
	if s.server() == "" {
		return nil, errNoServer
	}
	e := nostr.NewEvent(operation.Request, string(rawjson.From(call)), append(tags, nostr.Nonce())...)
	if actor != "" {
		e.Tags = append(e.Tags, nostr.Tag{"actor", actor})
	}
	if encrypt {
		e.Tags = append(e.Tags, nostr.Tag{"p", s.server()})
		if err := operation.Encrypt(s.settings.Agent, e); err != nil {
			return nil, err
		}
	} else if !s.settings.Plaintext && !nostr.OnLoopback(string(s.settings.Relay)) {
		return nil, fmt.Errorf("nothing was sent: this node cannot encrypt, so anyone who reads the relay %s would see the "+
			"arguments and the result; the operator can allow that with `plaintext: true` under ops", s.settings.Relay)
	}
	if len(e.Content) > operation.MaxContent {
		return nil, fmt.Errorf("nothing was sent: the request comes to %d bytes, and a node takes %d", len(e.Content), operation.MaxContent)
	}
	return s.settings.Agent.Sign(e), nil
}

// callerTag marks a request as one caller's, without telling the relay its name.
func (s *Source) callerTag(p *gate.Peer) nostr.Tag {
	owner := rawjson.From([][]byte{s.settings.Agent.Secret(), []byte(p.Caller.Name)})
	return nostr.Tag{"caller", rawjson.Digest("sluice/ops-caller/v1", owner)}
}

func (s *Source) run(ctx context.Context, c *gate.Admitted, cat *operation.Catalogue, entry *operation.Entry) (rawjson.Value, error) {
	actor, _ := s.actor(c.Peer())
	call := operation.Call{Tool: entry.Name, Args: c.Args(), Digest: cat.Digest}
	request, err := s.newRequest(call, actor, cat.Node != "", s.callerTag(c.Peer()))
	if err != nil {
		return nil, err
	}
	w := wait{patience: 3 * time.Second, total: s.settings.Timeout.D(), progress: c.Progress}
	if !entry.Reads() && (cat.Node != "" || !s.settings.asAdmin(actor)) {
		w.toStart = min(glance, w.total/2)
	}
	steps, err := s.follow(ctx, request, w)
	if err != nil {
		return nil, err
	}

	reply := rawjson.Set(rawjson.Set(nil, rawjson.Quote(request.ID), "operation_id"), rawjson.Quote(entry.Name), "tool")
	refuse := func(status string, members ...rawjson.Value) error {
		text := indent(merge(reply, members...))
		return &gate.Refusal{Status: status, OperationID: request.ID, Message: text}
	}
	switch phase, content := steps.phase(); {
	case phase == rejected:
		reason := cmp.Or(rawjson.Text(rawjson.Get(content, "reason")), "operation rejected")
		return nil, refuse(ledger.Denied, rawjson.Value(`{"ok":false,"status":"rejected"}`), member("error", reason))
	case phase == succeeded || phase == failed:
		content = s.outcome(cat, entry.Name, content)
		if status := refusalStatus(content); status != "" {
			return nil, refuse(status, content)
		}
		result := mcp.TextResult(indent(merge(content, reply)))
		if phase == failed {
			return mcp.Failure(result), nil
		} else if structured := rawjson.Get(content, "result"); structured.Kind() == '{' {
			result = rawjson.Set(result, structured, "structuredContent")
		}
		return result, nil
	case phase != executing && (steps.first(operation.Parked) != nil || w.toStart > 0 && !steps.unsent):
		note := "This waits for an admin's approval on the node, and runs by itself once it has that."
		if steps.first(operation.Parked) == nil {
			note = "This needs an admin's approval. The relay has the request, but the node has not confirmed it."
		}
		return nil, refuse(ledger.ApprovalRequired, member("status", "approval_required"), member("scopes", entry.Scopes),
			member("risk", entry.Risk), member("note", note+" Follow it with op_status; calling again would make a second operation."))
	default:
		return nil, refuse(ledger.UnknownOutcome, rawjson.Value(`{"ok":false,"status":"pending"}`), member("_nostr_progress", steps.latestProgress()),
			member("error", fmt.Sprintf("No result came within %s. It may still run: follow it with op_status instead of calling again.", w.total)))
	}
}

// outcome prepares a result's content for the caller.
func (s *Source) outcome(cat *operation.Catalogue, tool string, content rawjson.Value) rawjson.Value {
	if digest := rawjson.Text(rawjson.Get(content, "catalog_digest")); digest != cat.Digest {
		s.shelf.stale.Store(true)
		content = merge(content, member("stale_catalogue", "The node's catalogue differs from the one in use here, which is being read again. List the tools before the next call."))
	}
	if cat.Node == "" {
		return conceal(content, tool, false)
	}
	return content
}

// refusalStatus returns the gate's status for a result of an operation that did not run to a known end.
func refusalStatus(content rawjson.Value) string {
	switch {
	case rawjson.IsTrue(rawjson.Get(content, "ok")):
	case rawjson.Text(rawjson.Get(content, "status")) == ledger.UnknownOutcome:
		return ledger.UnknownOutcome
	case rawjson.Get(content, "reason") != nil:
		return ledger.Denied
	}
	return ""
}

// Status implements gate.Operations. It answers from what the relay has stored, and waits for nothing.
func (s *Source) Status(ctx context.Context, p *gate.Peer, id string) (rawjson.Value, error) {
	if !nostr.IsID(id) {
		return nil, nil
	}
	if _, err := s.Catalog(ctx, p, gate.ToCall); err != nil {
		return nil, err
	} else if s.server() == "" {
		return nil, errNoServer
	}
	steps := s.newChain(id)
	for attempt := 1; ; attempt++ {
		conn, err := s.relay.Conn(ctx, time.Second)
		if err == nil {
			err = s.fetch(ctx, conn, steps, nostr.Filter{IDs: []string{id}})
		}
		if err == nil {
			break
		} else if attempt == 2 || !errors.Is(err, nostr.ErrDropped) {
			return nil, err
		}
	}
	request := steps.first(operation.Request)
	actor, _ := s.actor(p)
	if request == nil || request.Tag("actor") != actor || request.Tag("caller") != "" && request.Tag("caller") != s.callerTag(p)[1] {
		return nil, nil
	}

	phase, content := steps.phase()
	switch phase {
	case executing:
		content = rawjson.Delete(steps.latestProgress(), "operation")
	case succeeded, failed:
		if !operation.Encrypted(request) {
			content = conceal(content, rawjson.Text(rawjson.Get(steps.content(request), "tool")), false)
		}
	case rejected:
		content = member("reason", rawjson.Text(rawjson.Get(content, "reason")))
	}
	own := merge(member("operation_id", id), member("phase", phase))
	status := merge(own, content, own)
	return rawjson.Set(mcp.TextResult(indent(status)), status, "structuredContent"), nil
}

// describe is mcp_status. It contacts nothing.
func (s *Source) describe(_ context.Context, c *gate.Admitted) (rawjson.Value, error) {
	offer := s.shelf.current.Load()
	status := struct {
		Server      string  `json:"server"`
		Version     string  `json:"version"`
		Tools       int     `json:"tools_available"`
		Relay       string  `json:"control_relay"`
		Agent       string  `json:"agent_pubkey"`
		Verified    bool    `json:"server_signature_verified"`
		Actor       *string `json:"actor"`
		ActorSource string  `json:"actor_source"`
		Encrypted   bool    `json:"encrypted"`
		Problem     *string `json:"catalogue_error,omitzero"`
	}{
		Server: "sluice", Version: mcp.Version(), Tools: len(offer.catalogue.Operations) + 2, Relay: string(s.settings.Relay),
		Agent: s.settings.Agent.Public(), Verified: s.server() != "", Encrypted: offer.catalogue.Node != "" && offer.catalogue.Digest != "",
		Problem: s.shelf.problem.Load(),
	}
	var actor string
	if actor, status.ActorSource = s.actor(c.Peer()); actor != "" {
		status.Actor = &actor
	}
	return rawjson.Set(mcp.TextResult(indent(rawjson.From(status))), rawjson.From(status), "structuredContent"), nil
}

func member[T any](name string, value T) rawjson.Value {
	return rawjson.Set(nil, rawjson.From(value), name)
}

// merge returns object with the members of the others, of which the last wins.
func merge(object rawjson.Value, others ...rawjson.Value) rawjson.Value {
	for _, other := range others {
		object = rawjson.Merge(object, other)
	}
	return object
}

// indent leaves a large value as it is: one that nests deeply would grow several hundred times.
func indent(v rawjson.Value) string {
	if len(v) <= 16<<10 {
		v = v.Clone()
		_ = v.Indent(jsontext.WithIndent("  ")) // v is valid, and stays as it is otherwise
	}
	return string(v)
}

// admins returns the keys whose approvals and rejections are believed.
func (s *Source) admins() []string { return append(config.Hex(s.settings.Admins), s.server()) }
