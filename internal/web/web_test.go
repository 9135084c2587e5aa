package web

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestFetch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusFound)
		_, _ = w.Write(make([]byte, 1024))
	}))
	fetch := func(limit int64) (*Reply, error) {
		request, _ := http.NewRequest(http.MethodGet, server.URL+"/hook?key=hunter2", nil)
		return Fetch(Client(time.Minute), request, limit)
	}
	if reply, err := fetch(1024); err != nil || reply.Status != http.StatusFound || len(reply.Body) != 1024 {
		t.Errorf("at the limit: %v, %v", reply, err)
	}
	if _, err := fetch(1023); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
	server.Close()
	if _, err := fetch(1024); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("from a closed server: %v", err)
	}
}

func TestParseOrigin(t *testing.T) {
	for address, want := range map[string]string{
		"HTTPS://Gate.Example:443/": "https://gate.example",
		"https://gate.example:8443": "https://gate.example:8443",
		"http://[::1]:80":           "http://[::1]",
		"http://gate.example":       "",
		"https://gate.example/mcp":  "",
		"https://me@gate.example":   "",
		"https://gate.example?a":    "",
	} {
		if got, err := ParseOrigin(address); got != want || (err == nil) != (want != "") {
			t.Errorf("%s gave %q, %v", address, got, err)
		}
	}
}
