package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/rawjson"
)

func init() { register("approval", approvalSuite) }

func approvalSuite(e *env) error {
	server := "servers: {s: " + serverYAML([]string{e.self, "server"}) + "}\n"
	h, err := e.newHome(server)
	if err != nil {
		return err
	}
	c, err := e.stdio(h.command("mcp", "s"), false)
	if err != nil {
		return err
	}
	write := func(c *client) error { return c.expect("write", `{"text":"hello"}`, "hello") }
	times := make([]time.Duration, 30)
	for i := range times {
		if times[i], err = timeApproval(h, func() error { return write(c) }); err != nil {
			return err
		}
	}
	worst := slices.Max(times)
	report("from starting `approvals approve` to the held call's reply", short(median(times)), "")
	report("the worst of 30", short(worst), goal(worst < 250*time.Millisecond, "< 250ms"))

	if _, err := h.run("", "allow", "s/write"); err != nil {
		return err
	}
	ruled, err := e.newHome(server + "policy: {rules: [{name: writes, effect: allow, tools: [s/write]}]}")
	if err != nil {
		return err
	}
	reference, err := e.stdio(ruled.command("mcp", "s"), false)
	if err != nil {
		return err
	}
	var shares []float64
	for range e.rounds {
		standing, standingErr := drive(16, e.duration, func(int, int) error { return write(c) })
		rule, ruleErr := drive(16, e.duration, func(int, int) error { return write(reference) })
		if err := errors.Join(standingErr, ruleErr); err != nil {
			return err
		}
		shares = append(shares, standing.rate/rule.rate)
	}
	report("16 writes under a standing approval, against an allow rule", fmt.Sprintf("%.2f ×", median(shares)), "")
	return nil
}

// timeApproval starts a call that is held, and approves it from another process.
func timeApproval(h *home, call func() error) (time.Duration, error) {
	replied := make(chan error, 1)
	go func() { replied <- call() }()
	for {
		select {
		case err := <-replied:
			return 0, errors.Join(errors.New("the call was not held"), err)
		default:
		}
		waiting, err := h.run("", "approvals", "list", "--json")
		if err != nil {
			return 0, err
		}
		for request := range rawjson.Elements(rawjson.Value(waiting)) {
			start := time.Now()
			if _, err := h.run("", "approvals", "approve", rawjson.Text(rawjson.Get(request, "id"))); err != nil {
				return 0, err
			}
			err := <-replied
			return time.Since(start), err
		}
	}
}
