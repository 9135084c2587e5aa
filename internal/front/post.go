package front

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

func (h *HTTP) post(x *exchange, id *Identity, endpoint string) {
	if kind := x.Request.Header.ContentType(); !bytes.HasPrefix(bytes.ToLower(kind), []byte("application/json")) {
		x.refuse(http.StatusUnsupportedMediaType, "send Content-Type: application/json")
		return
	}
	body, err := x.body(id.Caller.Name, x.settings.Limits.Message)
	if _, large := errors.AsType[*mcp.TooLarge](err); large {
		x.refuse(http.StatusRequestEntityTooLarge, "%v", err)
		return
	} else if errors.Is(err, errCrowded) {
		x.tooMany("%v", err)
		return
	} else if err != nil {
		x.refuse(http.StatusBadRequest, "the body broke off")
		return
	}
	r := &request{identity: id, trace: x.header("Traceparent")}
	batch := rawjson.Value(body).Kind() == '['
	if !batch {
		if err = r.parse(body); err == nil {
			err = x.checkHeaders(r)
		}
		if x.answers = !r.IsRequest(); err != nil {
			x.reply(http.StatusBadRequest, mcp.Response(r.ID, nil, err))
			return
		}
	}
	opens := r.IsRequest() && r.Method == "initialize" && !x.modern && !h.Public
	s := h.session(x, id, endpoint, opens)
	if s == nil {
		return
	}
	defer h.release(x, s)
	if x.answers {
		if !s.shared {
			s.take(&r.Message)
		}
		x.SetStatusCode(http.StatusAccepted)
		return
	}
	if opens {
		x.Response.Header.Set(mcp.HeaderSession, s.key)
	}

	out := &responder{x: x}
	if batch {
		out.start(func() {})
		out.finishRaw(s.serveBatch(h.serving, body, id, out))
		return
	}
	r.out = out
	ctx := s.begin(h.serving, r)
	out.start(func() {
		if x.modern { // a legacy host may hang up and still want the call to run
			r.cancelled.Store(true)
			r.cancel(errCancelled)
		}
	})
	response := s.serve(ctx, r)
	if opens && (response == nil || response.Error != nil) {
		h.end(s)
	}
	out.finish(response)
}

// checkHeaders tells the era of a request, and holds a modern one's headers to its body.
func (x *exchange) checkHeaders(r *request) error {
	version := x.header(mcp.HeaderVersion)
	if !r.IsRequest() {
		return nil
	}
	if x.modern = r.isModern() || version == mcp.Modern && r.Method != "initialize"; !x.modern {
		if version != "" && r.Method != "initialize" && !slices.Contains(mcp.Revisions, version) {
			return unsupported(version)
		}
		return nil
	}
	mismatch := func(header string) error {
		return mcp.Errorf(mcp.HeaderMismatch, "the header %s is missing, or differs from the body", header)
	}
	if said := rawjson.Get(r.meta, mcp.MetaVersion); said != nil && rawjson.Text(said) != version {
		return mismatch(mcp.HeaderVersion)
	}
	if err := checkMeta(r.meta); err != nil {
		return err
	}
	if !mcp.HeaderEquals(x.header(mcp.HeaderMethod), r.Method) {
		return mismatch(mcp.HeaderMethod)
	}
	if member := mcp.NameMember(r.Method); member != "" && !mcp.HeaderEquals(x.header(mcp.HeaderName), rawjson.Text(rawjson.Get(r.Params, member))) {
		return mismatch(mcp.HeaderName)
	}
	r.headers = map[string]string{}
	for name, value := range x.Request.Header.All() {
		if param, ok := bytes.CutPrefix(name, []byte(mcp.HeaderParamPrefix)); ok {
			key := strings.ToLower(string(param))
			if _, repeated := r.headers[key]; repeated {
				return mismatch(string(name))
			}
			r.headers[key] = string(value)
		}
	}
	return nil
}

// listen serves a legacy session's GET stream, until a newer one replaces it.
func (h *HTTP) listen(x *exchange, s *httpSession, id *Identity) {
	ctx, gone := context.WithCancel(h.serving)
	defer gone()
	out := &responder{x: x}
	out.start(gone)
	defer out.finish(nil)
	if _, err := out.events(); err != nil {
		x.refuse(http.StatusNotAcceptable, "%v", err)
		return
	}
	if previous, ok := s.setOut(out).(*responder); ok {
		previous.gone()
	}
	select {
	case <-ctx.Done():
	case <-s.done:
	case <-id.expiry():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.out == stream(out) {
		s.out = nil
	}
}
