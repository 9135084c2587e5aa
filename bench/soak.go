package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

func init() { register("soak", soakSuite) }

var soakLength = flag.Duration("soak", time.Minute, "how long the soak suite keeps up its load")

const (
	// soakPeriods is how many times the load stops for a reading. The first two warm up.
	soakPeriods = 10
	soakWorkers = 12
	// soakRest outlasts an abandoned session and its sweep.
	soakRest = 6 * time.Second
)

// soakSources are a process for each caller, one for all, one that every reload
// replaces, and an HTTP server. A reload would hide what the others leak.
var soakSources = []string{"own", "shared", "edited", "remote"}

// soak is one `sluice serve` under abuse.
type soak struct {
	home     *home
	endpoint *url.URL
	remote   *soakRemote
	tokens   map[string]string // by caller
	edits    int

	mu     sync.Mutex
	counts map[string]int
}

func (s *soak) count(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[event]++
}

// soakSuite fails if a reply reaches the wrong caller, or if anything that Sluice holds keeps growing.
func soakSuite(e *env) error {
	s := &soak{tokens: map[string]string{}, counts: map[string]int{}}
	gauge, err := s.start(e)
	if err != nil {
		return err
	}
	var readings []reading
	for period := range soakPeriods {
		if err := s.abuse(uint64(period), *soakLength/soakPeriods); err != nil {
			return err
		}
		time.Sleep(soakRest)
		r, err := gauge.read()
		if err != nil {
			return err
		}
		readings = append(readings, r)
		fmt.Printf("%8s  %7d answered  %s\n", *soakLength/soakPeriods*time.Duration(period+1), s.counts["calls answered"], r)
	}
	for _, event := range slices.Sorted(maps.Keys(s.counts)) {
		report(event, fmt.Sprint(s.counts[event]), "")
	}
	if s.counts["calls answered"] < 4*s.counts["calls failed"] {
		return errors.New("too few calls were answered for the soak to show anything")
	}
	verified, err := s.home.run("", "ledger", "verify")
	fmt.Println(verified)
	return errors.Join(err, flat(readings[2:]), gauge.stop())
}

func (s *soak) start(e *env) (_ *gauge, err error) {
	s.remote = &soakRemote{address: "127.0.0.1:0"}
	if err := s.remote.restart(); err != nil {
		return nil, err
	}
	e.onClose(s.remote.stop)
	if s.home, err = e.newHome(""); err != nil {
		return nil, err
	}
	if err := s.edit(); err != nil {
		return nil, err
	}
	for _, caller := range []string{"ann", "bob", "cy"} {
		if s.tokens[caller], err = s.home.run("", "token", "create", caller); err != nil {
			return nil, err
		}
	}
	g, address, err := startGauged(s.home)
	if err == nil {
		s.endpoint, err = url.Parse(address)
	}
	return g, err
}

// edit changes one server and the policy. Every fifth edit is a bad one.
func (s *soak) edit() error {
	s.edits++
	yaml := fmt.Sprintf(`servers:
  own: {command: %[1]q, args: [soak-server]}
  shared: {command: %[1]q, args: [soak-server, shared], shared: true}
  edited: {command: %[1]q, args: [soak-server], env: {EDIT: "%[2]d"}}
  remote: {url: "http://%[3]s/mcp"}
http: {session_idle: 2s}
policy:
  default: ask
  rules: [{name: edit-%[2]d, effect: allow, when: "tool.readOnly || %[2]d > 0"}]
`, s.home.env.self, s.edits, s.remote.address)
	if s.edits%5 == 0 {
		yaml += "no_such_key: 1\n"
	}
	draft := filepath.Join(s.home.dir, "draft")
	return errors.Join(os.WriteFile(draft, []byte(yaml), 0o600), os.Rename(draft, filepath.Join(s.home.dir, "sluice.yaml")))
}

// abuse runs the callers and the mishaps for a time, or until one of them finds a fault.
func (s *soak) abuse(seed uint64, d time.Duration) error {
	timed, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	var wg sync.WaitGroup
	var errs []error
	repeat := func(pause time.Duration, event string, f func() error) {
		wg.Go(func() {
			for {
				select {
				case <-timed.Done():
					return
				case <-time.After(pause):
				}
				if err := f(); err != nil {
					s.mu.Lock()
					errs = append(errs, err)
					s.mu.Unlock()
					cancel()
				}
				s.count(event)
			}
		})
	}
	callers := slices.Sorted(maps.Keys(s.tokens))
	visitor := func(worker int) *visitor {
		return &visitor{soak: s, caller: callers[worker%len(callers)], dice: rand.New(rand.NewPCG(seed, uint64(worker)))}
	}
	for worker := range soakWorkers {
		repeat(10*time.Millisecond, "visits", visitor(worker).visit)
	}
	// Crashes are spaced so that back-off does not keep the servers down.
	vandal := visitor(soakWorkers)
	repeat(1500*time.Millisecond, "crashes of a process", func() error {
		vandal.caller = callers[vandal.dice.IntN(len(callers))]
		return vandal.crash()
	})
	repeat(min(11*time.Second, d/2), "crashes of the HTTP server", s.remote.restart)
	repeat(3*time.Second, "edits of sluice.yaml", s.edit)
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return s.recovered(callers)
}

// recovered waits until every source answers every caller in both eras. That
// also leaves the same processes running at each reading.
func (s *soak) recovered(callers []string) error {
	time.Sleep(500 * time.Millisecond) // for the last edit to apply
	deadline := time.Now().Add(time.Minute)
	for _, caller := range callers {
		v := &visitor{soak: s, caller: caller, dice: rand.New(rand.NewPCG(0, 0))}
		for _, source := range soakSources {
			for _, style := range []style{sessionless, modern} {
				for {
					failure, err := v.once(style, source, "")
					if err != nil {
						return err
					} else if failure == "" {
						break
					} else if time.Now().After(deadline) {
						return fmt.Errorf("%s has not recovered for %s: %s", source, caller, strings.TrimSpace(failure))
					}
					time.Sleep(200 * time.Millisecond)
				}
			}
		}
	}
	return nil
}
