package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

// timeIn times the median of five runs of f, which a running process serves.
func (c *costs) timeIn(process *exec.Cmd, what string, f func() error) {
	c.do(func() error {
		took, err := medianTime(5, f)
		_, peak, peakErr := memory(process)
		c.steps = append(c.steps, cost{what, took, peak})
		return errors.Join(err, peakErr)
	})
}

// numbered repeats a line n times, with # as its number.
func numbered(n int, line string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.NewReplacer("#", fmt.Sprint(i), "RANDOM", rand.Text()).Replace(line))
	}
	return text.String()
}

func (c *costs) save(name, text string) {
	c.do(func() error { return os.WriteFile(filepath.Join(c.work, name), []byte(text), 0o600) })
}

func (e *env) serverOf(tools int) string {
	return "servers: {s: " + serverYAML([]string{e.self, "server", "-tools", fmt.Sprint(tools)}) + "}\n"
}
