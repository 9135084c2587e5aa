package service

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"sluice/internal/evidence/client"
	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/notebook"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

// site is a real service on loopback, whose one token is "good".
type site struct {
	*testing.T
	*notebook.Notebook
	store   *store.Store
	client  *client.Client
	handler http.Handler
	url     string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	state := sluicetest.State(t)
	n := notebook.Open(state.Store, state.Ledger, state.Keys)
	handler := (&Service{Notebook: n, Bearer: func(token string) (bool, error) { return token == "good", nil }}).Handler()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &site{t, n, state.Store, client.New(server.URL, "good", nil), handler, server.URL}
}

func author(name string) haidaa.Author {
	seed := sha256.Sum256([]byte(name))
	return haidaa.Author{Key: ed25519.NewKeyFromSeed(seed[:])}
}

var ana, bob = author("ana"), author("bob")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func at(v rawjson.Value, path ...string) string { return rawjson.Text(rawjson.Get(v, path...)) }

func claim(text string) string {
	return fmt.Sprintf(`{"node_type":%q,"attributes":{"proposition":%s,"scope":"tests"}}`, haidaa.Claim, rawjson.Quote(text))
}

func edge(subject, relation, object string) string {
	return fmt.Sprintf(`{"relation_type":%q,"subject":%q,"object":%q,"evidence":[],"context":"a rerun"}`, relation, subject, object)
}

func retraction(id string) string { return `{"target":"` + id + `","reason":"mistaken"}` }

func (s *site) envelope(by haidaa.Author, payload string, parents ...string) rawjson.Value {
	return by.Sign(must(by.NewBody(s.Namespace, parents, rawjson.Value(payload))))
}

func (s *site) add(by haidaa.Author, payload string, parents ...string) string {
	return at(must(s.client.Submit(s.Context(), s.Namespace, s.envelope(by, payload, parents...))), "body", "event_id")
}

func (s *site) release(suppress bool, ids ...string) string {
	return must(s.Apply(must(s.Plan(ids, suppress)), "tester", func(*store.Tx) (rawjson.Value, error) { return nil, nil }))
}

// request returns the status and the body, without the id of an error.
func (s *site) request(method, path, token string, body []byte) (int, string) {
	req := must(http.NewRequest(method, s.url+path, strings.NewReader(string(body))))
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode, string(rawjson.Delete(must(io.ReadAll(resp.Body)), "request_id"))
}

// read runs a tool on the notebook and through the client, which must agree, and returns its data or the code of its error.
func (s *site) read(tool, args string) rawjson.Value {
	s.Helper()
	var a reader.Args
	if err := json.Unmarshal([]byte(args), &a); err != nil {
		s.Fatal(err)
	}
	contracts := reader.Contracts()
	run := contracts[slices.IndexFunc(contracts, func(c reader.Contract) bool { return c.Name == tool })].Run
	near, nearErr := run(s.Context(), s.Notebook, a)
	far, farErr := run(s.Context(), s.client, a)
	if haidaa.Code(nearErr) != haidaa.Code(farErr) || nearErr == nil && (string(near.Data) != string(far.Data) || near.Snapshot != far.Snapshot) {
		s.Fatalf("%s %s differs:\n%s %v\n%s %v", tool, args, near.Data, nearErr, far.Data, farErr)
	} else if nearErr != nil {
		return rawjson.Quote(haidaa.Code(nearErr))
	}
	return near.Data
}

func (s *site) want(got, want any) {
	s.Helper()
	if fmt.Sprintf("%s", got) != fmt.Sprintf("%s", want) {
		s.Errorf("got %.600s\nwant %.600s", got, want)
	}
}

func ids(list rawjson.Value) (all []string) {
	for item := range rawjson.Elements(list) {
		all = append(all, at(item, "event_id"))
	}
	return all
}

func byID(id, more string) string { return `{"event_id":"` + id + `"` + more + `}` }

