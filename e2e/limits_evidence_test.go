package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
)

// postAnonymously returns the result, or an error with the status and the body.
func postAnonymously(c *host, body string) (rawjson.Value, error) {
	resp, err := c.do(c.t.Context(), http.MethodPost, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	result := rawjson.Get(reply, "result")
	if result == nil || rawjson.IsTrue(rawjson.Get(result, "isError")) {
		return nil, fmt.Errorf("%d %.300s", resp.StatusCode, reply)
	}
	return result, err
}

func TestLimitsOfAnonymousEvidence(t *testing.T) {
	t.Parallel()
	var waiting, size atomic.Int64
	release := make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		waiting.Add(1)
		<-release
		fmt.Fprintf(w, `{"data":{"text":%q}}`, strings.Repeat("x", int(size.Load())))
	}))
	defer service.Close()
	answer := sync.OnceFunc(func() { close(release) })
	defer answer()
	c, _ := anonymousEvidence(t, "HAIDAA_API_ORIGIN="+service.URL)
	ping, search := c.line("1", "ping", "{}"), c.line("1", "tools/call", callParams("haidaa_search_project_records", "{}"))
	post := func(body string) error { _, err := postAnonymously(c, body); return err }

	limit.Holds(t, "Anonymous evidence requests in flight", func() {
		var calls sync.WaitGroup
		failures := make([]error, 8)
		for i := range failures {
			calls.Go(func() { failures[i] = post(search) })
		}
		sluicetest.Eventually(t, "eight calls", func() bool { return waiting.Load() == 8 })
		contains(t, fmt.Sprint(post(ping)), "429")
		answer()
		calls.Wait()
		must(t, errors.Join(failures...))
	})
	limit.Refuses(t, "An anonymous evidence request", 128<<10, "413", func(n int) error { return post(ping + strings.Repeat(" ", n-len(ping))) })

	empty, err := postAnonymously(c, search)
	must(t, err)
	// A result holds its data twice, as text and as structure, so it grows in steps of two bytes.
	limit.Refuses(t, "An anonymous evidence result", (512<<10-len(empty))/2, "over 512 KiB", func(n int) error {
		size.Store(int64(n))
		return post(search)
	})
}

func TestLimitOfAnonymousEvidenceRate(t *testing.T) {
	t.Parallel()
	c, _ := anonymousEvidence(t)
	limit.Holds(t, "Anonymous evidence requests a minute from one address", func() {
		var err error
		served, start := -1, time.Now()
		for ; err == nil && served < 600; served++ {
			_, err = postAnonymously(c, c.line("1", "ping", "{}"))
		}
		contains(t, fmt.Sprint(err), "429")
		if refilled := int(time.Since(start).Seconds()); served < 60 || served > 60+refilled {
			t.Errorf("%d were served, in the time that earns %d more", served, refilled)
		}
	})
}

func TestLimitOfAConformanceReceipt(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock}}")
	h.run("attest", "m")
	receipt := h.run("receipts", "export", "m")
	limit.Refuses(t, "A conformance receipt", 16<<20, "over the limit of 16 MiB", func(n int) error {
		if o := h.try("", "receipts", "verify", h.write("receipt.json", receipt+strings.Repeat(" ", n-len(receipt)))); o.status != 0 {
			return errors.New(o.stderr)
		}
		return nil
	})
}
