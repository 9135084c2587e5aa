// Package service is a notebook's HTTP API and public page.
package service

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/notebook"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

const release = "0.2.0"

// NewLimiter returns the Limiter of a service that strangers can reach.
func NewLimiter() *web.Limiter { return web.NewLimiter(6000, time.Minute) }

// Service serves one notebook.
type Service struct {
	Notebook *notebook.Notebook
	// Bearer reports whether a token may write to the log and read its unpublished part.
	Bearer func(token string) (bool, error)
	// Limiter, if set, bounds the requests of each socket peer.
	Limiter *web.Limiter
}

// reply is a status and a JSON body.
type reply struct {
	status int
	body   rawjson.Value
}

func okf(format string, args ...any) reply {
	return reply{http.StatusOK, fmt.Appendf(nil, format, args...)}
}

// admitted is 201 for what is new, and 200 for a retry.
func admitted(fresh bool, r reply) reply {
	if fresh {
		r.status = http.StatusCreated
	}
	return r
}

type route func(*http.Request) (reply, error)

// Handler returns the API and the page. The caller adds the Host and Origin guard.
func (s *Service) Handler() http.Handler {
	fixed := func(r reply) route { return func(*http.Request) (reply, error) { return r, nil } }
	discovery := fixed(okf(`{"profile":%q,"release":%q,"namespace_id":%q,"server_key_id":%q,"enrollment":{"enabled":false}}`,
		haidaa.Profile, release, s.Notebook.Namespace, s.Notebook.ServerKey))
	routes := map[string]route{
		"GET /health":                  fixed(okf(`{"status":"ok","release":%q,"profile":%q}`, release, haidaa.Profile)),
		"GET /v0/capabilities":         discovery,
		"GET /v0/enrollment":           discovery,
		"GET /.well-known/haidaa.json": discovery,
		"GET /v0/schema":               func(*http.Request) (reply, error) { return okf("%s", haidaa.Schema()), nil },
		"GET /webmcp-contracts.json":   fixed(okf(`{"tools":%s}`, rawjson.From(reader.Contracts()))),

		"GET /public/network":     s.network,
		"GET /public/graph":       s.graph,
		"GET /public/events/{id}": s.event,

		"POST /v0/namespaces/{ns}/events":     s.private(s.admit),
		"GET /v0/namespaces/{ns}/events":      s.private(s.log),
		"GET /v0/namespaces/{ns}/graph":       s.private(s.log),
		"GET /v0/namespaces/{ns}/events/{id}": s.private(s.admittedEvent),

		"POST /v0/projects/commands":    s.command,
		"GET /v0/projects":              signed(s.directory),
		"GET /v0/projects/{id}/entry":   signed(s.entry),
		"GET /v0/projects/{id}/records": signed(s.audit),

		"/": func(*http.Request) (reply, error) { return reply{}, haidaa.ErrNotFound },
	}
	for _, c := range reader.Contracts() {
		routes["GET "+c.Route] = s.read(c)
	}
	mux := http.NewServeMux()
	for pattern, run := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			answer, err := run(r)
			respond(w, answer, err)
		})
	}
	addPage(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Minute)) // Local has no connection to bound
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		if s.Limiter != nil && !s.Limiter.Allow(hostOf(r.RemoteAddr)) {
			h.Set("Retry-After", "1")
			respond(w, reply{}, haidaa.Errorf(429, "rate_limited", "too many requests from this address"))
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func respond(w http.ResponseWriter, r reply, err error) {
	if err != nil {
		id := haidaa.NewUUID()
		refusal, ok := errors.AsType[*haidaa.Error](err)
		if !ok {
			slog.Error("an evidence request failed", "request_id", id, "error", err)
			refusal = &haidaa.Error{Status: 500, Code: "internal_error", Message: "the service failed; its log has the cause"}
		}
		r = reply{refusal.Status, rawjson.From(map[string]string{"error": refusal.Code, "message": refusal.Message, "request_id": id})}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // the client has gone
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

func (s *Service) authenticate(r *http.Request) error {
	if ok, err := s.Bearer(web.Bearer(r.Header.Get("Authorization"))); ok || err != nil {
		return err
	}
	return haidaa.Errorf(401, "unauthorized", "this needs a bearer token; the notebook's keeper makes one with `sluice token create NAME`")
}

func (s *Service) private(next route) route {
	return func(r *http.Request) (reply, error) {
		if err := s.authenticate(r); err != nil {
			return reply{}, err
		} else if r.PathValue("ns") != s.Notebook.Namespace {
			return reply{}, haidaa.Errorf(404, "not_found", "this service's only namespace is %s", s.Notebook.Namespace)
		}
		return next(r)
	}
}

// body reads one byte past the limit, which is enough for the parser to refuse it.
func body(r *http.Request) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r.Body, haidaa.MaxRequest+1))
	if err != nil {
		return nil, haidaa.Errorf(400, "invalid_request", "the body broke off")
	}
	return raw, nil
}

func paging(r *http.Request) (after int64, limit int, err error) {
	q := r.URL.Query()
	if limit = reader.DefaultLimit; q.Has("limit") {
		limit, _ = strconv.Atoi(q.Get("limit"))
	}
	if q.Has("after") {
		after, err = strconv.ParseInt(q.Get("after"), 10, 53)
	}
	if err != nil || after < 0 || limit < 1 || limit > reader.MaxLimit {
		return 0, 0, haidaa.Errorf(400, "invalid_paging", "after counts from 0, and limit is from 1 to %d", reader.MaxLimit)
	}
	return after, limit, nil
}

// bySequence is a page of a log that has no gaps.
func bySequence(items []rawjson.Value, after int64, limit int) reply {
	next := rawjson.Value("null")
	if len(items) == limit {
		next = rawjson.Number(after + int64(limit))
	}
	return okf(`{"items":%s,"next_after":%s}`, rawjson.Array(items), next)
}
