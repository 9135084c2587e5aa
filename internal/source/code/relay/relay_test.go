package relay

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/source/code/host"
)

const token = "0123456789abcdef"

// rig is a relay, and a host that a test plays by hand. It has no sockets, so time can be fake.
type rig struct {
	*testing.T
	*Relay
	hosts      *host.Coordinator
	descriptor host.Descriptor
}

func newRig(t *testing.T, hosts int) *rig {
	c := new(host.Coordinator)
	return &rig{t, New(c, Options{Token: token, Origin: "chrome-extension://ours", Hosts: hosts}), c, host.Descriptor{
		Protocol: host.Protocol, ID: "a", Generation: 1, Kind: "browser-wasm", State: host.Ready, Backend: "table", Build: host.Digest(nil), Version: "1",
		Profiles: []string{host.Profiles["hara"]}, Operations: []string{host.RuntimeGet, host.Eval, host.Call},
		Limits: host.Maxima{Source: host.MaxSource, Output: host.MaxOutput, WallMs: host.MaxWallMs}, ObservedAt: host.Time(time.Now()),
	}}
}

// enrolled runs a test in fake time, with the host enrolled.
func enrolled(t *testing.T, name string, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 2)
			r.register("")
			test(r)
		})
	})
}

func (r *rig) request(ctx context.Context, method, path string, body []byte, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequestWithContext(ctx, method, "http://127.0.0.1"+path, bytes.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return w
}

func errorCode(w *httptest.ResponseRecorder) string {
	return rawjson.Text(rawjson.Get(w.Body.Bytes(), "error", "code"))
}

// post sends m, and expects this error code or none.
func (r *rig) post(path string, m message, code string) rawjson.Value {
	r.Helper()
	if m.Protocol = Protocol; m.Descriptor == nil {
		m.HostID, m.Generation = r.descriptor.ID, r.descriptor.Generation
	}
	w := r.request(r.Context(), http.MethodPost, path, rawjson.From(m))
	if errorCode(w) != code {
		r.Errorf("%s: got %s, want the code %q", path, w.Body, code)
	}
	return w.Body.Bytes()
}

func (r *rig) register(code string) {
	r.Helper()
	r.post(registerPath, message{Descriptor: &r.descriptor}, code)
}

func (r *rig) poll(acknowledge string, waitMs int, kind string) (c command) {
	r.Helper()
	if err := json.Unmarshal(r.post(pollPath, message{Acknowledged: acknowledge, WaitMs: waitMs}, ""), &c); err != nil || c.Kind != kind {
		r.Fatalf("polled %+v, %v; want %s", c, err, kind)
	}
	return c
}

func (r *rig) result(c command, status, code string, edits ...func(*host.Result)) {
	r.Helper()
	result := r.descriptor.Result(c.Request, time.Now(), status, host.Output{})
	for _, edit := range edits {
		edit(result)
	}
	r.post(resultPath, message{Result: result}, code)
}

// start begins a run. Its function waits for the run's status or error code, and checks it.
func (r *rig) start(ctx context.Context, req host.Request) (ends func(want string)) {
	req.Profile = host.Profiles["hara"]
	if req.Operation == "" {
		req.Operation, req.Source = host.Eval, "(+ 40 2)"
	}
	ended := make(chan string, 1)
	go func() {
		if result, err := r.hosts.Run(ctx, req); err != nil {
			ended <- err.Code
		} else {
			ended <- result.Status
		}
	}()
	synctest.Wait()
	return func(want string) {
		r.Helper()
		if got := <-ended; got != want {
			r.Errorf("the run ended as %s, want %s", got, want)
		}
	}
}

func (r *rig) eval() func(string) { return r.start(r.Context(), host.Request{}) }

func (r *rig) long() func(string) {
	return r.start(r.Context(), host.Request{Limits: host.Limits{WallMs: host.MaxWallMs}})
}

func TestVectors(t *testing.T) {
	file, err := os.ReadFile(sluicetest.Shared(t, "vectors/hara/relay-exchange.json"))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1) // the original takes one host, and the exchange ends by trying a second
		var ends func(string)
		var theirs, ours []byte
		for step := range rawjson.Elements(rawjson.Get(file, "steps")) {
			if rawjson.Get(step, "tool") != nil {
				ends = r.start(t.Context(), host.Request{Operation: host.Eval, Source: rawjson.Text(rawjson.Get(step, "arguments", "source"))})
				theirs, ours = rawjson.Unquote(rawjson.Get(step, "mintedRequestId")), []byte(r.links["hara-chrome.local"].active.request.ID)
				continue
			}
			step = bytes.ReplaceAll(step, theirs, ours)
			w := r.request(t.Context(), http.MethodPost, rawjson.Text(rawjson.Get(step, "post")), rawjson.Get(step, "body"))
			want := rawjson.Get(step, "response")
			if fmt.Sprint(w.Code) != string(rawjson.Get(step, "status")) || errorCode(w) != rawjson.Text(rawjson.Get(step, "errorCode")) ||
				want != nil && !bytes.Equal(rawjson.Canonical(w.Body.Bytes()), rawjson.Canonical(want)) {
				t.Errorf("%s: got %d %s", rawjson.Get(step, "name"), w.Code, w.Body)
			}
		}
		ends(host.Completed)
	})
	for c := range rawjson.Elements(rawjson.Get(file, "sourceDigests")) {
		if got := host.Digest(rawjson.Unquote(rawjson.Get(c, "source"))); got != rawjson.Text(rawjson.Get(c, "digest")) {
			t.Errorf("%s: got %s", c, got)
		}
	}
}

