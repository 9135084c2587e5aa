package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// The steps of Gate.Call after the ledger, in their order.

const (
	// maxRounds bounds how often a server may ask for input in one call that we see through ourselves.
	maxRounds = 32
	// maxResends bounds how often a catalog may change between the check and the send.
	maxResends = 3
)

func (a *Admitted) run(ctx context.Context) (rawjson.Value, error) {
	a.sent, a.params = time.Now(), a.call.Params
	if &a.args[0] != &a.action.Args[0] {
		a.params = rawjson.Set(a.params, a.args, "arguments")
	}
	if a.state != nil {
		if a.params = rawjson.Set(a.params, a.state.Upstream, "requestState"); a.state.Form != "" {
			a.params = rawjson.Delete(a.params, "inputResponses")
		}
	}
	for round := 1; ; round++ {
		result, err := a.send(ctx)
		if err != nil {
			return nil, err
		}
		if result.Kind() != '{' {
			return nil, &Lost{errors.New("its result is not an object")}
		}
		marks := rawjson.Pick(result, "resultType", "isError", "_meta")
		if !a.mount.Builtin && rawjson.Get(marks[2], DecisionKey) != nil { // only the gate says what the gate decided
			result = rawjson.Set(result, nil, "_meta", DecisionKey)
		}
		if string(rawjson.Unquote(marks[0])) != "input_required" {
			a.failed = rawjson.IsTrue(marks[1])
			return result, a.checkApp(result)
		}
		requests, upstream := rawjson.Get(result, "inputRequests"), rawjson.Get(result, "requestState")
		if a.Relayed() {
			return a.relay(result, requests, upstream)
		}
		if round > maxRounds {
			return nil, fmt.Errorf("the server still wanted input after %d rounds", maxRounds)
		}
		answers, err := a.Gather(ctx, requests)
		if err != nil {
			return nil, fmt.Errorf("the server needs input that could not be had: %s", err.Error())
		}
		if answers == nil { // it only wants to be called again
			select {
			case <-time.After(time.Duration(round) * 50 * time.Millisecond):
			case <-ctx.Done():
			}
		}
		a.params = rawjson.Set(rawjson.Set(a.params, answers, "inputResponses"), upstream, "requestState")
	}
}

// send hands the call to its source. If the source has listed again since the check, the pin is checked again.
func (a *Admitted) send(ctx context.Context) (rawjson.Value, error) {
	for resends := 0; ; resends++ {
		result, err := a.mount.Tools.Call(ctx, a)
		if !errors.Is(err, ErrChanged) || resends == maxResends {
			return result, err
		}
		v, err := a.gate.view(ctx, a.setup, a.mount, a.peer, ToCall)
		if err != nil {
			return nil, err
		}
		now, err := a.gate.pinned(v, a.call)
		if err != nil {
			return nil, err
		} else if now.Hash != a.offer.Hash {
			return nil, deny(RulePin, "the definition was replaced just before the call went out; list it again")
		}
		a.catalog = v.catalog
	}
}

// relay readies an input_required result for a modern host.
func (a *Admitted) relay(result, requests, upstream rawjson.Value) (rawjson.Value, error) {
	requests, err := a.gate.admitRequests(a.call.Source, a.peer, requests)
	if err != nil {
		return nil, err
	}
	next := state{Upstream: upstream}
	if a.grant != nil && a.grant.Spend != nil {
		next.Approval = a.grant.ID
	}
	return rawjson.Set(rawjson.Set(result, requests, "inputRequests"), rawjson.Quote(a.seal(next)), "requestState"), nil
}

// checkApp pins an MCP App's page, which a host runs as code.
func (a *Admitted) checkApp(result rawjson.Value) error {
	if a.call.Method != "resources/read" || !strings.HasPrefix(a.call.Name, "ui://") {
		return nil
	}
	page := pin.NewItem(pin.App, a.call.Name, rawjson.Get(result, "contents"))
	listing := &pin.Listing{Source: a.call.Source, Items: []pin.Item{page}, Profile: a.catalog.Profile, Partial: true}
	statuses, err := a.gate.pins.Reconcile(a.setup.config.Pins, listing)
	if err != nil || statuses[0].State == pin.Pinned {
		return err
	}
	return a.gate.quarantine(&Offer{Tool: &policy.Tool{Source: a.mount.Source, Name: page.Name}, kind: pin.App, Reason: statuses[0].Reason})
}

