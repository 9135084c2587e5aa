package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"sluice/internal/config"
	sluicehome "sluice/internal/home"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/nostr/relay"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

func init() { register("nostr", nostrSuite) }

// nodePair is a node with a server that answers at once, and a host's connection to the ops source of another machine.
type nodePair struct {
	*client
	server, laptop *home
	node           *exec.Cmd
}

// newNodePair starts a node with this many tools and stored events.
func newNodePair(e *env, tools, events int) (p nodePair, err error) {
	yaml := "approvals: {per_caller: 10000}\nservers: {s: {command: %q, args: [server, -tools, '%d']}}"
	if p.server, err = e.newHome(fmt.Sprintf(yaml, e.self, tools)); err != nil {
		return p, err
	}
	key, err := p.server.run("", "node", "key")
	if err := cmp.Or(err, p.server.withState(func(state *sluicehome.State) error { return fillRelay(state, key, events) })); err != nil {
		return p, err
	}
	p.node = p.server.command("node", "--listen", "127.0.0.1:0")
	url, err := e.listening(p.node)
	if err != nil {
		return p, err
	}
	if p.laptop, err = e.newHome(fmt.Sprintf("ops: {relay: %q, server: %q}", url, key)); err != nil {
		return p, err
	}
	agent, err := p.laptop.run("", "node", "key", "--agent")
	if err == nil {
		_, err = p.server.run("", "node", "grant", agent, "--scopes", "s.read,s.write")
	}
	if err == nil {
		p.client, err = e.stdio(p.laptop.command("mcp", "ops"), false)
	}
	return p, err
}

// nostrSuite times host → ops source → relay → node → a server that answers at once, encrypted.
func nostrSuite(e *env) error {
	c, err := newNodePair(e, 3, 100_000)
	if err != nil {
		return err
	}
	first, err := c.call("s.echo", `{"text":"first"}`)
	if err != nil {
		return err
	}
	read := func(worker, n int) error {
		word := fmt.Sprintf("w%dn%d", worker, n)
		return c.expect("s.echo", `{"text":"`+word+`"}`, word)
	}
	var reply rawjson.Value
	for block := range rawjson.Elements(rawjson.Get(first, "content")) {
		reply = rawjson.Unquote(rawjson.Get(block, "text"))
	}
	status := func(int, int) error {
		return c.expect("op_status", `{"operation_id":`+string(rawjson.Get(reply, "operation_id"))+`}`, "SUCCEEDED")
	}

	var latencies, statuses []time.Duration
	var rates []float64
	for range e.rounds {
		one, oneErr := drive(1, e.duration, read)
		many, manyErr := drive(32, e.duration, read)
		asked, askedErr := drive(1, e.duration/2, status)
		if err := cmp.Or(oneErr, manyErr, askedErr); err != nil {
			return err
		}
		latencies, rates, statuses = append(latencies, one.latency), append(rates, many.rate), append(statuses, asked.latency)
	}
	sync, syncErr := e.syncTime()
	_, peak, err := memory(c.node)
	if err := cmp.Or(err, syncErr); err != nil {
		return err
	}
	report("reference: one append with fsync", short(sync), "")
	report("a read through adapter, relay and node", short(median(latencies)), goal(median(latencies) < 5*time.Millisecond, "under 5 ms"))
	report("operations a second, 32 in flight", fmt.Sprintf("%.0f", median(rates)), goal(median(rates) >= 500, "500 or more"))
	report("op_status with over 100,000 stored events", short(median(statuses)), goal(median(statuses) < 5*time.Millisecond, "under 5 ms"))
	report("the node's memory at its peak", fmt.Sprintf("%.1f MiB", peak), goal(peak < 60, "under 60 MiB"))
	return nil
}

// withState runs f on a home's store.
func (h *home) withState(f func(*sluicehome.State) error) error {
	at := sluicehome.At(h.dir)
	cfg, err := config.Load(at.Config())
	if err != nil {
		return err
	}
	state, err := at.Open(cfg)
	if err != nil {
		return err
	}
	return cmp.Or(f(state), state.Close())
}

// fillRelay stores events of the usual size, three to an operation. Nothing reads them, so they are not signed.
func fillRelay(state *sluicehome.State, author string, count int) error {
	events, id := relay.Open(state.Store, state.Keys), func(i int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i))) }
	return events.Write(func(tx *store.Tx) (err error) {
		for i := 0; i < count && err == nil; i++ {
			e := nostr.NewEvent(operation.Result, strings.Repeat("x", 200), nostr.Tag{"e", id(i - i%3)}, nostr.Tag{"actor", author})
			e.ID, e.PubKey, e.Sig = id(i), author, author+author
			err = events.Add(tx, relay.Record{Event: e, Readers: []string{author}, Expires: e.CreatedAt + 3600})
		}
		return err
	})
}
