package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// Outlet is a server's way back through the gate, outside any call: to its
// hosts, the vault and the ledger.
type Outlet struct {
	gate   *Gate
	source string
	// Personal, if set, returns the caller's own key for ${secret:@me/KEY}.
	Personal func(caller *policy.Caller, key string) (string, error)
}

// Outlet returns the Outlet for a source.
func (g *Gate) Outlet(source string) *Outlet { return &Outlet{gate: g, source: source} }

// Notify passes a notification to p.Host, redacted.
func (o *Outlet) Notify(p *Peer, method string, params rawjson.Value) {
	o.gate.notify(o.source, p, p.Host, method, params)
}

// Ask puts a request to p.Host, and returns the answer.
func (o *Outlet) Ask(ctx context.Context, p *Peer, method string, params rawjson.Value) (rawjson.Value, error) {
	host, _ := p.Host.(Host)
	return o.gate.askHost(ctx, o.source, p, host, method, params)
}

// Changed says that the source's catalog may differ now.
func (o *Outlet) Changed() { o.gate.changed() }

// Known reports whether the source can be listed from its pins.
func (o *Outlet) Known() bool {
	profiles, err := o.gate.pins.Profiles(o.source)
	return err == nil && len(profiles) > 0
}

// Epoch changes whenever a secret may have.
func (o *Outlet) Epoch() int64 { return o.gate.store.Epoch() }

// Secret returns the value of VAULT/KEY, for a server that serves a caller.
func (o *Outlet) Secret(caller *policy.Caller, ref string) (string, error) {
	if key, ok := strings.CutPrefix(ref, config.Personal); ok && o.Personal != nil {
		return o.Personal(caller, key)
	}
	return o.gate.vault.Value(ref)
}

// Watch has a value that the server was given masked, if it is a secret.
func (o *Outlet) Watch(name, value string) { o.gate.vault.Watch(name, value) }

// Redact masks the secrets in a server's log.
func (o *Outlet) Redact(text []byte) []byte { return o.gate.redactText(text) }

// KindEgress marks a connection that a server's sandbox refused.
const KindEgress ledger.Kind = "egress"

// Blocked records that the server's sandbox refused a connection.
func (o *Outlet) Blocked(host string) {
	o.gate.ledger.Later(&ledger.Record{Entry: ledger.Entry{Kind: KindEgress, Source: o.source, Tool: clip(string(o.Redact([]byte(host)))), Status: ledger.Denied}})
}

func (g *Gate) notify(source string, p *Peer, host Listening, method string, params rawjson.Value) {
	if host == nil || p.Valid != nil && p.Valid() != nil {
		return
	}
	switch method {
	case "notifications/tools/list_changed", "notifications/prompts/list_changed", "notifications/resources/list_changed",
		"notifications/message", "notifications/elicitation/complete":
	case "notifications/resources/updated":
		if r := g.setup.Load().cachedRoutes(p); r != nil && p.Merged {
			params = r.expose(source, params, "uri")
		}
	case "notifications/tasks", "notifications/tasks/status":
		if !g.admitTaskNews(source, p, params) {
			return
		}
	default:
		// Refusals are not recorded, or a chatty server could fill the ledger.
		if !g.mayPass(source, p, method, params) || g.judge(source, p, method, params) != nil {
			return
		}
	}
	if params != nil {
		params = g.exposeTasks(source, p, method, g.redactResult(params))
	}
	host.Notify(method, params)
}

// redactResult is Redact for a value that may hold binary blocks.
func (g *Gate) redactResult(v rawjson.Value) rawjson.Value {
	redactor, err := g.vault.Redactor()
	if err != nil {
		return mcp.Empty
	}
	v, _ = redactor.Result(v, nil)
	return v
}

// admitTaskNews holds news of a task, which may carry its result, to the rules for reading it.
func (g *Gate) admitTaskNews(source string, p *Peer, params rawjson.Value) bool {
	if rawjson.Get(params, "result") == nil && rawjson.Get(params, "inputRequests") == nil {
		return true
	}
	_, err := g.admitRequests(source, p, rawjson.Get(params, "inputRequests"))
	return err == nil && g.judge(source, p, "tasks/get", params) == nil
}

