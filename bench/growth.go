package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

// costs is what some commands took in one home. After an error, it runs no more.
type costs struct {
	*home
	steps []cost
	err   error
}

type cost struct {
	what string
	time time.Duration
	peak float64 // MiB
}

// growth runs the same steps at a usual size and at ten times that, and reports how each one's cost grows.
func (e *env) growth(usual int, steps func(c *costs, n int)) error {
	var runs [2]costs
	for i, n := range []int{usual, 10 * usual} {
		c := &runs[i]
		if err := e.scoped(func() error {
			if c.home, c.err = e.newHome(""); c.err == nil {
				steps(c, n)
			}
			return c.err
		}); err != nil {
			return err
		}
	}
	for i, small := range runs[0].steps {
		large := runs[1].steps[i]
		ratio := large.time.Seconds() / small.time.Seconds()
		report(small.what, fmt.Sprintf("%.1f ×", ratio), fmt.Sprintf("%s to %s, %.0f to %.0f MiB", short(small.time), short(large.time), small.peak, large.peak))
	}
	return nil
}

// do runs a step that is not timed.
func (c *costs) do(f func() error) {
	if c.err == nil {
		c.err = f()
	}
}

// time runs a sluice command line, which must print want, and returns its standard output.
func (c *costs) time(line, want string) string {
	var out, stderr bytes.Buffer
	c.do(func() error {
		cmd, step, start := c.command(strings.Fields(line)...), cost{what: line}, time.Now()
		cmd.Stdout, cmd.Stderr = &out, &stderr
		if err := cmd.Start(); err != nil {
			return err
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		for {
			select {
			case <-time.After(2 * time.Millisecond):
				_, peak, _ := memory(cmd) // it may just have ended
				step.peak = max(step.peak, peak)
			case err := <-ended:
				step.time = time.Since(start)
				if c.steps = append(c.steps, step); !strings.Contains(out.String()+stderr.String(), want) {
					return fmt.Errorf("sluice %s did not print %q (%w): %.300s%.300s", line, want, err, &stderr, &out)
				}
				return nil
			}
		}
	})
	return out.String()
}
