package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/config"
	sluicehome "sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
)

var (
	ledgerEntries = flag.Int64("entries", 500_000, "for the ledger suite, how many entries to fill it with; each takes about 550 bytes of disk")
	ledgerHome    = flag.String("filled", "", "for the ledger suite, a folder to keep the filled home in, for the next run")
)

func init() {
	register("ledger", ledgerSuite)
	register("postgres", postgresSuite)
}

// fillLedger adds calls by 20 callers to 30 tools. Most end at once, some much later, and a few never.
func fillLedger(l *ledger.Ledger, entries int64) error {
	random := rand.New(rand.NewPCG(1, 1))
	digest, args := "sha256:"+strings.Repeat("5", 64), []byte(`{"text":"`+strings.Repeat("lorem ipsum ", 8)+`"}`)
	end := func(call int64, status string) {
		l.Later(&ledger.Record{Payload: args, Entry: ledger.Entry{Kind: ledger.KindOutcome, Status: status, Call: &call, Micros: 120}})
	}
	var slow []int64
	seq, err := l.Size()
	for calls := 1; seq < entries && err == nil; calls++ {
		e := ledger.Entry{
			Kind: ledger.KindCall, Caller: fmt.Sprint("caller", random.IntN(20)), Source: "s", Tool: fmt.Sprint("tool", random.IntN(30)),
			Status: ledger.Allowed, Rule: "reads", Definition: digest, Policy: digest,
		}
		luck := random.IntN(10_000)
		if luck < 100 && e.Caller != "caller0" {
			e.Status = ledger.Denied
		} else if luck == 100 {
			e.Caller = "rare"
		}
		l.Later(&ledger.Record{Entry: e, Payload: args, Keep: args})
		switch seq++; {
		case e.Status != ledger.Allowed || luck == 200:
		case luck >= 9900:
			slow = append(slow, seq-1)
		default:
			end(seq-1, map[bool]string{false: ledger.OK, true: ledger.Failed}[luck == 300])
			seq++
		}
		if len(slow) > 100 {
			end(slow[0], ledger.OK)
			seq, slow = seq+1, slow[1:]
		}
		if calls%2000 == 0 {
			err = l.Flush()
		}
	}
	return errors.Join(err, l.Flush())
}

// ledgerSuite times a long ledger, beside an empty one where that should make no difference.
func ledgerSuite(e *env) error {
	empty, emptyErr := e.newHome("")
	long, err := e.newHome("")
	if err := errors.Join(emptyErr, err); err != nil {
		return err
	}
	if *ledgerHome != "" {
		if long.dir, err = filepath.Abs(*ledgerHome); err != nil {
			return err
		}
	}
	state, err := sluicehome.At(long.dir).Open(&config.Config{})
	if err != nil {
		return err
	}
	if err = fillLedger(state.Ledger, *ledgerEntries); err == nil {
		err = timeLedgerReads(state.Ledger)
	}
	if err := errors.Join(err, state.Close()); err != nil {
		return err
	}
	return errors.Join(timeVerify(long), e.timeAppends(empty, long))
}

func timeLedgerReads(l *ledger.Ledger) error {
	size, err := l.Size()
	middle, middleErr := l.Get(size / 2)
	if err := errors.Join(err, middleErr); err != nil {
		return err
	}
	t, err := medianTime(200, func() error {
		_, err := l.Prove(rand.Int64N(size), ledger.ProofOptions{}) // which checks what it makes
		return err
	})
	if err != nil {
		return err
	}
	report(fmt.Sprintf("a proof, among %d entries", size), short(t), goal(t < 5*time.Millisecond, "< 5ms"))
	for _, page := range []struct {
		name  string
		query ledger.Query
		found bool
	}{
		{"the newest", ledger.Query{}, true},
		{"one caller and tool", ledger.Query{Caller: "caller7", Tool: "tool7"}, true},
		{"a rare caller", ledger.Query{Caller: "rare"}, true},
		{"denied calls, half-way back in time", ledger.Query{Status: ledger.Denied, Until: middle.At()}, true},
		{"a rare outcome", ledger.Query{Result: ledger.Failed}, true},
		{"two common values that never meet", ledger.Query{Caller: "caller0", Status: ledger.Denied}, false},
	} {
		page.query.Limit = 50
		t, err := medianTime(9, func() error {
			rows, err := l.List(page.query)
			if err == nil && len(rows) > 0 != page.found {
				return fmt.Errorf("%s: %d rows", page.name, len(rows))
			}
			return err
		})
		if err != nil {
			return err
		}
		report("a page of 50: "+page.name, short(t), goal(t < 50*time.Millisecond, "< 50ms"))
	}
	return nil
}

