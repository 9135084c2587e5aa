package client

import (
	"net/http"
	"strings"
	"testing"

	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitsOfAScan(t *testing.T) {
	scan := func(m *mock) error {
		_, err := reader.Scan(t.Context(), m.client(t), 0)
		return err
	}
	// sized pads pages, in turn, to these sizes.
	sized := func(sizes ...int) func(rawjson.Value) rawjson.Value {
		return func(page rawjson.Value) rawjson.Value {
			page, sizes = rawjson.Set(page, rawjson.Quote(strings.Repeat("x", sizes[0]-len(page))), "pad"), sizes[1:]
			return page
		}
	}
	limit.Refuses(t, "Records in a scan of another evidence service", 1000, "at most 1000 are scanned", func(n int) error { return scan(&mock{total: n}) })
	limit.Refuses(t, "Restarts of an evidence scan", 2, "changed 3 times", func(n int) error { return scan(&mock{total: 120, before: changing(n)}) })
	limit.Refuses(t, "Page requests in an evidence scan", 20, "at most 20", func(n int) error {
		return scan(&mock{total: (n - 1) * reader.MaxLimit, before: func(m *mock, w http.ResponseWriter) bool {
			if m.requests == 1 { // one request is lost to a restart
				http.Error(w, `{"error":"publication_changed_restart"}`, http.StatusConflict)
			}
			return m.requests == 1
		}})
	})
	limit.Refuses(t, "A reply from an evidence service", 8<<20, "over the limit of 8 MiB", func(n int) error { return scan(&mock{total: 1, edit: sized(n)}) })
	limit.Refuses(t, "All pages of an evidence scan", 16<<20, "over 16 MiB", func(n int) error {
		return scan(&mock{total: 101, edit: sized(6<<20, 6<<20, n-12<<20)})
	})
}
