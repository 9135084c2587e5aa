package console

import "net/http"

// Submitter returns who submitted a form, or ErrSignedOut. It is for pages beside
// the console, which copy the session's key from the browser's storage into the field "key".
func (s *Sessions) Submitter(r *http.Request) (*Person, error) {
	found, err := s.session(r)
	if err != nil {
		return nil, err
	} else if !found.keyed(&http.Request{Header: http.Header{keyHeader: {r.PostFormValue("key")}}}) {
		return nil, ErrSignedOut
	}
	return &found.Person, nil
}
