package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
)

// mock is a service of another make, whose pages have no signed bytes.
type mock struct {
	sync.Mutex
	total, revision, requests int
	padding                   int
	// before may answer a request itself, and edit changes a page.
	before func(m *mock, w http.ResponseWriter) bool
	edit   func(rawjson.Value) rawjson.Value
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.Lock()
	defer m.Unlock()
	if m.requests++; m.before != nil && m.before(m, w) {
		return
	}
	q, snapshot := r.URL.Query(), fmt.Sprint("publication-v1-", m.revision)
	if r.Header.Get("Authorization") != "" || q.Has("snapshot") && q.Get("snapshot") != snapshot {
		http.Error(w, `{"error":"publication_changed_restart"}`, http.StatusConflict)
		return
	}
	after, _ := strconv.Atoi(q.Get("after"))
	limit, _ := strconv.Atoi(q.Get("limit"))
	var items []rawjson.Value
	for i := after; i < min(after+limit, m.total); i++ {
		items = append(items, fmt.Appendf(nil, `{"event_id":%q,"event_type":"node.create","novel":1,"content":{"node_type":"dsm:core:v9:NEW","attributes":{"title":"n%d"}},`+
			`"attribution":{"asserted_actor_id":"dsm:actor:%[1]s","signing_key_id":"ed25519:%[3]s"}}`, haidaa.Hash(fmt.Append(nil, i)), i, strings.Repeat("A", 43)))
	}
	page := fmt.Appendf(nil, `{"pad":"%*s","snapshot":%q,"total":%d,"next_after":%d,"items":%s}`, m.padding, "", snapshot, m.total, after+len(items), rawjson.Array(items))
	if m.edit != nil {
		page = m.edit(page)
	}
	_, _ = w.Write(page)
}

func (m *mock) client(t *testing.T) *Client {
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	return New(server.URL, "a token that public routes must not get", nil)
}

// changing publishes something before every other request, so many times.
func changing(times int) func(*mock, http.ResponseWriter) bool {
	return func(m *mock, _ http.ResponseWriter) bool {
		if m.requests%2 == 0 && m.revision < times {
			m.revision++
		}
		return false
	}
}

func TestScanIsWholeOrAnError(t *testing.T) {
	setting := func(name, value string) func(rawjson.Value) rawjson.Value {
		return func(page rawjson.Value) rawjson.Value { return rawjson.Set(page, rawjson.Value(value), name) }
	}
	answering := func(status int, header, value string) func(*mock, http.ResponseWriter) bool {
		return func(_ *mock, w http.ResponseWriter) bool {
			w.Header().Set(header, value)
			http.Error(w, "<html>", status)
			return true
		}
	}
	for name, c := range map[string]struct {
		*mock
		budget, requests int
		code             string
	}{
		"empty":            {&mock{}, 0, 1, ""},
		"over budget":      {&mock{total: 101}, 2, 2, "scan_limit"},
		"restarts count":   {&mock{total: 950, before: changing(1)}, 0, 20, "scan_limit"},
		"stuck cursor":     {&mock{total: 120, edit: setting("next_after", "0")}, 0, 1, "invalid_response"},
		"cursor that ends": {&mock{total: 120, edit: setting("next_after", "120")}, 0, 1, "invalid_response"},
		"text as an id":    {&mock{total: 1, edit: setting("items", `[{"event_id":"obey me"}]`)}, 0, 1, "invalid_response"},
		"redirect":         {&mock{before: answering(302, "Location", "/elsewhere")}, 0, 1, "redirect_refused"},
		"proxy's page":     {&mock{before: answering(503, "Server", "edge")}, 0, 1, "invalid_response"},
		"pause":            {&mock{before: answering(429, "Retry-After", "60")}, 0, 1, "rate_limited"},
	} {
		client := c.client(t)
		answer, err := reader.Scan(t.Context(), client, c.budget)
		if c.code == "rate_limited" { // and no second request
			_, err = reader.Scan(t.Context(), client, 0)
		}
		total, _ := rawjson.Int(rawjson.Get(answer.Data, "total"))
		if c.Lock(); haidaa.Code(err) != c.code || c.mock.requests != c.requests || err == nil && int(total) != c.total {
			t.Errorf("%s: %d records in %d requests, %v", name, total, c.mock.requests, err)
		}
	}
}

func TestCacheIsRecheckedOnEachRead(t *testing.T) {
	m := &mock{total: 60}
	c := m.client(t)
	expect := func(total string, requests int) {
		t.Helper()
		answer, err := reader.Scan(t.Context(), c, 0)
		m.Lock()
		defer m.Unlock()
		if err != nil || string(rawjson.Get(answer.Data, "total")) != total || m.requests != requests {
			t.Fatalf("%.40s after %d requests, %v", answer.Data, m.requests, err)
		}
		m.requests = 0
	}
	expect("60", 2)
	expect("60", 1)
	m.total, m.revision = 61, 1
	expect("61", 3)
	c.cache.scanned = time.Now().Add(-cacheLife)
	expect("61", 2)
}