func TestHTTPRules(t *testing.T) {
	r := newRig(t, 1)
	body := string(rawjson.From(message{Protocol: Protocol, Descriptor: &r.descriptor}))
	with := func(v string, path ...string) string {
		return string(rawjson.Set([]byte(body), append([]byte(nil), v...), append([]string{"descriptor"}, path...)...))
	}
	for _, c := range []struct {
		method, path, body string
		headers            []string
		status             int
		code               string
	}{
		{"GET", healthPath, "", []string{"Authorization", "", "Origin", "https://any.example"}, 200, ""},
		{"POST", "/v0/other", body, nil, 404, notFound},
		{"GET", pollPath, "", []string{"Origin", "null"}, 405, badMethod},
		{"POST", registerPath, body, []string{"Origin", "chrome-extension://ours2", "Authorization", ""}, 403, badOrigin},
		{"OPTIONS", registerPath, "", []string{"Origin", "null"}, 403, badOrigin},
		{"OPTIONS", registerPath, "", []string{"Origin", "chrome-extension://ours", "Authorization", ""}, 204, ""},
		{"POST", registerPath, body, []string{"Authorization", "", "Content-Type", ""}, 401, badToken},
		{"POST", registerPath, body, []string{"Authorization", "bearer " + token}, 401, badToken},
		{"POST", registerPath, body, []string{"Content-Type", "text/plain"}, 400, invalidRequest},
		{"POST", registerPath, "{", nil, 400, invalidRequest},
		{"POST", registerPath, with("", "generation"), nil, 400, invalidRequest},
		{"POST", registerPath, with("null", "profiles"), nil, 400, invalidRequest},
		{"POST", registerPath, with(`"a b"`, "hostId"), nil, 400, invalidRequest},
		{"POST", registerPath, with("300001", "limits", "maxWallMs"), nil, 400, invalidRequest},
		{"POST", registerPath, with(`"2026-08-21"`, "observedAt"), nil, 400, invalidRequest},
		{"POST", registerPath, with(`"offline"`, "state"), nil, 400, host.Incompatible},
		{"POST", registerPath, with(`["other"]`, "profiles"), nil, 400, host.Incompatible},
		{"POST", registerPath, with(`["sandbox.eval"]`, "operations"), nil, 400, host.Incompatible},
		{"POST", registerPath + "?x", body, []string{"Origin", "chrome-extension://ours"}, 201, ""},
	} {
		w := r.request(t.Context(), c.method, c.path, []byte(c.body), c.headers...)
		if w.Code != c.status || errorCode(w) != c.code || w.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("%s %s %v %.300s: got %d %s", c.method, c.path, c.headers, c.body, w.Code, w.Body)
		}
		if echoed := w.Header().Get("Access-Control-Allow-Origin") != ""; echoed != (c.status == 201 || c.status == 204) {
			t.Errorf("%s %s %v: the origin is echoed: %v", c.method, c.path, c.headers, echoed)
		}
	}
	r.options.Origin = ""
	if w := r.request(t.Context(), http.MethodPost, registerPath, []byte(body), "Origin", "http://127.0.0.1"); w.Code != http.StatusForbidden {
		t.Errorf("with no origin configured, got %d", w.Code)
	}
}