func (g *Gate) mayPass(source string, p *Peer, method string, params rawjson.Value) bool {
	s, a := g.setup.Load(), g.newAdmitted(&Call{Peer: p, Method: method, Params: params})
	if s.byName[source] == nil {
		return false
	}
	a.action.Tool, a.action.Time = standIn(s.byName[source], method, method).Tool, time.Now()
	return s.policy.Decide(&a.action).Effect != policy.Deny
}

// judge decides and records something that a server sends to a host. Nobody is
// there to wait, so what a rule would hold is refused.
func (g *Gate) judge(source string, p *Peer, method string, params rawjson.Value) error {
	a := g.newAdmitted(&Call{Peer: p, Source: source, Method: method, Name: method, Params: params, NoWait: true})
	for {
		a.epoch, a.setup = g.store.Epoch(), g.setup.Load()
		if a.mount = a.setup.byName[source]; a.mount == nil {
			return deny(RuleUnavailable, "the source has been removed")
		}
		a.offer = standIn(a.mount, method, method)
		a.action.Tool, a.action.Time = a.offer.Tool, time.Now()
		err := a.decide()
		if err == nil && a.verdict.Effect == policy.Ask {
			if err = a.findApproval(); err == nil && a.grant == nil {
				if _, err := a.hold(context.Background()); err != nil {
					return err
				}
				continue
			}
		}
		if err == nil {
			err = a.record()
		}
		if err == nil {
			a.sent = time.Now()
			a.recordOutcome(context.Background(), nil, nil)
			return nil
		} else if !errors.Is(err, ledger.ErrStale) {
			return a.refuse(err)
		}
	}
}

// admitRequest checks a server's request to a host, and returns its params as the host should get them.
func (g *Gate) admitRequest(source string, p *Peer, method string, params rawjson.Value) (rawjson.Value, error) {
	if lacking := p.Client.Lacks(method, params); lacking != nil {
		return nil, mcp.Errorf(mcp.MissingCapability, "the host cannot answer %s", method).With(lacking, "data", "requiredCapabilities")
	}
	switch method {
	case "roots/list":
	case "elicitation/create":
		if p.Endpoint == "" { // the host would name only Sluice
			params = rawjson.Set(params, rawjson.Quote("["+source+"] "+rawjson.Text(rawjson.Get(params, "message"))), "message")
		}
		if p.Client.Modern {
			params = rawjson.Delete(params, "elicitationId")
		} else if rawjson.Text(rawjson.Get(params, "mode")) == "url" && rawjson.Get(params, "elicitationId") == nil {
			params = rawjson.Set(params, rawjson.Quote(rand.Text()), "elicitationId")
		}
	case "tasks/get", "tasks/result", "tasks/list", "tasks/cancel": // about a task that the host runs for the server
		if !p.Client.Has("tasks") || p.Endpoint == "" {
			return nil, mcp.Errorf(mcp.MethodNotFound, "the host runs no tasks")
		}
	default:
		if err := g.judge(source, p, method, params); err != nil {
			return nil, err
		}
	}
	if params == nil {
		return nil, nil
	}
	return g.redactResult(params), nil
}

// maxQuestions bounds the inputRequests of one result.
const maxQuestions = 64

var errTooManyQuestions = fmt.Errorf("the server asked more than %d questions at once", maxQuestions)

// admitRequests is admitRequest for a map of inputRequests.
func (g *Gate) admitRequests(source string, p *Peer, requests rawjson.Value) (rawjson.Value, error) {
	admitted, count := requests, 0
	for key, request := range rawjson.Members(requests) {
		if count++; count > maxQuestions {
			return nil, errTooManyQuestions
		}
		params, err := g.admitRequest(source, p, rawjson.Text(rawjson.Get(request, "method")), rawjson.Get(request, "params"))
		if err != nil {
			return nil, err
		}
		admitted = rawjson.Set(admitted, params, string(key), "params")
	}
	return admitted, nil
}

func (g *Gate) askHost(ctx context.Context, source string, p *Peer, host Host, method string, params rawjson.Value) (rawjson.Value, error) {
	if host == nil || p.Client.Modern {
		return nil, mcp.Errorf(mcp.MethodNotFound, "the caller cannot answer %s", method)
	}
	params, err := g.admitRequest(source, p, method, params)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return nil, refusal.rpcError(mcp.Refused)
	} else if err != nil {
		return nil, mcp.Errorf(mcp.MethodNotFound, "%s", err.Error())
	}
	return host.Request(ctx, method, g.exposeTasks(source, p, "", params))
}
