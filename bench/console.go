package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/config"
	sluicehome "sluice/internal/home"
	"sluice/internal/web"
)

func init() { register("console", consoleSuite) }

// consoleSuite times the pages of `serve` over a long ledger, all of which falls within the chart.
func consoleSuite(e *env) error {
	h, err := e.newHome("")
	if err != nil {
		return err
	}
	if h.dir, err = filepath.Abs(cmp.Or(*ledgerHome, h.dir)); err != nil {
		return err
	}
	state, err := sluicehome.At(h.dir).Open(&config.Config{})
	if err != nil {
		return err
	}
	if err := errors.Join(fillLedger(state.Ledger, *ledgerEntries), state.Close()); err != nil {
		return err
	}
	if _, err := h.run("", "tools", "vault"); err != nil { // so that there is a source to show
		return err
	}
	endpoint, server, err := h.serve()
	if err != nil {
		return err
	}
	admin, adminErr := openConsole(h, endpoint)
	viewer, err := openConsole(h, endpoint, "--as", "rare", "--role", "viewer")
	if err := errors.Join(adminErr, err); err != nil {
		return err
	}

	start, slowest := time.Now(), time.Duration(0)
	for page := ""; !strings.Contains(page, "Median latency"); time.Sleep(200 * time.Millisecond) {
		asked := time.Now()
		if page, err = admin("/activity", "tool"); err != nil {
			return err
		}
		slowest = max(slowest, time.Since(asked))
	}
	fast := func(d time.Duration) string { return goal(d < 100*time.Millisecond, "< 100ms") }
	report(fmt.Sprintf("the chart's first reading of %d entries", *ledgerEntries), short(time.Since(start)), "")
	report("the slowest page meanwhile", short(slowest), fast(slowest))
	for _, c := range []struct {
		who        string
		get        consolePages
		path, want string
	}{
		{"admin", admin, "/", "Nothing is waiting"},
		{"admin", admin, "/activity", "Median latency"},
		{"admin", admin, "/activity?period=7d&before=5000", "Older"},
		{"admin", admin, "/activity?caller=rare", "s/tool"},
		{"admin", admin, "/activity?show=denied&tool=tool7", "s/tool7"},
		{"admin", admin, "/activity?show=failed", "s/tool"},
		{"admin", admin, "/activity?caller=nobody", "No entries"},
		{"admin", admin, "/activity/1000", "verified"},
		{"admin", admin, "/servers", "Health"},
		{"admin", admin, "/tools", "pinned"},
		{"viewer", viewer, "/activity", "s/tool"},
	} {
		took, err := medianTime(11, func() error { _, err := c.get(c.path, c.want); return err })
		if err != nil {
			return err
		}
		report(c.who+" "+c.path, short(took), fast(took))
	}
	now, _, err := memory(server)
	report("the memory of serve, with the chart", fmt.Sprintf("%.0f MiB", now), "")
	return err
}

// consolePages fetches a page, which must hold want.
type consolePages func(path, want string) (string, error)

// openConsole signs in as the console's script does.
func openConsole(h *home, endpoint string, flags ...string) (consolePages, error) {
	link, err := h.run("", append([]string{"console", "--url", endpoint}, flags...)...)
	if err != nil {
		return nil, err
	}
	base, _, _ := strings.Cut(link, "/enter")
	client := web.Client(time.Minute)
	client.Jar, _ = cookiejar.New(nil)
	entered, err := client.Get(strings.TrimSpace(link))
	if err != nil {
		return nil, err
	}
	given, err := url.ParseQuery(strings.TrimPrefix(entered.Header.Get("Location"), "/#"))
	return func(path, want string) (string, error) {
		request, err := http.NewRequest(http.MethodGet, base+path, nil)
		if err != nil {
			return "", err
		}
		request.Header.Set("Sluice-Key", given.Get("key"))
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(page), want)) {
			err = fmt.Errorf("%s answers %s, without %q", path, response.Status, want)
		}
		return string(page), err
	}, errors.Join(err, entered.Body.Close())
}
