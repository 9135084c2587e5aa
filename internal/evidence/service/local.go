package service

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"sluice/internal/evidence/notebook"
)

// LocalOrigin is the origin of a notebook that is reached through Local. No name server resolves it.
const LocalOrigin = "http://notebook.invalid"

// Local returns a transport that answers from a notebook within this process,
// so that one client serves both it and other services. Whoever can open the store needs no token.
func Local(n *notebook.Notebook) http.RoundTripper {
	s := &Service{Notebook: n, Bearer: func(string) (bool, error) { return true, nil }}
	return local(sync.OnceValue(s.Handler))
}

type local func() http.Handler

func (handler local) RoundTrip(r *http.Request) (*http.Response, error) {
	w := &recorder{response: http.Response{StatusCode: http.StatusOK, Header: http.Header{}}}
	handler().ServeHTTP(w, r.Clone(r.Context()))
	w.response.Body = io.NopCloser(&w.Buffer)
	return &w.response, nil
}

type recorder struct {
	bytes.Buffer
	response http.Response
}

func (w *recorder) Header() http.Header { return w.response.Header }

func (w *recorder) WriteHeader(status int) { w.response.StatusCode = status }
