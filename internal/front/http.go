package front

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/web"
)

// HTTP is the front for hosts that connect by Streamable HTTP.
type HTTP struct {
	Gate *gate.Gate
	// Authenticators are asked in turn who is calling.
	Authenticators []Authenticator
	// Only, if set, is the one source on offer, at /mcp.
	Only string
	// Hosts are allowed beside those in the configuration.
	Hosts []string
	// Public serves strangers: it keeps no sessions, sends no streams and lets
	// no page in, and http.rate counts by the minute for each address.
	Public bool
	// Other serves the paths that are not MCP's. It may be nil.
	Other http.Handler
	// Strangers counts the requests that were refused for want of a good credential.
	Strangers atomic.Int64

	serving context.Context
	watcher *watcher
	limiter atomic.Pointer[limiter]
	ready   readiness
	bodies  bodies

	mu       sync.Mutex
	callers  map[string]*caller
	sessions map[string]*httpSession
}

const (
	readTimeout  = 2 * time.Minute
	writeTimeout = 2 * time.Minute
)

// Serve serves ln until ctx ends, and then lets calls in flight finish.
func (h *HTTP) Serve(ctx context.Context, ln net.Listener) error {
	if files := h.Gate.Config().HTTP.TLS; files != nil {
		var err error
		if ln, err = web.Secure(ln, string(files.Cert), string(files.Key)); err != nil {
			return err
		}
	}
	ctx = h.linger(ctx)
	serving, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	h.serving, h.watcher = serving, newWatcher(serving, h.Gate)
	h.callers, h.sessions = map[string]*caller{}, map[string]*httpSession{}
	h.bodies.held = map[string]int{}
	other := h.Other
	if other == nil {
		other = http.NotFoundHandler()
	}
	server := &fasthttp.Server{
		Handler:                      h.router(fasthttpadaptor.NewFastHTTPHandler(other)),
		StreamRequestBody:            true,
		MaxRequestBodySize:           bufferedBody,
		ReadBufferSize:               16 << 10,
		ReadTimeout:                  readTimeout,
		WriteTimeout:                 writeTimeout,
		IdleTimeout:                  10 * time.Minute,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		DisablePreParseMultipartForm: true,
		CloseOnShutdown:              true,
		SecureErrorLogMessage:        true,
		Logger:                       slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener{ln}) }()
	for sweep := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case err := <-failed:
			return err
		case <-sweep:
			h.sweep()
		case <-ctx.Done():
		}
	}

	h.eachSession((*session).hangUp) // which ends the streams that would never end
	drain := h.Gate.Config().HTTP.Drain.D()
	defer time.AfterFunc(drain, func() { abort(errors.New("the gateway is shutting down")) }).Stop()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain+time.Second)
	defer cancel()
	if err := server.ShutdownWithContext(grace); err != nil && grace.Err() == nil {
		return err
	}
	return nil
}

func (h *HTTP) router(other fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(c *fasthttp.RequestCtx) {
		x := &exchange{RequestCtx: c, settings: h.Gate.Config(), conn: c.Conn().(*conn), bodies: &h.bodies}
		defer x.hold(0)
		defer x.skipBody()
		if h.ready.leaving.Load() {
			c.SetConnectionClose() // so that the next request is balanced afresh
		}
		if h.Public {
			c.Request.Header.Del("Authorization")
			c.Request.Header.Del(mcp.HeaderSession)
			c.Request.Header.Set("Accept", "application/json")
		}
		path, origin := string(c.URI().PathOriginal()), x.header("Origin")
		name, isMCP := strings.CutPrefix(strings.TrimSuffix(path, "/")+"/", "/mcp/")
		guard := web.Guard{Hosts: slices.Concat(x.settings.HTTP.Hosts, h.Hosts), Origins: x.settings.HTTP.Origins, SameOrigin: !h.Public, Exact: h.Public}
		switch err := guard.Check(string(c.Request.Header.Host()), origin); {
		case path == "/healthz":
			c.SuccessString("text/plain", "ok\n")
		case path == "/readyz":
			h.serveReady(x)
		case err != nil:
			x.refuse(http.StatusForbidden, "%v; list it under http.hosts or http.origins in sluice.yaml", err)
		case !isMCP:
			if _, err := x.body("", 1<<20); err != nil {
				x.refuse(http.StatusRequestEntityTooLarge, "the body is too large, or broke off")
				return
			}
			other(c)
		case origin != "" && !h.Public && x.crossOrigin(origin):
		default:
			name, _ = url.PathUnescape(strings.TrimSuffix(name, "/"))
			h.serveMCP(x, name)
		}
	}
}

