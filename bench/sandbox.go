package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"sluice/internal/rawjson"
)

// timeSandbox times what the sandbox adds to a start. A declared command starts as a server does, and
// does so on every call. The figure is an upper bound, since it also holds the gate's part of that call.
func timeSandbox(e *env) error {
	for _, kind := range [][2]string{{"default", "{}"}, {"narrowed", "{read: [], network: none}"}} {
		h, err := e.newHome(`servers: {s: {sandbox: ` + kind[1] + `, operations: {clock: {description: Time., effect: read, argv: [date, "+%s%N"]}}}}`)
		if err != nil {
			return err
		}
		c, err := e.stdio(h.command("mcp", "s"), false)
		if err != nil {
			return err
		}
		direct, directErr := untilRunning(func() (string, error) {
			out, err := h.program("date", "+%s%N").Output()
			return string(out), err
		})
		confined, err := untilRunning(func() (string, error) {
			result, err := c.call("clock", "{}")
			return cmp.Or(rawjson.Text(rawjson.Get(result, "structuredContent", "stdout")), string(result)), err
		})
		if err := cmp.Or(directErr, err); err != nil {
			return err
		}
		added := confined - direct
		report(fmt.Sprintf("the %s sandbox adds to a start of %s", kind[0], short(direct)), short(added), goal(added < 10*time.Millisecond, "under 10ms"))
	}
	return nil
}

// untilRunning returns the median time from asking for a program to the clock reading that it prints.
func untilRunning(start func() (string, error)) (time.Duration, error) {
	times := make([]time.Duration, 101)
	for i := range times {
		asked := time.Now()
		printed, err := start()
		nanoseconds, parseErr := strconv.ParseInt(strings.TrimSpace(printed), 10, 64)
		if err := cmp.Or(err, parseErr); err != nil {
			return 0, err
		}
		times[i] = time.Unix(0, nanoseconds).Sub(asked)
	}
	return median(times), nil
}