// redact gives the call's result or error the form in which it may leave.
func (a *Admitted) redact(result rawjson.Value, err error) (rawjson.Value, error) {
	g, c := a.gate, a.call
	if err != nil {
		a.failed = true
		return a.redactError(err)
	}
	if a.offer.traits.Reveals || !a.setup.config.Redaction.MasksResults(c.Source, c.Name) {
		return result, nil
	}
	redactor, err := g.vault.Redactor()
	if err != nil {
		return g.failure(err), nil
	}
	result, masks := redactor.Result(result, a.offer.outputSchema)
	if masks > 0 && a.offer.traits.Signed {
		warning := mcp.TextResult("Sluice masked secrets in this result, so signatures over the masked parts will not verify.")
		blocks := slices.AppendSeq(slices.Collect(rawjson.Elements(rawjson.Get(result, "content"))), rawjson.Elements(rawjson.Get(warning, "content")))
		result = rawjson.Set(rawjson.Set(result, rawjson.Array(blocks), "content"), rawjson.Number(int64(masks)), "_meta", "sluice/masks")
	}
	return result, nil
}

func (a *Admitted) redactError(err error) (rawjson.Value, error) {
	g := a.gate
	text := g.masked(err).Error()
	if _, lost := errors.AsType[*Lost](err); lost {
		return nil, &Refusal{Status: ledger.UnknownOutcome, Message: fmt.Sprintf(
			"The call went out to %s, but no result came back: %s. It may or may not have run, and Sluice will not send it again. Check its effect before you repeat it.", a.call.Source, text)}
	}
	if _, ok := errors.AsType[*SignIn](err); ok {
		err = deny(RuleCredential, "%w", err)
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		masked := *refusal
		masked.Message = string(g.redactText([]byte(refusal.Message)))
		return nil, &masked
	}
	if e, ok := errors.AsType[*mcp.Error](err); ok {
		return nil, &mcp.Error{Raw: g.Redact(e.Raw)}
	}
	if a.call.Method == toolsCall {
		return g.failure(err), nil
	}
	return nil, mcp.Errorf(mcp.InternalError, "%s", text)
}

func (a *Admitted) recordOutcome(ctx context.Context, result rawjson.Value, err error) {
	r := &ledger.Record{Payload: result, Entry: ledger.Entry{Kind: ledger.KindOutcome, Call: &a.seq, Status: ledger.OK, Micros: time.Since(a.sent).Microseconds()}}
	if err != nil {
		r.Status, r.Payload = ledger.Failed, mcp.Response(nil, nil, err).Error
	} else if a.failed {
		r.Status = ledger.Failed
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		r.Status, r.Payload = refusal.Status, refusal.Result()
	}
	if r.Status != ledger.OK && ctx.Err() != nil {
		r.Status = ledger.Cancelled
	}
	a.gate.ledger.Later(r)
}

// masked returns an error with err's text, less its secrets.
func (g *Gate) masked(err error) error { return errors.New(string(g.redactText([]byte(err.Error())))) }

// failure is err as a tool's result.
func (g *Gate) failure(err error) rawjson.Value {
	return mcp.Failure(mcp.TextResult(g.masked(err).Error()))
}

// Redact masks secrets in a value. If they cannot be known, nothing of the value is left.
func (g *Gate) Redact(v rawjson.Value) rawjson.Value {
	redactor, err := g.vault.Redactor()
	if err != nil {
		return mcp.Empty
	}
	v, _ = redactor.JSON(v)
	return v
}

// redactText is Redact for text.
func (g *Gate) redactText(text []byte) []byte {
	redactor, err := g.vault.Redactor()
	if err != nil {
		return fmt.Appendf(nil, "Sluice withheld what the source said, because it could not be checked for secrets: %v", err)
	}
	text, _ = redactor.Text(text)
	return text
}
