package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/pass"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/redact"
	"sluice/internal/store"
	"sluice/internal/visible"
)

// The steps of Gate.Call up to the ledger, in their order.

func (a *Admitted) findPinned(ctx context.Context) (err error) {
	g, c := a.gate, a.call
	// The epoch is read before all that it vouches for.
	a.epoch, a.setup, a.offer, a.grant = g.store.Epoch(), g.setup.Load(), nil, nil
	if a.peer.Valid != nil {
		if err := a.peer.Valid(); err != nil {
			return deny(RuleCredential, "%w", err)
		}
	}
	if a.mount = a.setup.byName[c.Source]; a.mount == nil || !a.peer.reaches(c.Source) {
		reachable := slices.DeleteFunc(slices.Sorted(maps.Keys(a.setup.byName)), func(name string) bool { return !a.peer.reaches(name) })
		return mcp.Errorf(mcp.InvalidParams, "unknown source %q; %s", clip(c.Source), config.Suggest(c.Source, reachable))
	}
	v, err := g.view(ctx, a.setup, a.mount, a.peer, a.need)
	if err != nil {
		return deny(RuleUnavailable, "%w", err)
	}
	a.catalog, a.need = v.catalog, ToCall
	if a.offer, err = g.pinned(v, c); err == nil && a.offer.Hash == "" && v.unreviewed() {
		return &Refusal{Status: ledger.Quarantined, Rule: RulePin, Message: fmt.Sprintf("Sluice lets nothing through to this server until a person has reviewed it with %s and accepted it with %s.",
			g.command("pins", "diff", c.Source), g.command("pins", "accept", c.Source))}
	}
	return err
}

// pinned returns the offer that a call is for. A method that names none gets a stand-in.
func (g *Gate) pinned(v *view, c *Call) (*Offer, error) {
	kind, offers := pin.Tool, v.tools
	switch c.Method {
	case toolsCall:
	case "prompts/get":
		kind, offers = pin.Prompt, v.prompts
	default:
		return standIn(v.mount, c.Method, c.Name), nil
	}
	o := v.byName[offerKey{kind, c.Name}]
	if o == nil || o.appOnly && !c.Peer.complete().Client.Has("extensions", mcp.ExtensionApps) {
		var names []string
		for _, other := range offers {
			if other.State == pin.Pinned && !other.appOnly {
				names = append(names, other.Name)
			}
		}
		return nil, mcp.Errorf(mcp.InvalidParams, "unknown %s %q in %s; %s", kind, clip(c.Name), c.Source, config.Suggest(c.Name, names))
	}
	if o.State != pin.Pinned {
		return o, g.quarantine(o)
	}
	return o, nil
}

func standIn(m *Mount, method, name string) *Offer {
	return &Offer{Tool: &policy.Tool{Source: m.Source, Name: name, ReadOnly: isRead(method), Labels: policy.Labels(m.Server, "", nil)}}
}

func isRead(method string) bool {
	return strings.HasPrefix(method, "resources/") || strings.HasPrefix(method, "tasks/") || method == "completion/complete"
}

func (g *Gate) quarantine(o *Offer) *Refusal {
	if o.Reason == reasonLocked {
		return &Refusal{Status: ledger.Quarantined, Rule: RulePin, Message: fmt.Sprintf(
			"Sluice has quarantined this %s because %s. Only this machine's administrator can add it.", o.kind, o.Reason)}
	}
	if o.State == pin.Unverified { // review cannot lift this
		return &Refusal{Status: ledger.Quarantined, Rule: RulePin, Message: fmt.Sprintf(
			"Sluice has quarantined this %s because %s. It cannot be used until it has a valid signature; a person can check %s, and signing in sluice.yaml.",
			o.kind, o.Reason, g.command("trust", "list"))}
	}
	label := pin.Label(o.Source.Name, o.kind, o.Name)
	return &Refusal{Status: ledger.Quarantined, Rule: RulePin, Message: fmt.Sprintf(
		"Sluice has quarantined this %s because %s. It cannot be used until a person reviews it with %s and accepts it with %s.",
		o.kind, o.Reason, g.command("pins", "diff", label), g.command("pins", "accept", label))}
}

