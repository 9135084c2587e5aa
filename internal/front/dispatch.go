package front

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

var (
	self = sync.OnceValue(mcp.Self)
	// bareClient stands for a legacy host that has not introduced itself.
	bareClient = sync.OnceValue(func() *mcp.Client { return mcp.NewClient(false, nil) })

	legacyOnly = []string{"initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe", "tasks/result", "tasks/list"}
)

// parse reads a message into r. It finds _meta once, since each search passes over the arguments.
func (r *request) parse(b []byte) (err error) {
	r.Message, err = mcp.Parse(b)
	r.meta = rawjson.Get(r.Params, "_meta")
	return err
}

func (r *request) isModern() bool {
	return r.Method == "server/discover" || rawjson.Get(r.meta, mcp.MetaVersion) != nil || rawjson.Get(r.meta, mcp.MetaCapabilities) != nil
}

func (r *request) dispatch(ctx context.Context) (rawjson.Value, error) {
	if err := mcp.CheckParams(r.Params); err != nil {
		return nil, err
	}
	if r.headers != nil || r.isModern() {
		return r.serveModern(ctx)
	}
	return r.serveLegacy(ctx)
}

func (r *request) serveLegacy(ctx context.Context) (rawjson.Value, error) {
	s := r.session
	var host gate.Listening = s
	if r.Method == "initialize" {
		return r.initialize(ctx)
	} else if r.client = s.legacy.Load(); r.client == nil {
		r.client, host = bareClient(), nil
	}
	peer := s.peerFor(r.identity, r.client, host)
	switch r.Method {
	case "ping":
		return mcp.Empty, nil
	case "logging/setLevel":
		level := rawjson.Text(rawjson.Get(r.Params, "level"))
		if mcp.Severity(level) < 0 {
			return nil, mcp.Errorf(mcp.InvalidParams, "unknown log level %q", level)
		}
		if host != nil {
			s.mu.Lock()
			s.logLevel = level
			s.mu.Unlock()
			s.gate.Tell(peer, r.Method, r.Params)
		}
		return mcp.Empty, nil
	}
	if gate.IsList(r.Method) {
		result, _, err := r.list(ctx, peer)
		return result, err
	}
	result, err := r.forward(ctx, peer, r.Params)
	if err != nil || rawjson.Get(result, "resultType") == nil {
		return result, err
	}
	return forLegacy(result), nil
}

// forLegacy takes from a modern result what a legacy host would not expect.
func forLegacy(result rawjson.Value) rawjson.Value {
	result = rawjson.Delete(result, "resultType", "ttlMs", "cacheScope")
	if meta := rawjson.Delete(rawjson.Get(result, "_meta"), mcp.MetaServerInfo); rawjson.IsEmpty(meta) {
		result = rawjson.Delete(result, "_meta")
	} else {
		result = rawjson.Set(result, meta, "_meta")
	}
	if structured := rawjson.Get(result, "structuredContent"); structured != nil && structured[0] != '{' {
		if result = rawjson.Delete(result, "structuredContent"); mcp.ResultText(result) == "" {
			blocks := slices.Collect(rawjson.Elements(rawjson.Get(result, "content")))
			blocks = slices.AppendSeq(blocks, rawjson.Elements(rawjson.Get(mcp.TextResult(string(structured)), "content")))
			result = rawjson.Set(result, rawjson.Array(blocks), "content")
		}
	}
	return result
}

func (r *request) initialize(ctx context.Context) (rawjson.Value, error) {
	s := r.session
	version := rawjson.Text(rawjson.Get(r.Params, "protocolVersion"))
	if !mcp.IsLegacy(version) {
		version = mcp.NewestLegacy
	}
	r.client = s.newClient(false, rawjson.Get(r.Params, "capabilities"))
	peer := s.peerFor(r.identity, r.client, nil)
	if !s.shared {
		peer.Host = s
		s.legacy.Store(r.client)
		s.mu.Lock()
		s.peer = peer
		s.mu.Unlock()
	}
	greeting, err := s.gate.Greet(ctx, peer)
	if err != nil {
		return nil, err
	}
	result := rawjson.Set(greeting, rawjson.Quote(version), "protocolVersion")
	return rawjson.Set(result, self(), "serverInfo"), nil
}

