package relay

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"sluice/internal/rawjson"
	"sluice/internal/schema"
	"sluice/internal/source/code/host"
	"sluice/internal/web"
)

// route is one of the three that hosts post to.
type route struct {
	body   *jsonschema.Schema
	status int
	handle func(*Relay, context.Context, *message) (rawjson.Value, *host.Error)
}

var routes = sync.OnceValue(func() map[string]*route {
	body := func(f host.Fields) *jsonschema.Schema {
		f["protocol"] = host.Enum(Protocol)
		compiled, err := schema.Compile(rawjson.Value(f.Schema()))
		if err != nil {
			panic(err) // the schema is our own
		}
		return compiled
	}
	return map[string]*route{
		registerPath: {body(host.Fields{"descriptor": host.DescriptorSchema()}), http.StatusCreated, (*Relay).register},
		pollPath: {body(host.Fields{
			"hostId": host.IDSchema, "generation": host.GenerationSchema,
			"waitMs?": host.Integer(0, maxWaitMs), "acknowledgedCommandId?": host.IDSchema,
		}), http.StatusOK, (*Relay).poll},
		resultPath: {body(host.Fields{
			"hostId": host.IDSchema, "generation": host.GenerationSchema, "result": host.ResultSchema(),
		}), http.StatusOK, (*Relay).result},
	}
})

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	status, body, err := r.answer(w, req)
	if err != nil {
		status, body = httpStatus(err.Code), rawjson.From(map[string]any{"accepted": false, "error": err})
	}
	if body == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(rawjson.Set(body, rawjson.Quote(Protocol), "protocol")) // a host that has gone polls again, or is lost
}

// answer makes its checks in the order that the protocol gives.
func (r *Relay) answer(w http.ResponseWriter, req *http.Request) (int, rawjson.Value, *host.Error) {
	route, origin := routes()[req.URL.Path], req.Header.Get("Origin")
	switch {
	case r.isClosed():
		return 0, nil, errClosed
	case req.URL.Path == healthPath && req.Method == http.MethodGet:
		return http.StatusOK, r.health(), nil
	case route == nil:
		return 0, nil, host.Errorf(notFound, "there is no such route")
	case req.Method != http.MethodPost && req.Method != http.MethodOptions:
		w.Header().Set("Allow", "POST, OPTIONS")
		return 0, nil, host.Errorf(badMethod, "this route takes POST")
	}
	if err := (web.Guard{Origins: []string{r.options.Origin}}).Check(req.Host, origin); err != nil {
		return 0, nil, host.Errorf(badOrigin, "%v", err)
	}
	if origin != "" {
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Set("Vary", "Origin")
	}
	if req.Method == http.MethodOptions {
		w.Header().Set("Access-Control-Allow-Headers", "authorization, content-type")
		w.Header().Set("Access-Control-Allow-Methods", "POST, OPTIONS")
		return http.StatusNoContent, nil, nil
	}
	got, want := sha256.Sum256([]byte(req.Header.Get("Authorization"))), sha256.Sum256([]byte("Bearer "+r.options.Token))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		return 0, nil, host.Errorf(badToken, "the bearer token is missing or is not the relay's")
	}
	m, err := route.read(w, req)
	if err != nil {
		return 0, nil, err
	}
	body, err := route.handle(r, req.Context(), m)
	return route.status, body, err
}

func (r *route) read(w http.ResponseWriter, req *http.Request) (*message, *host.Error) {
	if !strings.HasPrefix(strings.ToLower(req.Header.Get("Content-Type")), "application/json") {
		return nil, host.Errorf(invalidRequest, "the content type must be application/json")
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(10 * time.Second)) // only a test's writer has none
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, host.Errorf(tooLarge, "a body may have at most %d bytes", maxBody)
	}
	if err == nil {
		err = rawjson.Check(body)
	}
	var doc any
	if err == nil {
		err = json.Unmarshal(body, &doc)
	}
	if err == nil {
		err = r.body.Validate(doc)
	}
	m := new(message)
	if err == nil {
		err = json.Unmarshal(body, m)
	}
	if err != nil {
		return nil, host.Errorf(invalidRequest, "%v", err)
	}
	return m, nil
}