func (h *HTTP) serveMCP(x *exchange, endpoint string) {
	if h.Only != "" && endpoint == "" {
		endpoint = h.Only
	}
	id := h.identify(x, endpoint)
	switch {
	case id == nil:
		return
	case endpoint != "" && id.Sources != nil && !slices.Contains(id.Sources, endpoint):
		x.refuse(http.StatusForbidden, "this credential does not cover the source %q", endpoint)
		return
	case endpoint != "" && !h.Gate.Has(endpoint):
		x.refuse(http.StatusNotFound, "there is no source named %q", endpoint)
		return
	case !h.allow(id.Caller, x.settings.HTTP.Rate):
		x.tooMany("gone over its rate of %d requests (http.rate)", x.settings.HTTP.Rate)
		return
	}
	switch {
	case x.IsPost():
		h.post(x, id, endpoint)
	case x.header(mcp.HeaderSession) == "" || !x.IsGet() && !x.IsDelete():
		x.refuse(http.StatusMethodNotAllowed, "send MCP requests by POST")
		x.Response.Header.Set("Allow", http.MethodPost)
	default:
		s := h.session(x, id, endpoint, false)
		if s == nil {
			return
		}
		defer h.release(x, s)
		if x.IsDelete() {
			h.end(s)
			x.SetStatusCode(http.StatusNoContent)
		} else {
			h.listen(x, s, id)
		}
	}
}

// exchange is one HTTP request.
type exchange struct {
	*fasthttp.RequestCtx
	settings *config.Config
	conn     *conn

	read    []byte
	readErr error
	wasRead bool
	// holds is how many bytes of bodies the request has, in the name of holder.
	bodies *bodies
	holder string
	holds  int
	// modern and answers say what the body holds: a modern request, or no request at all.
	modern, answers bool
}

func (x *exchange) header(name string) string { return string(x.Request.Header.Peek(name)) }

// crossOrigin lets a listed origin's pages in, and reports whether the request was only a preflight.
func (x *exchange) crossOrigin(origin string) bool {
	header := &x.Response.Header
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", mcp.HeaderSession+", WWW-Authenticate")
	if x.IsOptions() {
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		header.Set("Access-Control-Allow-Headers", x.header("Access-Control-Request-Headers"))
		x.SetStatusCode(http.StatusNoContent)
	}
	return x.IsOptions()
}

func (x *exchange) reply(status int, m *mcp.Message) {
	x.SetStatusCode(status)
	x.SetContentType("application/json")
	// Not into fasthttp's own buffer, which an idle connection would keep at its largest.
	x.Response.SetBodyRaw(m.AppendTo(make([]byte, 0, m.Size())))
}

func (x *exchange) refuse(status int, format string, args ...any) {
	code := int64(mcp.Refused)
	if status == http.StatusTooManyRequests || status == http.StatusRequestEntityTooLarge {
		code = mcp.OverLimit
	}
	x.reply(status, mcp.Response(nil, nil, mcp.Errorf(code, format, args...)))
}

func (x *exchange) tooMany(format string, args ...any) {
	x.refuse(http.StatusTooManyRequests, "this caller has "+format+"; try again shortly", args...)
	x.Response.Header.Set("Retry-After", "1")
}

// limiter is the rate limit as configured at one time.
type limiter struct {
	*web.Limiter
	rate int
}

func (h *HTTP) allow(caller *policy.Caller, rate int) bool {
	key, period := caller.Name, time.Second
	if h.Public {
		key, period = caller.Address, time.Minute
	}
	l := h.limiter.Load()
	if l == nil || l.rate != rate {
		l = &limiter{web.NewLimiter(rate, period), rate}
		h.limiter.Store(l)
	}
	return l.Allow(key)
}
