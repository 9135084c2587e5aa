package main

import (
	"fmt"
	"strings"

	sluicehome "sluice/internal/home"
	"sluice/internal/node"
	"sluice/internal/nostr"
	"sluice/internal/rawjson"
)

func init() { register("nostr-sizes", func(e *env) error { return e.atBothSizes(nodeScene) }) }

func nodeScene(s *scene) {
	p, err := newNodePair(s.env, 100*s.scale, 2000*s.scale)
	if !s.ok(err) {
		return
	}
	command := func(name string, h *home, args ...string) {
		s.time(name, func() error { _, err := h.run("", args...); return err })
	}
	read := func() error { return p.expect("s.echo", `{"text":"here"}`, "here") }
	command("node catalogue of 1,000 tools", p.server, "node", "catalogue")
	command("tools ops of 1,000 tools", p.laptop, "tools", "ops")
	s.time("a read among 1,000 tools", read)
	s.time("a read with 60 KB of arguments", func() error {
		return p.expect("s.echo", `{"text":"`+strings.Repeat("größe ", 750*s.scale)+`"}`, "größe")
	})
	s.time("a read of 640 KiB", func() error {
		return p.expect("s.fetch", fmt.Sprintf(`{"text":"escapes","bytes":%d}`, s.scale<<16), payloadEnd)
	})

	s.ok(p.server.withState(func(state *sluicehome.State) error {
		key, err := nostr.NewKey(state.Keys.Seed("nostr node"))
		for i := 0; i < 100*s.scale && err == nil; i++ {
			err = node.OpenRights(state, key.Public()).Grant(key, nostr.GenerateKey().Public(), "", []string{"s.read"}, "bench", nil)
		}
		return err
	}))
	command("node grants of 1,000", p.server, "node", "grants")
	s.time("node grant among 1,000, and then a read", func() error {
		_, err := p.server.run("", "node", "grant", nostr.GenerateKey().Public(), "--scopes", "s.read")
		s.ok(err)
		return read()
	})

	var parked []string
	s.time("parking 200 writes", func() error {
		for range 20 * s.scale {
			result, err := p.call("s.write", `{"text":"here"}`)
			id := rawjson.Text(rawjson.Get(result, "_meta", "sluice/decision", "operation_id"))
			if parked = append(parked, id); id == "" {
				return fmt.Errorf("a write gave %.400s: %w", result, err)
			}
		}
		return nil
	})
	s.time("a read beside 1,000 parked", read)
	s.time("approving one of them, until it has run", func() error {
		id := parked[len(parked)/2]
		_, err := p.server.run("", "approvals", "approve", id)
		parked = parked[:len(parked)/2]
		s.ok(err)
		return answersWith(p.client, "op_status", `{"operation_id":"`+id+`"}`, "SUCCEEDED")
	})
	s.peak("the node's memory at its peak", p.node)
}
