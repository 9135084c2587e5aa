package node

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"sluice/internal/front"
	"sluice/internal/gate"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// maxBusy is how many operations may be running at once. Parked ones do not count.
const maxBusy = 1024

// refusal is one of the protocol's codes for an operation that does not run.
type refusal string

func (r refusal) Error() string { return string(r) }

var (
	errParked  = errors.New("the operation waits for approval")
	errClaimed = errors.New("another node process has this operation")
)

// run takes an operation from wherever it stands to its ending, or to the node's shutdown.
func (n *Node) run(j *job) {
	if j.started {
		n.finish(j, &operation.Outcome{Status: ledger.UnknownOutcome,
			Error: "The node stopped while this ran, so it may or may not have taken effect. It will not be run again."})
		return
	}
	if j.recovered {
		if held, err := n.desk.Get(j.request.ID); err == nil {
			j.parked, j.approvers = true, held.Approvers
		}
	}
	for !j.parked || n.await(j) {
		outcome, err := n.attempt(j)
		code, refused := errors.AsType[refusal](err)
		switch {
		case errors.Is(err, errParked):
			j.parked = true
			continue
		case errors.Is(err, errClaimed), err != nil && n.serving.Err() != nil: // the next start decides
		case refused:
			n.refuse(j, string(code))
		case err != nil:
			n.refuse(j, operation.PolicyDenied+":"+err.Error())
		default:
			n.finish(j, outcome)
		}
		return
	}
}

// check makes the protocol's checks in its order. It returns no tool for a request for the catalogue.
func (n *Node) check(j *job) (*offer, *policy.Tool, error) {
	actor, signer, settings := operation.Actor(j.request), j.request.PubKey, n.settings()
	if actor != signer && !n.actsForOthers(signer) {
		return nil, nil, refusal(operation.UnauthorizedActor)
	}
	rights, err := n.rights.Now(settings)
	if err != nil {
		return nil, nil, err
	}
	o, err := n.menu.offer(n.running)
	if err == nil && o.Digest != j.call.Digest && n.starting.Err() == nil {
		<-n.starting.Done() // the difference may be a server that has never been up yet
		o, err = n.menu.offer(n.running)
	}
	if err != nil {
		return nil, nil, err
	}
	tool, listing := o.tools[j.call.Tool], j.call.Tool == operation.CatalogueTool
	switch {
	case tool == nil && !listing:
		err = refusal(operation.UnknownTool + ":" + j.call.Tool)
	case j.call.Digest != o.Digest && !listing && !j.parked: // an approval is bound to its own tool's definition
		err = refusal(operation.DigestMismatch)
	case listing && !n.known(rights, actor) || !listing && !rights.Holds(actor, scope(tool), time.Now()):
		err = refusal(operation.Unauthorized)
	case j.call.Args.Kind() != '{':
		err = refusal(operation.InvalidArgs + ":args must be an object")
	case n.exposed && !settings.Plaintext && !operation.Encrypted(j.request):
		err = errors.New("this relay is not on loopback, so requests must be encrypted unless node.plaintext is set")
	case j.recovered && !j.parked && !j.request.Within(operation.Window, time.Now()):
		err = errors.New("the node was down for too long to still run this")
	}
	return o, tool, err
}

// attempt puts the operation to the gate. An error means that it did not start.
func (n *Node) attempt(j *job) (*operation.Outcome, error) {
	defer n.busy.Add(-1)
	if n.busy.Add(1) > maxBusy && !j.parked {
		return nil, fmt.Errorf("the node is running %d operations already", maxBusy)
	}
	o, tool, err := n.check(j)
	if err != nil {
		n.state.Ledger.Later(&ledger.Record{Entry: ledger.Entry{
			Kind: ledger.KindCall, Caller: nostr.URI(j.request.PubKey), Source: "node", Tool: j.call.Tool, Status: ledger.Denied,
			Data: rawjson.From(map[string]string{"operation": j.request.ID, "reason": err.Error()}),
		}})
		return nil, err
	}
	if tool == nil {
		outcome := &operation.Outcome{OK: true, Result: mcp.Empty, Digest: o.Digest}
		if j.call.Digest != o.Digest {
			outcome.Result = rawjson.From(o.Catalogue)
		}
		return n.bound(outcome, true), nil
	}

	call, err := n.newCall(j, tool)
	if err != nil {
		return nil, err
	}
	reports := &reporter{node: n, job: j}
	defer reports.stop()
	started := n.step(j, operation.Started, nil)
	call.Claim = func(tx *store.Tx) error { return n.claim(tx, j, tool, started) }
	call.Started = func() {
		j.started = true
		j.settle()
		n.publish(started)
		reports.start()
	}
	call.Progress = reports.report
	result, err := n.gate.Call(n.running, call)
	if !j.started {
		return nil, notStarted(err)
	}
	outcome := outcomeOf(result, err)
	outcome.Digest = j.call.Digest
	return n.bound(outcome, tool.ReadOnly), nil
}

func (n *Node) newCall(j *job, tool *policy.Tool) (*gate.Call, error) {
	rights, err := n.rights.Now(n.settings())
	if err != nil {
		return nil, err
	}
	actor := operation.Actor(j.request)
	caller := &policy.Caller{Name: nostr.URI(actor), Front: "nostr", Key: actor}
	// A name ends with its grant. An admin's event may hold any text as one.
	if len(rights.Granted(actor)) > 0 && front.CheckCallerName(rights.Grants[actor].Name) == nil {
		caller.Name = rights.Grants[actor].Name
	}
	// Each actor is a connection of its own, so that none sees what a server keeps for another.
	n.mu.Lock()
	if n.peers[actor] == nil {
		n.peers[actor] = make(chan struct{})
	}
	// Its scope covers this one source, so a script reaches no other.
	peer := &gate.Peer{Caller: caller, Sources: []string{tool.Source.Name}, Done: n.peers[actor]}
	n.mu.Unlock()

	call := gate.ToolCall(peer, tool.Source.Name, tool.Name, j.call.Args)
	j.approvers = n.approvers()
	call.Operation, call.NoWait, call.Approvers = j.request.ID, true, j.approvers
	if !tool.ReadOnly {
		call.Ask = "a change that comes over Nostr always waits for an admin"
	}
	return call, nil
}

// claim runs in the transaction that records the call, so a grant revoked a moment ago still stops it.
func (n *Node) claim(tx *store.Tx, j *job, tool *policy.Tool, started relay.Record) error {
	rights, err := n.rights.Now(n.settings())
	if err != nil {
		return err
	} else if !rights.Holds(operation.Actor(j.request), scope(tool), time.Now()) {
		return refusal(operation.Unauthorized)
	}
	claimed, err := tx.Count(`UPDATE nostr_open SET started = 1 WHERE id = $1 AND started = 0`, j.request.ID)
	if err != nil || claimed == 0 {
		return cmp.Or(err, errClaimed)
	}
	return n.add(tx, started)
}

// notStarted puts the gate's reason for not running a call in the protocol's terms.
func notStarted(err error) error {
	r, ok := errors.AsType[*gate.Refusal](err)
	switch {
	case !ok:
		return cmp.Or(err, errors.New("the gate did not run the call"))
	case r.Status == ledger.ApprovalRequired:
		return errParked
	case r.Rule == policy.RuleArguments:
		return refusal(operation.InvalidArgs + ":" + r.Message)
	}
	return err
}