func TestDelivery(t *testing.T) {
	enrolled(t, "a waiting poll gets the work", func(r *rig) {
		go func() { r.result(r.poll("", maxWaitMs, "execute"), host.Failed, "") }()
		synctest.Wait()
		r.eval()(host.Failed)
	})
	enrolled(t, "acknowledgements", func(r *rig) {
		r.post(pollPath, message{Acknowledged: "x"}, requestUnknown)
		ends := r.eval()
		r.post(pollPath, message{Acknowledged: r.links["a"].active.offer.ID}, invalidRequest)
		c := r.poll("", 0, "execute")
		r.poll(c.ID, 0, "idle")
		r.poll(c.ID, 0, "idle")
		r.eval()(host.Busy)
		r.result(c, host.Completed, "")
		ends(host.Completed)
		if _, err := r.links["a"].Run(r.Context(), c.Request); err == nil || !strings.HasPrefix(err.Error(), host.RequestInvalid) {
			r.Errorf("a request id was used twice: %v", err)
		}
	})
	enrolled(t, "a refused result leaves the run active", func(r *rig) {
		ends := r.eval()
		c := r.poll("", 0, "execute")
		r.result(c, host.Completed, requestUnknown, func(r *host.Result) { r.RequestID = "00000000-0000-4000-8000-000000000000" })
		r.result(c, host.Completed, staleGeneration, func(r *host.Result) { r.Runtime.Generation++ })
		r.result(c, host.Completed, invalidRequest, func(r *host.Result) { r.Runtime.Backend = "other" })
		r.result(c, host.Completed, invalidRequest, func(r *host.Result) { r.Evidence.SourceDigest = host.Digest(nil) })
		r.result(c, host.Completed, invalidRequest, func(r *host.Result) { r.Stdout = strings.Repeat("x", host.DefaultOutput-54) })
		r.result(c, host.Completed, "", func(r *host.Result) { r.Stdout = strings.Repeat("x", host.DefaultOutput-55) })
		ends(host.Completed)
	})
}

func TestCancel(t *testing.T) {
	enrolled(t, "before delivery", func(r *rig) {
		r.start(r.Context(), host.Request{Limits: host.Limits{WallMs: 10}})(host.Expired)
		r.poll("", 0, "idle")
	})
	enrolled(t, "by the caller", func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		ends := r.start(ctx, host.Request{})
		c := r.poll("", 0, "execute")
		cancel()
		ends(host.Aborted)
		stop := r.poll(c.ID, 0, "cancel")
		if again := r.poll("", 0, "cancel"); again != stop || stop.Reason != clientCancelled || stop.RequestID != c.Request.ID {
			r.Errorf("got %+v, and then %+v", stop, again)
		}
		r.poll(stop.ID, 0, "idle")
		r.eval()(host.Busy)
		r.result(c, host.Completed, invalidRequest)
		r.result(c, host.Cancelled, "")
		ends = r.eval()
		r.result(r.poll("", 0, "execute"), host.Completed, "")
		ends(host.Completed)
	})
	enrolled(t, "at the deadline, with a host that is too late", func(r *rig) {
		ends := r.start(r.Context(), host.Request{Limits: host.Limits{WallMs: 100}})
		c := r.poll("", 0, "execute")
		if stop := r.poll(c.ID, maxWaitMs, "cancel"); stop.Reason != deadlineExceeded {
			r.Errorf("got %+v", stop)
		}
		ends(host.Expired)
		r.result(c, host.Cancelled, invalidRequest)
		time.Sleep(grace + 1)
		r.result(c, host.TimedOut, terminalCollision)
		r.poll("", 0, "idle")
	})
}

func TestLiveness(t *testing.T) {
	enrolled(t, "silence, and one poll after it", func(r *rig) {
		r.long()(host.Unavailable)
		r.eval()(host.Unavailable)
		r.poll("", 0, "idle")
		ends := r.long()
		c := r.poll("", 0, "execute")
		for range 3 {
			r.poll(c.ID, maxWaitMs, "idle")
		}
		r.result(c, host.Completed, "")
		ends(host.Completed)
	})
	enrolled(t, "a host that hangs up", func(r *rig) {
		ends := r.eval()
		c := r.poll("", 0, "execute")
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		r.request(ctx, http.MethodPost, pollPath, rawjson.From(message{Protocol: Protocol, HostID: "a", Generation: 1, WaitMs: 1000, Acknowledged: c.ID}))
		r.eval()(host.Unavailable)
		ends(host.Unavailable)
	})
	enrolled(t, "degraded", func(r *rig) {
		r.descriptor.State = host.Degraded
		r.register("")
		r.eval()(host.Unavailable)
	})
	enrolled(t, "generations", func(r *rig) {
		ends := r.eval()
		r.descriptor.Generation, r.descriptor.Backend = 2, "new"
		r.post(pollPath, message{}, staleGeneration)
		r.register("")
		ends(host.Unavailable)
		r.poll("", 0, "idle")
		r.descriptor.Generation = 1
		r.register(staleGeneration)
	})
	enrolled(t, "several hosts", func(r *rig) {
		r.descriptor.ID = "b"
		r.register("")
		onA, onB := r.long(), r.eval()
		r.result(r.poll("", 0, "execute"), host.Completed, "")
		onB(host.Completed)
		r.descriptor.ID = "c"
		r.register(host.Collision)
		time.Sleep(heartbeatTTL)
		r.register("")
		onA(host.Unavailable)
	})
	enrolled(t, "closing", func(r *rig) {
		ends := r.eval()
		c := r.poll("", 0, "execute")
		time.AfterFunc(time.Millisecond, r.Close)
		r.post(pollPath, message{WaitMs: maxWaitMs, Acknowledged: c.ID}, closed)
		ends(host.Unavailable)
		r.register(closed)
	})
}
