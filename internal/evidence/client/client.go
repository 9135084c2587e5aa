// Package client speaks to an evidence service. It asks only the origin that it
// was given and follows no redirect. Outside signed bytes it reads replies tolerantly.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

const (
	maxResponse = 8 << 20
	timeout     = 30 * time.Second
)

// Client is safe for concurrent use.
type Client struct {
	origin, token string
	http          *http.Client
	// pausedUntil honours Retry-After, in Unix milliseconds.
	pausedUntil atomic.Int64

	scanning sync.Mutex
	cache    *graph
}

// New returns a client. The token goes only to the routes that need one. transport may be nil.
func New(origin, token string, transport http.RoundTripper) *Client {
	c := &Client{origin: origin, token: token, http: web.Client(timeout)}
	c.http.Transport = transport
	return c
}

// Public returns the JSON object at an open route.
func (c *Client) Public(ctx context.Context, path string) (rawjson.Value, error) {
	return c.do(ctx, path, nil)
}

func (c *Client) bearer(r *http.Request) {
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
}

// do posts body, or gets if there is none. The service's own refusal is a *haidaa.Error.
func (c *Client) do(ctx context.Context, path string, body []byte, credentials ...func(*http.Request)) (rawjson.Value, error) {
	if wait := time.Until(time.UnixMilli(c.pausedUntil.Load())); wait > 0 {
		return nil, rateLimited(wait)
	}
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, c.origin+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Accept", "application/json"); body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	for _, add := range credentials {
		add(req)
	}
	resp, err := web.Fetch(c.http, req, maxResponse)
	if errors.Is(err, web.ErrTooLarge) {
		return nil, haidaa.Errorf(502, "response_too_large", "%v", err)
	} else if err != nil {
		return nil, fmt.Errorf("the evidence service did not answer: %w", err)
	}
	reply := bytes.TrimSpace(resp.Body)
	if rawjson.Check(reply) != nil || reply[0] != '{' {
		reply = nil // a proxy's page, perhaps
	}
	if resp.Status/100 != 2 || reply == nil {
		return nil, c.refusal(resp, reply)
	}
	return reply, nil
}

var errorCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9_]{1,64}$`) })

func (c *Client) refusal(resp *web.Reply, reply rawjson.Value) error {
	status, code := resp.Status, text(reply, "error")
	switch {
	case status == http.StatusTooManyRequests:
		wait, header := time.Second, resp.Header.Get("Retry-After")
		if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
			wait = time.Duration(seconds) * time.Second
		} else if at, err := http.ParseTime(header); err == nil {
			wait = time.Until(at)
		}
		wait = min(wait, time.Hour)
		c.pausedUntil.Store(time.Now().Add(wait).UnixMilli())
		return rateLimited(wait)
	case status/100 == 3:
		return haidaa.Errorf(502, "redirect_refused", "the service answered with a redirect, which is never followed; check the origin")
	case status/100 == 2 || !errorCode().MatchString(code):
		return haidaa.Errorf(502, "invalid_response", "%s answered with status %d, and not as an evidence service would", c.origin, status)
	}
	for _, known := range []error{haidaa.ErrRestart, haidaa.ErrProjectRestart} {
		if code == haidaa.Code(known) {
			return known
		}
	}
	if message := text(reply, "message"); message != "" {
		return haidaa.Errorf(status, code, "the service says %.300q", message)
	}
	return haidaa.Errorf(status, code, "the service answered with status %d", status)
}

func rateLimited(wait time.Duration) error {
	return haidaa.Errorf(429, "rate_limited", "the service asks for a pause; try again in %s", max(wait, time.Second).Round(time.Second))
}

func invalid(format string, args ...any) error {
	return haidaa.Errorf(502, "invalid_response", format, args...)
}

func text(v rawjson.Value, path ...string) string { return rawjson.Text(rawjson.Get(v, path...)) }

// Seek returns the first member, at any depth, that has one of these names and a value that fits.
// It is for replies whose layout the protocol leaves open.
func Seek(v rawjson.Value, fits func(string) bool, names ...string) string {
	for _, name := range names {
		if found := text(v, name); fits(found) {
			return found
		}
	}
	for _, member := range rawjson.Members(v) {
		if found := Seek(member, fits, names...); found != "" {
			return found
		}
	}
	return ""
}
