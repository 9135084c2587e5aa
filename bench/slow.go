package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"sluice/internal/gate"
)

func init() { register("slow", slowSuite) }

const slowSync = 5 * time.Millisecond

// slowSuite times a disk with slow syncs, which strace makes of this one, and counts them.
func slowSuite(e *env) error {
	strace, err := exec.LookPath("strace")
	if err != nil {
		return err
	}
	slowed, log := filepath.Join(e.dir, "slowed"), filepath.Join(e.dir, "syncs")
	line := gate.ShellLine([]string{strace, "-D", "-f", "--seccomp-bpf", "-qq", "-A", "-o", log, "-e", "trace=fsync,fdatasync",
		"-e", fmt.Sprint("inject=fsync,fdatasync:delay_exit=", slowSync.Microseconds()), e.sluice})
	if err := os.WriteFile(slowed, []byte("#!/bin/sh\nexec "+line+` "$@"`+"\n"), 0o700); err != nil {
		return err
	}
	syncs := func() int {
		text, _ := os.ReadFile(log) // with none, the figure shows it
		return bytes.Count(text, []byte("sync("))
	}
	for _, name := range []string{"stdio", "HTTP"} {
		r := route{httpFront: name == "HTTP", httpServer: name == "HTTP"}
		server, err := e.server(r, r.httpServer, "")
		if err != nil {
			return err
		}
		h, err := e.sluiceHop(slowed, r, server, "")
		if err != nil {
			return err
		}
		for _, inFlight := range []int{1, 16, 256} {
			before := syncs()
			l, err := drive(inFlight, 2*e.duration, func(worker, n int) error { return echoes("write")(h, worker, n) })
			if err != nil {
				return err
			}
			_, peak, _ := memory(h.process)
			report(fmt.Sprintf("%s, %d in flight, syncs of %s", name, inFlight, slowSync), fmt.Sprintf("%.0f/s", l.rate),
				fmt.Sprintf("%s a call; %.1f calls a sync; peak %.0f MiB", short(l.latency), float64(l.calls)/float64(syncs()-before), peak))
		}
	}
	return nil
}
