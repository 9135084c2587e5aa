package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"sluice/internal/approval"
	"sluice/internal/ledger"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/process"
	"sluice/internal/rawjson"
)

// signerTimeout is how long a person has to answer on their signer.
const signerTimeout = 10 * time.Minute

// approvers returns the admins as the desk spells them. With none, the desk's usual rule holds.
func (n *Node) approvers() (keys []string) {
	for _, admin := range n.settings().Admins {
		keys = append(keys, approverKey(admin).String())
	}
	return keys
}

// await waits for the decision on a parked operation. It reports whether to put
// the operation to the gate again: it is approved, or the admins have changed.
func (n *Node) await(j *job) bool {
	asking, stopAsking := context.WithCancel(n.serving)
	defer stopAsking()
	if err := n.announce(asking, j); err != nil && !errors.Is(err, relay.ErrDuplicate) {
		slog.Error("a parked operation cannot be announced", "operation", j.request.ID, "error", err)
	}
	j.settle()
	n.parked.Add(1)
	defer n.parked.Add(-1)
	for ; n.serving.Err() == nil; n.pause(j) {
		held, err := n.desk.Status(j.request.ID)
		if err != nil && !errors.Is(err, approval.ErrNotFound) {
			slog.Error("a parked operation cannot be read", "operation", j.request.ID, "error", err)
			time.Sleep(time.Second)
		}
		switch {
		case errors.Is(err, approval.ErrNotFound), err == nil && held.State == approval.Expired:
			n.refuse(j, operation.PolicyDenied+":nobody approved it in time")
			return false
		case err != nil:
		case held.State == approval.Denied:
			// The node repeats a no under its own key, for those who know no other.
			n.publishAnswers(j, held)
			n.end(j, n.step(j, operation.Rejection, []byte(operation.Answer(j.request.ID, false, held.Denial).Content)))
			return false
		case held.State == approval.Spent:
			return false // by another node process
		case held.State == approval.Approved || !slices.Equal(j.approvers, n.approvers()):
			n.publishAnswers(j, held)
			return n.serving.Err() == nil
		}
	}
	return false
}

// followAnswers wakes each parked operation that another process answers, which the ledger shows.
func (n *Node) followAnswers(from int64) {
	for ended := n.serving.Err(); ended == nil; ended = process.Sleep(n.serving, time.Second) {
		err := n.state.Ledger.Follow(n.serving, ledger.Query{From: from, Kind: ledger.KindApproval}, func(r *ledger.Row) error {
			n.mu.Lock()
			defer n.mu.Unlock()
			if from = r.Seq + 1; n.open[r.Approval] != nil {
				n.open[r.Approval].wake()
			}
			return nil
		})
		if err != nil {
			slog.Error("answers cannot be read from the ledger", "error", err)
		}
	}
}

func (j *job) wake() {
	select {
	case j.answered <- struct{}{}:
	default:
	}
}

// pause waits for an answer, or until it is time to see whether the request has expired or the admins
// have changed. However many operations are parked, together they look 200 times a second at most.
func (n *Node) pause(j *job) {
	select {
	case <-time.After(time.Duration(max(n.parked.Load(), 10)) * 5 * time.Millisecond):
	case <-j.answered:
	case <-n.serving.Done():
	}
}

// announce publishes that an operation is parked. The notice is dated as the
// request is, so that a second one has the same id and stops here.
func (n *Node) announce(ctx context.Context, j *job) error {
	held, err := n.desk.Get(j.request.ID)
	if err != nil || held.State != approval.Pending {
		return err
	}
	eligible, err := n.desk.Eligible(held)
	if err != nil {
		return err
	}
	actor := operation.Actor(j.request)
	summary := fmt.Sprintf("%s for %s", j.call.Tool, nostr.Npub(actor))
	notice := nostr.NewEvent(operation.Parked, string(rawjson.From(map[string]string{
		"class": "approval", "severity": "warning", "summary": summary + " waits for approval",
		"request_id": j.request.ID, "tool": j.call.Tool, "actor": actor, "requester": j.request.PubKey,
	})), j.tags()...)
	notice.CreatedAt = held.Created.Unix()

	if err := n.show(j, held, eligible); err != nil {
		return err
	}
	if err := n.emit(n.record(j, n.key.Sign(notice))); err != nil {
		return err
	}
	for _, signer := range n.signers {
		n.work.Go(func() {
			if err := n.askSigner(ctx, signer, j.request.ID, summary); err != nil && ctx.Err() == nil {
				slog.Warn("a signer gave no approval", "operation", j.request.ID, "error", err)
			}
		})
	}
	return nil
}

