// Bench times the built binary with every guard on, as ratios to references
// timed in the same run, and checks every reply.
//
//	go run ./bench                  the gateway suite
//	go run ./bench -run 'wide|code' other suites; -list names them
//	go run ./bench -peer 'name:http=COMMAND --port {port} --to {upstream}'
//
// A peer's command runs under sh. An http peer must listen on {port} (or
// {listen}), and serve at /mcp what is at the URL {upstream}. A stdio peer
// must run {server}. Write name:http/PATH for another path.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// suites are the parts of the benchmark. Each file registers its own.
var suites = map[string]func(*env) error{}

func register(name string, run func(*env) error) { suites[name] = run }

// roles are what this program runs itself as, by first argument.
var roles = map[string]func(args []string) error{}

func main() {
	var err error
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		err = roles[os.Args[1]](os.Args[2:])
	} else {
		err = runSuites()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites() error {
	e := &env{}
	pattern := flag.String("run", "^gateway$", "the suites to run, as a regular expression")
	list := flag.Bool("list", false, "name the suites")
	flag.StringVar(&e.sluice, "sluice", "", "the binary to time (default: build it)")
	flag.Func("also", "another build of Sluice to time beside it, in place of the other gateways", func(path string) error {
		path, err := filepath.Abs(path)
		e.builds = append(e.builds, path)
		return err
	})
	flag.StringVar(&e.only, "case", "", "within the gateway suites, only the cases that contain this text")
	flag.IntVar(&e.rounds, "rounds", 3, "how many rounds each figure is the median of")
	flag.DurationVar(&e.duration, "time", time.Second, "how long a round of calls lasts")
	flag.Func("peer", "another gateway to time, as NAME:http=COMMAND or NAME:stdio=COMMAND", e.addPeer)
	flag.Parse()
	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(suites))
	if *list {
		fmt.Println(names)
		return nil
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return !wanted.MatchString(name) }); len(names) == 0 {
		return errors.New("no suite matches -run; -list names them")
	}
	defer e.close()
	if err := e.prepare(); err != nil {
		return err
	}
	for _, name := range names {
		fmt.Printf("\n== %s\n", name)
		if err := e.scoped(func() error { return suites[name](e) }); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
