// Package node is the front that takes signed operations over Nostr. It checks
// who may ask for what, and the gate does the rest.
//
// An operation is open from the transaction that stores its request to the one
// that stores its ending. It is marked as started in the transaction that
// records its call, so after a crash it either has not run or is never run again.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/process"
	"sluice/internal/secret"
	"sluice/internal/store"
	"sluice/internal/web"
)

// Node executes operations.
type Node struct {
	gate    *gate.Gate
	desk    *approval.Desk
	state   *home.State
	key     *nostr.Key
	events  *relay.Store
	rights  *Rights
	menu    *Menu
	signers []*nostr.Bunker

	// One of these is set: the node's own relay, or the outside one that it uses.
	relay   *relay.Relay
	outside *outside
	// exposed says that the relay can be reached from other machines.
	exposed bool

	// A key with no rights is limited by itself, and together with all other such keys.
	stranger, strangers *web.Limiter

	// serving ends at shutdown, and running a little later. starting ends once the sources are up, or have had their time.
	serving, running, starting context.Context
	work                       sync.WaitGroup
	busy, parked               atomic.Int64

	mu    sync.Mutex
	open  map[string]*job
	peers map[string]chan struct{}
}

// New returns a node that signs with key, and asks signers to approve what it parks.
func New(g *gate.Gate, state *home.State, vault *secret.Vault, key *nostr.Key, signers []*nostr.Bunker) *Node {
	return &Node{
		gate: g, desk: approval.Open(state.Store, state.Ledger, state.Keys), state: state, key: key, signers: signers,
		events: relay.Open(state.Store, state.Keys), rights: OpenRights(state, key.Public()), menu: NewMenu(g, vault, key.Public()),
		stranger: web.NewLimiter(perStranger, time.Minute), strangers: web.NewLimiter(allStrangers, time.Minute),
		open: map[string]*job{}, peers: map[string]chan struct{}{},
	}
}

// settings are read anew each time, so that an admin who is removed is gone at once.
func (n *Node) settings() *config.Node { return &n.gate.Config().Node }

// Serve takes operations on the node's own relay until ctx ends.
func (n *Node) Serve(ctx context.Context, ln net.Listener) error {
	hosts := n.settings().Hosts
	address, _, _ := net.SplitHostPort(ln.Addr().String())
	n.exposed = len(hosts) > 0 || !web.OnLoopback(ln)
	if net.ParseIP(address).IsUnspecified() && len(hosts) == 0 {
		return errors.New("to listen on every address, list the names that clients use for this machine under node.hosts")
	}
	n.relay = relay.New(n.events, n, n.key.Public(), append([]string{address}, hosts...))
	return n.serve(ctx, func(ctx context.Context) error { return web.Serve(ctx, ln, n.relay) })
}

// Attach takes operations from an outside relay until ctx ends.
func (n *Node) Attach(ctx context.Context, url string) error {
	n.exposed, n.outside = !nostr.OnLoopback(url), newOutside(n, url)
	return n.serve(ctx, n.outside.serve)
}

// serve keeps the relay going until the last running operation has sent its result.
func (n *Node) serve(ctx context.Context, connect func(context.Context) error) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	running, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	starting, started := context.WithTimeout(serving, 10*time.Second)
	n.serving, n.running, n.starting = serving, running, starting
	n.work.Go(func() {
		defer started()
		_, _ = n.menu.Catalogue(serving) // a failure shows again in each operation
	})

	size, err := n.state.Ledger.Size()
	if err == nil {
		n.work.Go(func() { n.followAnswers(size) })
		err = n.recover()
	}
	failure := make(chan error, 1)
	go func() {
		defer stop()
		if err == nil {
			failure <- connect(connected)
		}
		close(failure)
	}()
	for ended := serving.Err(); ended == nil; ended = process.Sleep(serving, 10*time.Minute) {
		if err := n.events.Prune(time.Now()); err != nil {
			slog.Error("old events cannot be erased", "error", err)
		}
	}

	defer time.AfterFunc(n.gate.Config().HTTP.Drain.D(), func() { abort(errors.New("the node is shutting down")) }).Stop()
	n.mu.Lock() // launch has seen that serving is over, or has counted its work
	peers := n.peers
	n.mu.Unlock()
	wasBusy := n.busy.Load() > 0
	if n.work.Wait(); wasBusy {
		time.Sleep(100 * time.Millisecond) // for the last results to leave; they are stored either way
	}
	disconnect()
	for _, done := range peers {
		close(done)
	}
	return cmp.Or(err, <-failure)
}

// recover picks up the operations that were open when the node last stopped.
func (n *Node) recover() error {
	type row struct {
		id      string
		started bool
	}
	rows, err := store.All(n.state.Store, func(r store.Row) (o row, err error) {
		err = r.Scan(&o.id, &o.started)
		return o, err
	}, `SELECT id, started FROM nostr_open`)
	if err != nil {
		return err
	}
	for _, row := range rows {
		record, err := n.events.Get(row.id)
		if err != nil {
			return fmt.Errorf("read the open operation %s: %w", row.id, err)
		}
		j, _ := n.newJob(record.Event) // one that was encrypted for a key that the node no longer has names no tool
		j.expires, j.started, j.recovered = record.Expires, row.started, true
		n.launch(j)
	}
	return nil
}

// launch sees an operation to its end. During shutdown it is left for the next start.
func (n *Node) launch(j *job) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.serving.Err() != nil {
		return
	}
	n.open[j.request.ID] = j
	n.work.Go(func() {
		n.run(j)
		j.settle()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.open, j.request.ID)
	})
}

// add stores one of the node's own steps, for publish to send once it is on disk.
func (n *Node) add(tx *store.Tx, r relay.Record) error {
	if err := n.events.Add(tx, r); err != nil || n.outside == nil {
		return err
	}
	return tx.Exec(`INSERT INTO nostr_outbox (id) VALUES ($1) ON CONFLICT DO NOTHING`, r.ID)
}

func (n *Node) publish(r relay.Record) {
	if n.relay != nil {
		n.relay.Broadcast(r)
	} else {
		n.outside.nudge()
	}
}

// emit stores and publishes steps together.
func (n *Node) emit(records ...relay.Record) error {
	err := n.events.Write(func(tx *store.Tx) (err error) {
		for i := 0; i < len(records) && err == nil; i++ {
			err = n.add(tx, records[i])
		}
		return err
	})
	for i := 0; i < len(records) && err == nil; i++ {
		n.publish(records[i])
	}
	return err
}

// step signs a step of an operation, encrypted if its request was.
func (n *Node) step(j *job, kind int, content []byte) relay.Record {
	e := nostr.NewEvent(kind, string(content), j.tags()...)
	if len(content) > 0 && operation.Encrypted(j.request) {
		if err := operation.Encrypt(n.key, e); err != nil {
			panic(err) // the request's signature has shown that its author's key is valid
		}
	}
	return n.record(j, n.key.Sign(e))
}

func (n *Node) record(j *job, e *nostr.Event) relay.Record {
	expires := j.expires
	if j.parked { // what ends a long wait is kept as long as anything else
		expires = time.Now().Add(n.settings().Keep.D()).Unix()
	}
	return relay.Record{Event: e, Readers: j.readers, Expires: expires}
}
