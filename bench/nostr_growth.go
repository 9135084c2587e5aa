package main

import (
	"cmp"
	"fmt"
	"strings"

	sluicehome "sluice/internal/home"
	"sluice/internal/node"
	"sluice/internal/nostr"
	"sluice/internal/rawjson"
)

func init() { register("nostr-growth", func(e *env) error { return e.growth(100, nodeCosts) }) }

// nodeCosts has n each of tools, grants and parked operations.
func nodeCosts(c *costs, n int) {
	var p nodePair
	if p, c.err = newNodePair(c.env, n, 20*n); c.err != nil {
		return
	}
	read := func() error { return p.expect("s.echo", `{"text":"here"}`, "here") }
	c.do(read)
	c.home = p.laptop
	c.time("tools ops", "s.tool_99")
	c.home = p.server
	c.time("node catalogue", "s.tool_99")
	c.timeIn(p.node, "a read among 100 tools", read)
	c.timeIn(p.node, "a read with 6 KB of arguments", func() error {
		return p.expect("s.echo", `{"text":"`+strings.Repeat("größe ", n*15/2)+`"}`, "größe")
	})
	c.timeIn(p.node, "a read of 60 KB", func() error {
		return p.expect("s.fetch", fmt.Sprintf(`{"text":"escapes","bytes":%d}`, 600*n), payloadEnd)
	})

	c.do(func() error {
		return c.withState(func(state *sluicehome.State) error {
			key, err := nostr.NewKey(state.Keys.Seed("nostr node"))
			for i := 0; i < n && err == nil; i++ {
				err = node.OpenRights(state, key.Public()).Grant(key, nostr.GenerateKey().Public(), "", []string{"s.read"}, "bench", nil)
			}
			return err
		})
	})
	c.time("node grants", "s.read")
	c.timeIn(p.node, "a grant among 100, and then a read", func() error {
		_, err := c.run("", "node", "grant", nostr.GenerateKey().Public(), "--scopes", "s.read")
		return cmp.Or(err, read())
	})

	var parked []string
	c.timeIn(p.node, "parking 20 writes", func() error {
		for range n / 5 {
			result, err := p.call("s.write", `{"text":"here"}`)
			id := rawjson.Text(rawjson.Get(result, "_meta", "sluice/decision", "operation_id"))
			if parked = append(parked, id); id == "" {
				return cmp.Or(err, fmt.Errorf("a write gave %.400s", result))
			}
		}
		return nil
	})
	c.timeIn(p.node, "a read beside 100 parked", read)
	c.timeIn(p.node, "approving one of 100 parked, until it has run", func() error {
		id := parked[len(parked)/2]
		parked = parked[:len(parked)/2]
		_, err := c.run("", "approvals", "approve", id)
		return cmp.Or(err, answersWith(p.client, "op_status", `{"operation_id":"`+id+`"}`, "SUCCEEDED"))
	})
}