func (a *Admitted) checkArguments(ctx context.Context) error {
	c, o, args := a.call, a.offer, a.action.Args
	a.action.Tool, a.action.Time = o.Tool, time.Now()
	if args[0] != '{' {
		return mcp.Errorf(mcp.InvalidParams, "the arguments must be an object")
	}
	if c.Headers != nil {
		for _, mirror := range o.mirrors {
			if err := mirror.Check(c.Headers, args); err != nil {
				return err
			}
		}
	}
	if err := o.CheckArgs(args); err != nil {
		return deny(policy.RuleArguments, "%w", err)
	}
	if err := a.checkSecrets(); err != nil {
		return err
	}
	if o.traits.Review != nil {
		var err error
		if a.review, err = o.traits.Review(ctx, a.peer, args); err != nil {
			return &Refusal{Status: ledger.Denied, Rule: RuleFailedCheck, Message: err.Error(), cause: err}
		}
		a.action.Consent = a.review.Consent
	}
	return a.openState()
}

func (a *Admitted) checkSecrets() error {
	c, o := a.call, a.offer
	exemptions := &a.setup.config.Redaction
	if c.Source == "vault" || o.traits.Forwards || !exemptions.ChecksArguments(c.Source, c.Name) { // the vault takes secrets, and checks for masks itself
		return nil
	}
	redactor, err := a.gate.vault.Redactor()
	if err != nil {
		return err
	}
	if err = redactor.CheckArgs(a.action.Args); err == nil || errors.Is(err, redact.ErrMask) && o.ReadOnly {
		return nil
	}
	return deny(RuleSecrets, "%w. %s", err, exemptions.HowToExempt(c.Source, c.Name))
}

func (a *Admitted) decide() (err error) {
	c := a.call
	a.verdict = a.setup.policy.Decide(&a.action)
	if c.Ask != "" {
		a.verdict = policy.Stricter(a.verdict, policy.Verdict{Effect: policy.Ask, Rule: policy.RuleConsent, Reason: c.Ask, Firm: true, Approvers: c.Approvers})
	}
	if a.verdict, err = a.gate.guard.Flow(&a.action, a.verdict); err != nil {
		return err
	}
	if c.resumes != "" && a.verdict.Effect == policy.Allow {
		a.verdict.Effect = policy.Ask // so that the approval is spent, and the call is resumed only once
	}
	if a.verdict.Effect != policy.Allow && a.verdict.Effect != policy.Ask {
		if strings.HasPrefix(a.verdict.Rule, policy.ManagedPrefix) {
			return deny(a.verdict.Rule, "%s. Trying again will not help; only this machine's administrator can change that", a.verdict.Reason)
		}
		return deny(a.verdict.Rule, "%s. Trying again will not help; only the person can change the policy in sluice.yaml", a.verdict.Reason)
	}
	return nil
}

func (a *Admitted) record() (err error) {
	g := a.gate
	if a.args, err = a.fillSecrets(); err != nil {
		return err
	}
	a.pass = pass.NewID()
	r := a.entry(ledger.Allowed, a.verdict.Rule)
	r.Pass, r.Epoch = a.pass, a.epoch
	checks := [3]func(*store.Tx) error{g.guard.Check(&a.action, a.verdict), a.call.Claim}
	if a.grant != nil {
		r.Approval, checks[2] = a.grant.ID, a.grant.Spend
	}
	if checks[0] != nil || checks[1] != nil || checks[2] != nil {
		r.Check = allOf(checks)
	}
	if err := g.ledger.Append(r); err != nil {
		return err
	}
	if a.seq = r.Seq; a.call.Started != nil {
		a.call.Started()
	}
	return nil
}