// show gives the whole call to each approver who does not have it yet, such as an
// admin added since it parked. Only the node can read an encrypted request.
func (n *Node) show(j *job, held *approval.Request, eligible []approval.Approver) error {
	shown, err := n.events.Query(&nostr.Filter{Kinds: []int{operation.Review}, Tags: map[string][]string{"#e": {j.request.ID}}}, nil)
	if err != nil {
		return err
	}
	var records []relay.Record
	for _, approver := range eligible {
		key, ok := strings.CutPrefix(approver.Key, keyPrefix)
		if !ok || slices.ContainsFunc(shown, func(r relay.Record) bool { return r.Tag("p") == key }) {
			continue
		}
		review := nostr.NewEvent(operation.Review, string(rawjson.From(held)), nostr.Tag{"e", j.request.ID}, nostr.Tag{"p", key})
		if review.CreatedAt = held.Created.Unix(); operation.Encrypt(n.key, review) == nil {
			records = append(records, relay.Record{Event: n.key.Sign(review), Readers: []string{key}, Expires: j.expires})
		}
	}
	if records == nil {
		return nil
	}
	return n.emit(records...)
}

// askSigner asks a person's NIP-46 signer for an approval. If it declines, the operation stays parked.
func (n *Node) askSigner(ctx context.Context, signer *nostr.Bunker, id, summary string) error {
	yes := operation.Answer(id, true, "")
	yes.Tags = append(yes.Tags, nostr.Tag{"alt", "Approve " + summary})
	if err := SignAnswer(ctx, signer, yes); err != nil {
		return err
	}
	return n.takeAnswer(yes)
}

// takeAnswer hands a verified approval or rejection to the desk, which knows whose count.
func (n *Node) takeAnswer(e *nostr.Event) error {
	if _, err := n.events.Get(e.ID); err == nil {
		return relay.ErrDuplicate
	}
	n.mu.Lock()
	j := n.open[e.Tag("e")]
	n.mu.Unlock()
	const notParked = nostr.Rejection("invalid: no such operation is waiting for approval")
	if j == nil {
		return notParked
	}
	// An outside relay may have held the answer while the node was down.
	if n.outside == nil && !e.Within(operation.Window, time.Now()) || e.CreatedAt < j.request.CreatedAt-int64(operation.Window/time.Second) {
		return nostr.Rejection("invalid: the answer is over 10 minutes old; check the clock")
	}
	select {
	case <-j.settled:
	case <-time.After(5 * time.Second):
	}

	j.answering.Lock()
	defer j.answering.Unlock()
	if held, err := n.desk.Status(j.request.ID); err != nil || held.State != approval.Pending {
		return notParked
	}
	decision := approval.Decision{Approve: e.Kind == operation.Approval}
	if content := []byte(e.Content); rawjson.Check(content) == nil {
		decision.Reason = rawjson.Text(rawjson.Get(content, "note")) + rawjson.Text(rawjson.Get(content, "reason"))
	}
	word := approval.Word{Via: "nostr", Key: approverKey(e.PubKey).String(), Signature: string(e.JSON())}
	if _, err := n.desk.Decide(j.request.ID, decision, word); err != nil {
		return nostr.Rejection("restricted: " + err.Error())
	}
	j.wake()
	return n.emit(relay.Record{Event: e, Readers: j.readers, Expires: j.expires})
}

// publishAnswers puts on the relay the signed answers that came another way, as from `sluice approvals`.
func (n *Node) publishAnswers(j *job, held *approval.Request) {
	j.answering.Lock()
	defer j.answering.Unlock()
	for _, proof := range held.Proofs {
		if e, err := nostr.ParseEvent([]byte(proof.Signature)); err == nil {
			_ = n.emit(n.record(j, e)) // most are there already, and the ledger has them all
		}
	}
}

// withdraw takes a request out of the inbox, if it is still there, once the node has refused its operation.
func (n *Node) withdraw(j *job, reason string) {
	_, _ = n.desk.Decide(j.request.ID, approval.Decision{Reason: fmt.Sprintf("%.200s", reason)}, approval.Word{By: "node", Via: "nostr"})
}
