package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"sluice/internal/rawjson"
)

func init() { register("gateway", gatewaySuite) }

// trial is one kind of call, timed on every hop of a route.
type trial struct {
	name     string
	inFlight int
	call     func(h *hop, worker, n int) error
	// judge compares Sluice with the relay. It may be nil.
	judge func(sluice, relay load) string
}

// echoes calls a tool with 100 bytes that differ each time.
func echoes(tool string) func(*hop, int, int) error {
	padding := strings.Repeat("lorem ipsum ", 7)
	return func(h *hop, worker, n int) error {
		text := fmt.Sprintf("%s%04d-%011d", padding, worker, n)
		return h.expect(h.prefix+tool, `{"text":"`+text+`"}`, text)
	}
}

// fetches asks for a payload, which must arrive whole.
func fetches(kind string, size int) func(*hop, int, int) error {
	args := fmt.Sprintf(`{"text":%q,"bytes":%d}`, kind, size)
	return func(h *hop, _, _ int) error {
		result, err := h.call(h.prefix+"fetch", args)
		masked := kind == "secrets" && h.home != nil
		if err == nil && (len(result) < size && !masked || !bytes.Contains(result[max(0, len(result)-512):], []byte(payloadEnd)) || masked && bytes.Contains(result, []byte("gh"+"p_"))) {
			return fmt.Errorf("a wrong result of %d bytes: %.300s", len(result), result)
		}
		return err
	}
}

func lists(tools int) func(*hop, int, int) error {
	return func(h *hop, _, _ int) error {
		result, err := h.request("tools/list", nil)
		if got := bytes.Count(result, []byte(`"inputSchema"`)); err == nil && got < tools {
			return fmt.Errorf("a list of %d tools, not %d", got, tools)
		}
		return err
	}
}

func rateAtLeast(share float64) func(load, load) string {
	return func(sluice, relay load) string {
		return goal(sluice.rate >= share*relay.rate, "≥ %v × relay", share)
	}
}

func latencyAtMost(times time.Duration) func(load, load) string {
	return func(sluice, relay load) string {
		return goal(sluice.latency <= times*relay.latency, "≤ %d × relay", times)
	}
}

func gatewaySuite(e *env) error {
	sync, err := e.syncTime()
	if err != nil {
		return err
	}
	report("one sync", short(sync), "")
	oneSync := func(sluice, relay load) string {
		most := relay.latency + sync + 60*time.Microsecond
		return goal(sluice.latency <= most, "≤ relay + sync + 60µs = %s", short(most))
	}
	for _, t := range []struct {
		name  string
		http  bool
		share float64
		large time.Duration
	}{{"HTTP", true, 0.5, 14}, {"stdio", false, 0.3, 8}} {
		r := route{httpFront: t.http, httpServer: t.http}
		if err := e.race(t.name, r, true,
			trial{"16 writes", 16, echoes("write"), rateAtLeast(t.share)},
			trial{"16 reads", 16, echoes("echo"), rateAtLeast(t.share)},
			trial{"1 write", 1, echoes("write"), oneSync},
			trial{"1 read", 1, echoes("echo"), oneSync},
			trial{"1 MiB result", 1, fetches("prose", 1<<20), latencyAtMost(t.large)},
		); err != nil {
			return err
		}
	}
	many := route{httpFront: true, httpServer: true, serverFlags: []string{"-tools", "1000"}}
	if err := e.race("HTTP", many, true, trial{"list of 1,000 tools", 1, lists(1000), latencyAtMost(2)}); err != nil {
		return err
	}
	if !e.wants("start to first list, idle memory") {
		return nil
	}
	return e.scoped(e.startUp)
}

func (e *env) wants(label string) bool { return strings.Contains(label, e.only) }

// race times trials on a route. Hops take turns within each round, so that drift hits all alike.
func (e *env) race(name string, r route, others bool, trials ...trial) error {
	return e.scoped(func() error {
		var hops []*hop
		for _, t := range trials {
			label := name + ", " + t.name
			if !e.wants(label) {
				continue
			}
			var err error
			if hops == nil {
				if hops, err = e.hops(r, others); err != nil {
					return fmt.Errorf("%s: %w", label, err)
				}
			}
			if err := e.runTrial(label, t, hops); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *env) runTrial(label string, t trial, hops []*hop) error {
	rates, latencies := make([][]float64, len(hops)), make([][]time.Duration, len(hops))
	failures := make([]error, len(hops))
	for round := -1; round < e.rounds; round++ {
		for i, h := range hops {
			if failures[i] != nil {
				continue
			}
			d := e.duration
			if round < 0 { // to warm up
				d /= 4
			}
			l, err := drive(t.inFlight, d, func(worker, n int) error { return t.call(h, worker, n) })
			if failures[i] = err; err != nil && i < 2 {
				return fmt.Errorf("%s through %s: %w", label, h.name, err)
			} else if round >= 0 {
				rates[i], latencies[i] = append(rates[i], l.rate), append(latencies[i], l.latency)
			}
		}
	}
	relay := load{rate: median(rates[0]), latency: median(latencies[0])}
	for i, h := range hops {
		if failures[i] != nil {
			report(label+": "+h.name, "failed", fmt.Sprintf("%.100s", failures[i]))
			continue
		}
		l := load{rate: median(rates[i]), latency: median(latencies[i])}
		figure, note := short(l.latency), fmt.Sprintf("%5.2f × relay", float64(l.latency)/float64(relay.latency))
		if t.inFlight > 1 {
			figure, note = fmt.Sprintf("%.0f/s", l.rate), fmt.Sprintf("%5.2f × relay", l.rate/relay.rate)
		}
		if _, peak, err := memory(h.process); err == nil {
			note += fmt.Sprintf("  peak %3.0f MiB", peak)
		}
		if h.home != nil && t.judge != nil {
			note += "  " + t.judge(l, relay)
		}
		report(label+": "+h.name, figure, note)
	}
	return nil
}

// startUp times `sluice wrap` from its start to its first list, in a home that has been used before.
func (e *env) startUp() error {
	h, err := e.newHome("")
	if err != nil {
		return err
	}
	var times []time.Duration
	var idle float64
	for i := range 12 {
		if err := e.scoped(func() error {
			cmd, start := h.command("wrap", "--", e.self, "server"), time.Now()
			c, err := e.stdio(cmd, false)
			if err != nil {
				return err
			}
			list, err := c.request("tools/list", nil)
			if times = append(times, time.Since(start)); err != nil || rawjson.Get(list, "tools") == nil {
				return fmt.Errorf("the first list is %s: %w", list, err)
			}
			if i == 11 {
				time.Sleep(2 * time.Second)
				idle, _, err = memory(cmd)
			}
			return err
		}); err != nil {
			return err
		}
	}
	start := median(times[1:])
	report("start to first list", short(start), goal(start <= 25*time.Millisecond, "≤ 25ms"))
	report("idle memory", fmt.Sprintf("%.1f MiB", idle), goal(idle <= 25, "≤ 25 MiB"))
	return nil
}