func allOf(checks [3]func(*store.Tx) error) func(*store.Tx) error {
	return func(tx *store.Tx) (err error) {
		for _, check := range checks {
			if check != nil && err == nil {
				err = check(tx)
			}
		}
		return err
	}
}

// fillSecrets runs before the call is recorded, so that a missing key spends no approval.
func (a *Admitted) fillSecrets() (rawjson.Value, error) {
	if a.call.Method != toolsCall {
		return a.action.Args, nil
	}
	args, err := a.gate.vault.Fill(a.call.Source, a.call.Name, a.action.Args)
	if err != nil {
		return nil, deny(RuleSecrets, "%w", err)
	}
	return args, nil
}

// entry is the ledger's record of the decision on this call.
func (a *Admitted) entry(status, rule string) *ledger.Record {
	c := a.call
	r := &ledger.Record{Payload: a.action.Args, Entry: ledger.Entry{
		Kind: ledger.KindCall, Caller: a.peer.Caller.Name, Source: clip(c.Source), Tool: clip(c.Name),
		Status: status, Rule: rule, Policy: a.setup.policy.Version(),
	}}
	if c.Method != toolsCall {
		r.Method, r.Tool = clip(c.Method), string(a.gate.redactText([]byte(r.Tool)))
	}
	if c.Script != nil {
		r.Call = &c.Script.seq
	}
	if a.offer != nil {
		a.action.Tool = a.offer.Tool
		r.Definition, r.Provenance, r.Data = a.offer.Hash, a.offer.Provenance, policy.Facts(&a.action)
	}
	// Without the tool, nothing says which of a built-in source's arguments are secret.
	if a.offer != nil || a.mount != nil && !a.mount.Builtin {
		r.Keep = a.gate.Redact(a.shown())
	}
	return r
}

// shown returns the arguments, with those that the tool calls secret masked.
func (a *Admitted) shown() rawjson.Value {
	args := a.action.Args
	if a.offer == nil || len(a.offer.traits.Secret) == 0 {
		return args
	}
	withheld := rawjson.Set(nil, rawjson.Quote(redact.Mask("argument")), "arguments")
	if args.Kind() != '{' {
		return withheld
	}
	declared := rawjson.Get(a.offer.Definition, "inputSchema", "properties")
	for member := range rawjson.Members(a.action.Args) {
		name := string(member)
		if rawjson.Get(declared, name) == nil { // it may be a secret one, misspelt
			return withheld
		}
		if slices.Contains(a.offer.traits.Secret, name) {
			args = rawjson.Set(args, rawjson.Quote(redact.Mask("argument")), name)
		}
	}
	return args
}

// refuse records that the call does not run, and returns the error for its caller.
func (a *Admitted) refuse(err error) error {
	refusal, known := errors.AsType[*Refusal](err)
	rate, limited := errors.AsType[*policy.RateError](err)
	switch {
	case known:
	case limited:
		refusal = deny(rate.Rule, "%w", err)
	case mcp.Code(err) != 0:
		refusal = &Refusal{Status: ledger.Denied, Rule: RuleUnknown}
	default:
		refusal = deny(RuleFailedCheck, "%w", err)
	}
	r := a.entry(refusal.Status, refusal.Rule)
	if r.Approval = refusal.OperationID; !limited && refusal.Rule != a.verdict.Rule && r.Approval == "" {
		r.Policy = "" // the policy did not decide this, so a replay skips it
	}
	// The call is refused whether or not that can be recorded.
	unrecorded := a.gate.ledger.Append(r)
	if refusal.Message == "" {
		return err
	}
	refusal.Message, refusal.cause = string(a.gate.redactText([]byte(refusal.Message))), cmp.Or(refusal.cause, unrecorded)
	return refusal
}

// clip bounds a name that a caller chose, for the ledger and for messages.
func clip(name string) string { return visible.Clip(name, 512) }
