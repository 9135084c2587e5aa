package js

import (
	_ "embed"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"modernc.org/quickjs"
)

//go:embed prelude.js
var prelude string

// Worker is the main function of a worker process.
func Worker([]string) int {
	orders := make(chan order, MaxCalls+1) // room for every answer, so that the Engine never waits on a busy VM
	go func() {
		for in := lines(os.Stdin, math.MaxInt32); in.Scan(); {
			var o order
			if json.Unmarshal(in.Bytes(), &o) != nil {
				break
			}
			orders <- o
		}
		os.Exit(0) // even in the middle of a run: nobody is left to stop it
	}()
	err := serve(orders, os.Stdout)
	fmt.Fprintln(os.Stderr, "sluice:", err)
	return 1
}

func serve(orders <-chan order, events io.Writer) error {
	compiler, err := quickjs.NewVM()
	if err != nil {
		return err
	}
	// The library gives all code one file name. So the prelude starts on a line
	// that no source can reach, which tells its frames from the user's.
	bytecode, err := compiler.Compile(strings.Repeat("\n", preludeLine)+prelude, quickjs.EvalGlobal)
	if err != nil {
		return err
	}
	send := func(e event) { _, _ = events.Write(line(e)) } // if the Engine has gone, so has standard input
	for {
		// Made before it is needed, so that a run does not wait for it.
		m, err := newMachine(bytecode, send)
		if err != nil {
			return err
		}
		o := <-orders
		out := m.run(o.Run, o.Memory, orders)
		send(event{End: &out})
		if err := m.close(); err != nil {
			return err
		}
	}
}