func TestAdmission(t *testing.T) {
	s := newSite(t)
	route, first := "/v0/namespaces/"+s.Namespace+"/events", s.envelope(ana, claim("first"))
	statuses, bodies := make([]int, 6), make([]string, 6)
	var wg sync.WaitGroup
	for i := range statuses {
		wg.Go(func() { statuses[i], bodies[i] = s.request("POST", route, "good", first) })
	}
	wg.Wait()
	if slices.Sort(statuses); !slices.Equal(statuses, []int{200, 200, 200, 200, 200, 201}) || len(slices.Compact(bodies)) != 1 {
		t.Errorf("six identical posts gave %v", statuses)
	}
	id := at(first, "event_id")
	withdrawn := s.add(ana, retraction(id))
	for _, c := range []struct {
		want, token string
		body        []byte
	}{
		{"401 unauthorized", "bad", s.envelope(ana, claim("x"))},
		{"400 invalid_json", "good", append(first.Clone(), 'x')},
		{"400 bad_event_signature", "good", bob.Sign(rawjson.Get(first, "body"))},
		{"422 namespace_mismatch", "good", ana.Sign(must(ana.NewBody(haidaa.NewUUID(), nil, []byte(claim("x")))))},
		{"422 missing_dependency", "good", s.envelope(ana, claim("x"), haidaa.ZeroHash)},
		{"422 invalid_dependency", "good", s.envelope(ana, edge(id, "CITES", withdrawn))},
		{"422 invalid_dependency", "good", s.envelope(ana, retraction(withdrawn))},
		{"403 not_author", "good", s.envelope(haidaa.Author{Key: bob.Key, Actor: at(first, "body", "actor_id")}, retraction(id))},
		{"403 not_author", "good", s.envelope(haidaa.Author{Key: ana.Key, Actor: "dsm:actor:" + haidaa.ZeroHash}, retraction(id))},
	} {
		status, body := s.request("POST", route, c.token, c.body)
		s.want(fmt.Sprint(status, " ", at([]byte(body), "error")), c.want)
	}
	s.want(ids(rawjson.Get(must(s.client.Log(t.Context(), s.Namespace, 0, 0)), "items")), []string{id, withdrawn})
	for _, path := range []string{route, route + "/" + id, "/v0/namespaces/" + s.Namespace + "/graph"} {
		if status, _ := s.request("GET", path, "", nil); status != 401 {
			t.Errorf("%s gave %d with no token", path, status)
		}
	}
}

func TestPublication(t *testing.T) {
	s := newSite(t)
	fast, slow, hidden := s.add(ana, claim("the cache is fast")), s.add(bob, claim("the cache is slow")), s.add(bob, claim("a hidden cache"))
	challenge := s.add(bob, edge(slow, "CONTRADICTS", fast))
	_, unknown := s.request("GET", "/public/events/"+haidaa.ZeroHash, "", nil)
	_, unpublished := s.request("GET", "/public/events/"+fast, "", nil)
	s.want(unpublished, unknown)

	first := s.release(false, challenge)
	s.want(ids(rawjson.Get(s.read(reader.SearchGraph, `{"text":"fast cache"}`), "items")), []string{fast})
	s.want(ids(rawjson.Get(s.read(reader.SearchGraph, `{"node_type":"CLAIM","signing_key_id":"`+haidaa.KeyID(bob.Key)+`"}`), "items")), []string{slow})
	s.want(ids(rawjson.Get(s.read(reader.SearchGraph, `{"after":1,"limit":1,"snapshot":"`+first+`"}`), "items")), []string{slow})
	s.want(s.read(reader.GetContext, byID(hidden, "")), `"not_found"`)

	recanted := s.add(bob, retraction(challenge))
	s.release(false, recanted)
	context := s.read(reader.GetContext, byID(fast, ""))
	for list, want := range map[string]string{"relations": challenge, "neighbours": slow, "retractions": recanted} {
		s.want(ids(rawjson.Get(context, list)), []string{want})
	}
	s.want(rawjson.Get(s.read(reader.GetEvent, byID(challenge, "")), "trust", "retracted"), "true")
	for _, tool := range []string{reader.SearchGraph, reader.GetEvent, reader.GetContext} {
		s.want(s.read(tool, byID(fast, `,"snapshot":"`+first+`"`)), `"publication_changed_restart"`)
	}
	if status, _ := s.request("GET", "/public/graph?after=1&snapshot="+first, "", nil); status != 409 {
		t.Errorf("a stale page gave %d", status)
	}

	s.release(true, slow)
	s.want(ids(rawjson.Get(s.read(reader.SearchGraph, `{}`), "items")), []string{fast})
	s.want(s.read(reader.GetEvent, byID(recanted, "")), `"not_found"`)
}

func TestTextIsCutBetweenCharacters(t *testing.T) {
	s := newSite(t)
	long := "x" + strings.Repeat("😀", 2000)
	id := s.add(ana, fmt.Sprintf(`{"node_type":%q,"attributes":{"title":"t","description":%[2]q,"media_type":"text/plain","inline_text":%[2]q,"content_hash":%q,"byte_length":8001}}`,
		haidaa.Artifact, long, haidaa.Hash([]byte(long))))
	s.release(false, id)
	short := s.read(reader.GetEvent, byID(id, ""))
	if cut := at(short, "contributed", "attributes", "description"); len(cut) != 1021 || !utf8.ValidString(cut) {
		t.Errorf("cut to %d bytes", len(cut))
	}
	s.want(rawjson.Get(short, "truncated"), `["/attributes/description"]`)
	if full := s.read(reader.GetEvent, byID(id, `,"full_text":true`)); strings.Count(string(full), long) != 1 || rawjson.Get(full, "signed") != nil {
		t.Error("inline_text came without being asked for")
	}
	whole := s.read(reader.GetEvent, byID(id, `,"full_text":true,"include_inline_text":true`))
	s.want(must(haidaa.ParseEvent(rawjson.Get(whole, "signed", "contributed", "envelope"))).Text("attributes", "inline_text"), long)
}