func timeVerify(h *home) error {
	var out strings.Builder
	cmd, start := h.command("ledger", "verify"), time.Now()
	cmd.Stdout, cmd.Stderr = &out, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	var peak float64
	for _, now, err := memory(cmd); err == nil; _, now, err = memory(cmd) {
		peak = now
		time.Sleep(10 * time.Millisecond)
	}
	if err := cmd.Wait(); err != nil {
		return err
	}
	var entries float64
	_, err := fmt.Sscanf(out.String(), "ok: %f", &entries)
	rate := entries / time.Since(start).Seconds()
	report("verify", fmt.Sprintf("%.0f/s", rate), goal(rate >= 500_000, "≥ 500,000/s"))
	report("verify's peak memory", fmt.Sprintf("%.0f MiB", peak), goal(peak < 100, "< 100 MiB"))
	return err
}

// timeAppends starts each home in turn, and makes calls through it.
func (e *env) timeAppends(empty, long *home) error {
	var starts [2][]time.Duration
	var rates [2][]float64
	for round := -1; round < e.rounds; round++ {
		for i, h := range []*home{empty, long} {
			err := e.scoped(func() error {
				start := time.Now()
				c, err := e.stdio(h.command("wrap", "--name", "s", "--", e.self, "server"), false)
				if err != nil {
					return err
				}
				call := func(worker, n int) error { return echoes("echo")(&hop{client: c}, worker, n) }
				if err := call(0, 0); err != nil || round < 0 {
					return err
				}
				starts[i] = append(starts[i], time.Since(start))
				l, err := drive(16, e.duration, call)
				rates[i] = append(rates[i], l.rate)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	report("start to first call", short(median(starts[1])), "when empty: "+short(median(starts[0])))
	report("16 calls in flight", fmt.Sprintf("%.0f/s", median(rates[1])), fmt.Sprintf("when empty: %.0f/s", median(rates[0])))
	return nil
}

// postgresSuite times one replica on a local PostgreSQL beside the same on SQLite.
func postgresSuite(e *env) error {
	db, err := sluicetest.StartPostgres()
	if err != nil {
		return err
	}
	e.onClose(func() { _ = db.Close() })
	url, urlErr := db.NewURL()
	server, err := e.server(route{}, true, "")
	if err := errors.Join(urlErr, err); err != nil {
		return err
	}
	var hops [2]*hop
	for i, store := range []string{"", "store: " + url} {
		h, err := e.newHome("servers: {s: " + serverYAML(server) + "}\n" + store)
		if err != nil {
			return err
		}
		create, serve := h.command("token", "create", "bench"), h.command("serve", "--listen", "127.0.0.1:0")
		create.Env = append(create.Env, "SLUICE_PASSPHRASE=for the benchmark")
		serve.Env = create.Env
		token, err := create.Output()
		if err == nil {
			hops[i], err = e.connect(&hop{process: serve}, route{httpFront: true}, "/s", strings.TrimSpace(string(token)))
		}
		if err != nil {
			return err
		}
	}
	for _, inFlight := range []int{1, 64} {
		var rates [2][]float64
		for range e.rounds {
			for i, h := range hops {
				l, err := drive(inFlight, e.duration, func(worker, n int) error { return echoes("echo")(h, worker, n) })
				if rates[i] = append(rates[i], l.rate); err != nil {
					return err
				}
			}
		}
		local, shared := median(rates[0]), median(rates[1])
		note := fmt.Sprintf("%.2f × SQLite's %.0f/s", shared/local, local)
		if inFlight > 1 {
			note += "  " + goal(shared >= local/2, "≥ 0.5")
		}
		report(fmt.Sprintf("HTTP on PostgreSQL, %d in flight", inFlight), fmt.Sprintf("%.0f/s", shared), note)
	}
	return nil
}
