package oidc

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	limit.Refuses(t, "A name from the identity provider", 255, "up to 255 printable bytes", func(n int) error {
		_, err := callerOf(rawjson.Set(nil, rawjson.Quote(strings.Repeat("a", n)), "sub"), config.Claims{Name: "sub"})
		return err
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.FormValue("size"))
		fmt.Fprint(w, "{}", strings.Repeat(" ", size-2))
	}))
	defer server.Close()
	limit.Refuses(t, "A reply from the identity provider", 1<<20, "over the limit of 1 MiB", func(n int) error {
		_, err := get(t.Context(), fmt.Sprint(server.URL, "/?size=", n), "")
		return err
	})
}
