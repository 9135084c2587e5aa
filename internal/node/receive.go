package node

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Keys that have no standing may send events of this size, and so many a minute.
const (
	maxFromStranger = 8 << 10
	perStranger     = 60
	allStrangers    = 600
)

// job is an open operation.
type job struct {
	request *nostr.Event
	call    operation.Call
	readers []string
	expires int64

	// These belong to the goroutine that runs the job.
	recovered, started, parked bool
	// approvers are the admins that the gate was last told of.
	approvers []string

	// settled is closed once the job is parked, running or over: an answer waits for that.
	settled chan struct{}
	once    sync.Once
	// answering keeps an answer's event ahead of the steps that it leads to.
	answering sync.Mutex
	answered  chan struct{}
}

func (j *job) settle() { j.once.Do(func() { close(j.settled) }) }

func (j *job) tags() []nostr.Tag {
	return []nostr.Tag{{"e", j.request.ID}, {"actor", operation.Actor(j.request)}, {"p", j.request.PubKey}}
}

func (n *Node) newJob(request *nostr.Event) (*job, error) {
	j := &job{request: request, settled: make(chan struct{}), answered: make(chan struct{}, 1), readers: []string{request.PubKey}}
	if n.actsForOthers(request.PubKey) {
		j.readers = append(j.readers, operation.Actor(request))
	}
	content, err := operation.Content(n.key, request)
	if err == nil {
		err = rawjson.Check(content)
	}
	j.call = operation.Call{
		Tool: rawjson.Text(rawjson.Get(content, "tool")), Args: rawjson.Get(content, "args"), Digest: rawjson.Text(rawjson.Get(content, "catalog_digest")),
	}
	if rawjson.IsNull(j.call.Args) {
		j.call.Args = rawjson.Value(`{}`)
	}
	if err == nil && (j.call.Tool == "" || len(j.call.Tool) > 512) {
		err = errors.New("the request must name a tool, in up to 512 bytes")
	}
	return j, err
}

// ReadsAll implements relay.Host.
func (n *Node) ReadsAll(key string) bool {
	return key == n.key.Public() || slices.Contains(n.settings().Admins, config.NostrID(key))
}

func (n *Node) actsForOthers(key string) bool {
	return n.ReadsAll(key) || slices.Contains(n.settings().Brokers, config.NostrID(key))
}

// known reports whether a key has any standing on this node.
func (n *Node) known(rights operation.Rights, key string) bool {
	return rights.HoldsAny(key, time.Now()) || n.actsForOthers(key)
}

// Receive implements relay.Host.
func (n *Node) Receive(e *nostr.Event) error {
	rights, err := n.rights.Now(n.settings())
	if err != nil {
		return err
	}
	// A broker signs for whoever asks it, so its actor's standing counts as well.
	who := e.PubKey
	if e.Kind == operation.Request && n.actsForOthers(who) {
		who = operation.Actor(e)
	}
	known := n.known(rights, who)
	switch {
	case e.CreatedAt > time.Now().Add(operation.Window).Unix():
		return nostr.Rejection("invalid: this is dated over 10 minutes ahead; check the clock")
	case e.Kind == operation.Request && cmp.Or(e.Tag("p"), n.key.Public()) != n.key.Public():
		return nostr.Rejection("restricted: this is for another node; this one's key is " + nostr.Npub(n.key.Public()))
	case !known && len(e.JSON()) > maxFromStranger:
		return nostr.Rejection("restricted: an event from a key that has no grant is at most 8 KiB")
	case !known && (!n.stranger.Allow(who) || !n.strangers.Allow(fmt.Sprint(e.Kind == operation.Request))):
		return nostr.Rejection("rate-limited: too many events from keys that have no grant")
	}
	switch e.Kind {
	case operation.Request:
		return n.takeRequest(e, known)
	case operation.Approval, operation.Rejection:
		return n.takeAnswer(e)
	case operation.Grant, operation.Delegation, operation.Revocation:
		record, err := n.rights.take(e, rights)
		if err == nil {
			n.publish(record)
		}
		return err
	case nostr.KindSigner:
		n.publish(relay.Record{Event: e})
		return nil
	}
	return nostr.Rejection(fmt.Sprintf("blocked: this relay takes no events of kind %d", e.Kind))
}

func (n *Node) takeRequest(e *nostr.Event, known bool) error {
	if !e.Within(operation.Window, time.Now()) {
		return nostr.Rejection("invalid: the request is over 10 minutes old; check the clock")
	} else if !nostr.IsID(operation.Actor(e)) {
		return nostr.Rejection("invalid: the actor must be 64 lower-case hex digits")
	}
	j, err := n.newJob(e)
	if err != nil {
		return nostr.Rejection("invalid: " + err.Error())
	}
	keep := n.settings().Keep.D()
	if !known || j.call.Tool == operation.CatalogueTool {
		keep = time.Hour
	}
	j.expires = time.Now().Add(keep).Unix()
	record := n.record(j, e)
	err = n.events.Write(func(tx *store.Tx) error {
		if err := n.events.Add(tx, record); err != nil {
			return err
		}
		return tx.Exec(`INSERT INTO nostr_open (id, started) VALUES ($1, 0)`, e.ID)
	})
	if err != nil {
		return err
	}
	if n.relay != nil {
		n.relay.Broadcast(record)
	}
	n.launch(j)
	return nil
}
