package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/notebook"
	sluicehome "sluice/internal/home"
	"sluice/internal/rawjson"
	"sluice/internal/source/evidence"
	"sluice/internal/store"
)

func init() {
	register("evidence", evidenceSuite)
	register("notebook-growth", notebookSuite)
	roles["notebook"] = fillNotebook
}

const notebookRecords = 100_000

// notebookWord spells the word of a rank.
func notebookWord(rank uint64) string { return "w" + strconv.FormatUint(rank, 36) + "x" }

// fillNotebook admits and publishes signed observations of 60 words each, drawn
// from 20,000 by Zipf's law, in the home that its argument names. Given a number too,
// it makes that many, each citing the one before, and a project of a tenth as many.
func fillNotebook(args []string) error {
	h, records, chained := sluicehome.At(args[0]), notebookRecords, len(args) > 1
	if chained {
		records, _ = strconv.Atoi(args[1])
	}
	cfg, err := config.Load(h.Config())
	if err != nil {
		return err
	}
	state, err := h.Open(cfg)
	if err != nil {
		return err
	}
	n := notebook.Open(state.Store, state.Ledger, state.Keys)
	batches := make(chan []*haidaa.Record, 1)
	go func() {
		defer close(batches)
		author := haidaa.Author{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 20_000)
		prose := func(words int) string {
			var text strings.Builder
			for range words {
				text.WriteString(notebookWord(zipf.Uint64()) + " ")
			}
			return text.String()
		}
		var batch []*haidaa.Record
		var parents []string
		for i := 1; i <= records; i++ {
			payload := fmt.Appendf(nil, `{"node_type":%q,"attributes":{"title":"run%d %s","result":%q,"conditions":%q,"limitations":%q}}`,
				haidaa.Observation, i, prose(7), prose(30), prose(12), prose(10))
			body, err := author.NewBody(n.Namespace, parents, payload)
			if err != nil {
				panic(err) // the payload is ours
			}
			if chained {
				parents = []string{haidaa.EventID(body)}
			}
			if batch = append(batch, haidaa.NewRecord(author.Sign(body))); i%8192 == 8191 || i == records {
				batches <- batch
				batch = nil
			}
		}
	}()
	for batch := range batches {
		if err := admitAndPublish(state.Store, n, batch); err != nil {
			return err
		}
	}
	if chained {
		err = fillProject(evidence.Connect(config.Evidence{}, state), records/10)
	}
	return errors.Join(err, state.Close())
}

const benchProject = "00000000-0000-4000-8000-000000000000"

func fillProject(c *evidence.Connection, contributions int) error {
	ctx := context.Background()
	author, err := c.Author("local")
	err = cmp.Or(err, c.Start(ctx, author, benchProject, haidaa.Action{
		Operation: "start", Template: "research-v2", Title: "Bench", Objective: "Grow", Preset: "curated", Membership: haidaa.InviteOnly,
	}))
	for i := 0; i < contributions && err == nil; i++ {
		k := &haidaa.Contribution{ID: haidaa.NewUUID(), Type: "claim", Title: fmt.Sprint("midnight ", i), Summary: "s", Content: notebookWord(uint64(i))}
		err = c.Act(ctx, author, benchProject, func(rawjson.Value) haidaa.Action { return haidaa.Action{Operation: "contribute", Contribution: k} })
	}
	return err
}

// notebookSuite times the commands and tools whose work grows with the notebook.
func notebookSuite(e *env) error {
	return e.growth(1000, func(c *costs, n int) {
		c.do(func() error { return c.fillNotebook(strconv.Itoa(n)) })
		last := fmt.Sprintf("run%d ", n)
		id := `{"event_id":` + string(rawjson.Get([]byte(c.time("evidence show 500", "run500 ")), "event_id")) + `}`
		c.time("evidence list --limit 0", last)
		c.time("evidence receipts", fmt.Sprintf(`"sequence":"%d"`, n))
		c.time("evidence suppress 1 --yes", last)
		c.time(fmt.Sprintf("evidence publish %d --yes", n), "run1 ")
		c.time(`call evidence/haidaa_search_public_graph {"text":"w0x"}`, "words_matched")
		c.time("call evidence/haidaa_get_event "+id, "run500 ")
		c.time("call evidence/haidaa_get_context "+id, "run501 ")
		c.time("call evidence/haidaa_network_summary {}", last)
		c.time("evidence project log "+benchProject, "midnight 99")
		c.time("evidence project set "+benchProject+" --listed --public", "")
		c.time(`call evidence/haidaa_search_project_records {"query":"midnight"}`, "midnight 9")
	})
}