// checkMeta refuses a modern request that does not describe itself.
func checkMeta(meta rawjson.Value) error {
	version := rawjson.Get(meta, mcp.MetaVersion)
	if version.Kind() != '"' || rawjson.Get(meta, mcp.MetaCapabilities).Kind() != '{' {
		return mcp.Errorf(mcp.InvalidParams, "params._meta needs %s and %s", mcp.MetaVersion, mcp.MetaCapabilities)
	}
	if rawjson.Text(version) != mcp.Modern {
		return unsupported(rawjson.Text(version))
	}
	return nil
}

func unsupported(version string) error {
	return mcp.Errorf(mcp.UnsupportedVersion, "unsupported protocol version %q", version).
		With(rawjson.From(mcp.Revisions), "data", "supported").With(rawjson.Quote(version), "data", "requested")
}

func (r *request) serveModern(ctx context.Context) (result rawjson.Value, err error) {
	if err := checkMeta(r.meta); err != nil {
		return nil, err
	}
	s, meta := r.session, r.meta
	r.client, r.logLevel = s.newClient(true, rawjson.Get(meta, mcp.MetaCapabilities)), rawjson.Text(rawjson.Get(meta, mcp.MetaLogLevel))
	peer := s.peerFor(r.identity, r.client, nil)
	var ttl time.Duration
	cacheable := true
	switch {
	case r.logLevel != "" && mcp.Severity(r.logLevel) < 0:
		err = mcp.Errorf(mcp.InvalidParams, "unknown log level %q", r.logLevel)
	case slices.Contains(legacyOnly, r.Method):
		err = mcp.Errorf(mcp.MethodNotFound, "revision %s has no method %s", mcp.Modern, r.Method)
	case r.Method == "server/discover":
		result, err = s.gate.Greet(ctx, peer)
		result = rawjson.Set(result, rawjson.From(mcp.Revisions), "supportedVersions")
	case r.Method == "subscriptions/listen":
		result, err = r.listen(ctx)
		cacheable = false
	case gate.IsList(r.Method):
		result, ttl, err = r.list(ctx, peer)
	default:
		if meta = rawjson.Delete(meta, mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClientInfo, mcp.MetaLogLevel); rawjson.IsEmpty(meta) {
			meta = nil
		}
		result, err = r.forward(ctx, peer, rawjson.Set(r.Params, meta, "_meta"))
		if cacheable = r.Method == "resources/read" && mcp.ResultType(result) == "complete"; cacheable {
			ms, _ := rawjson.Int(rawjson.Get(result, "ttlMs"))
			ttl = time.Duration(min(max(ms, 0), 1<<40)) * time.Millisecond
		}
	}
	if e, ok := errors.AsType[*mcp.Error](err); ok && mcp.Code(err) == mcp.ResourceNotFound {
		return nil, e.With(rawjson.Number(mcp.InvalidParams), "code")
	} else if err != nil {
		return nil, err
	}
	own := rawjson.Pick(result, "resultType", "_meta")
	if own[0] == nil {
		own[0] = rawjson.Value(`"complete"`)
	}
	patch := fmt.Appendf(nil, `{"resultType":%s,"_meta":%s`, []byte(own[0]), []byte(rawjson.Set(own[1], self(), mcp.MetaServerInfo)))
	if cacheable { // all that has been through policy and redaction is one caller's
		patch = fmt.Appendf(patch, `,"ttlMs":%d,"cacheScope":"private"`, ttl.Milliseconds())
	}
	return rawjson.Merge(result, append(patch, '}')), nil
}

func (r *request) list(ctx context.Context, peer *gate.Peer) (rawjson.Value, time.Duration, error) {
	if rawjson.Text(rawjson.Get(r.Params, "cursor")) != "" {
		return nil, 0, mcp.Errorf(mcp.InvalidParams, "unknown cursor; Sluice gives each list whole")
	}
	list, err := r.session.gate.List(ctx, peer, r.Method)
	if err != nil {
		return nil, 0, err
	}
	if peer.Host != nil {
		r.session.watcher.served(peer, r.Method, list.Mark)
	}
	return list.Result(), list.TTL, nil
}

func (r *request) forward(ctx context.Context, peer *gate.Peer, params rawjson.Value) (rawjson.Value, error) {
	return r.session.gate.Serve(ctx, &gate.Call{Peer: peer, Method: r.Method, Params: params, Host: r, LogLevel: r.logLevel, Headers: r.headers, Trace: r.trace})
}