func (h *home) fillNotebook(args ...string) error {
	if out, err := h.program(append([]string{h.env.self, "notebook", h.dir}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("fill the notebook: %w: %s", err, out)
	}
	return nil
}

func admitAndPublish(s *store.Store, n *notebook.Notebook, batch []*haidaa.Record) error {
	var names []string
	err := s.Write(func(tx *store.Tx) error {
		for _, r := range batch {
			if _, err := n.AdmitIn(tx, r); err != nil {
				return err
			}
			names = append(names, r.ID)
		}
		return nil
	})
	release, planErr := n.Plan(names, false)
	if err = errors.Join(err, planErr); err == nil {
		_, err = n.Apply(release, "bench", func(*store.Tx) (rawjson.Value, error) { return nil, nil })
	}
	return err
}

func evidenceSuite(e *env) error {
	h, err := e.newHome("")
	if err == nil {
		err = h.fillNotebook()
	}
	if err != nil {
		return err
	}
	return errors.Join(searchNotebook(e, h), verifyReceipts(h))
}

// searchNotebook times whole tool calls over stdio, with the gate and its ledger.
func searchNotebook(e *env, h *home) error {
	cmd := h.command("mcp", "evidence")
	c, err := e.stdio(cmd, false)
	if err != nil {
		return err
	}
	for _, q := range []struct{ what, text, want string }{
		{"a word in one record", "run77777", `"title":"run77777 `},
		{"a middling word", notebookWord(500), `"words_matched":1`},
		{"a word in nearly all", notebookWord(0), `"words_matched":1`},
		{"the five commonest words", "w0x w1x w2x w3x w4x", `"words_matched":5`},
		{"no words", "", `"total":100000`},
	} {
		t, err := medianTime(100, func() error { return c.expect("haidaa_search_public_graph", `{"text":"`+q.text+`"}`, q.want) })
		if err != nil {
			return err
		}
		report("search of 100,000 records for "+q.what, short(t), goal(t < 10*time.Millisecond, "< 10ms"))
	}
	_, peak, err := memory(cmd)
	report("peak memory while searching", fmt.Sprintf("%.0f MiB", peak), goal(peak < 100, "< 100 MiB"))
	return err
}

// verifyReceipts times `sluice evidence verify`, from its start to its end.
func verifyReceipts(h *home) error {
	const receipts = 20_000
	trusted, keyErr := h.run("", "evidence", "key")
	chain, err := h.run("", "evidence", "receipts")
	path := filepath.Join(h.work, "context.json")
	if err := errors.Join(keyErr, err, os.WriteFile(path, []byte(trusted), 0o600)); err != nil {
		return err
	}
	cmd := h.command("evidence", "verify", "-", "--chain", "--context", path)
	cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
	cmd.Stdin = strings.NewReader(strings.Join(strings.SplitN(chain, "\n", receipts+1)[:receipts], "\n"))
	start := time.Now()
	out, err := cmd.CombinedOutput()
	rate := receipts / time.Since(start).Seconds()
	if err != nil || !strings.HasPrefix(string(out), fmt.Sprintf("pass: %d of", receipts)) {
		return errors.Join(err, fmt.Errorf("the chain did not verify: %.200s", out))
	}
	report("receipts verified on one core", fmt.Sprintf("%.0f/s", rate), goal(rate >= 5000, "≥ 5,000/s"))
	return nil
}
