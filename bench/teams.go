package main

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"sluice/internal/jws"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func init() { register("teams", teamsSuite) }

const (
	teamSize   = 1000
	gatewayURL = "https://gate.example"
)

// team is PostgreSQL, a server, a collector that keeps nothing, and an issuer of tokens.
type team struct {
	*env
	db        *sluicetest.Postgres
	server    []string
	collector string
	issuer    string
	key       ed25519.PrivateKey
}

func (e *env) newTeam() (t *team, err error) {
	t = &team{env: e}
	if t.db, err = sluicetest.StartPostgres(); err != nil {
		return nil, err
	}
	e.onClose(func() { _ = t.db.Close() })
	public, private, keyErr := ed25519.GenerateKey(nil)
	key, jwkErr := jose.JSONWebKey{Key: public}.MarshalJSON()
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys","keys":[%s]}`, r.Host, key)
	}))
	e.onClose(peer.Close)
	t.issuer, t.collector, t.key = peer.URL, peer.URL, private
	t.server, err = e.server(route{}, true, "")
	return t, errors.Join(err, keyErr, jwkErr)
}

// replica starts one, on PostgreSQL or SQLite, and connects people to it, each with a token and a connection of their own.
func (t *team) replica(postgres bool, yaml string, people int, modern bool) (hops []*hop, _ *exec.Cmd, err error) {
	if postgres {
		url, err := t.db.NewURL()
		if yaml += "\nstore: " + url; err != nil {
			return nil, nil, err
		}
	}
	h, err := t.newHome(fmt.Sprintf("servers: {s: %s}\nhttp: {url: %q}\noidc: {issuer: %q}\n%s", serverYAML(t.server), gatewayURL, t.issuer, yaml))
	if err != nil {
		return nil, nil, err
	}
	serve := h.command("serve", "--listen", "127.0.0.1:0")
	serve.Env = append(serve.Env, "SLUICE_PASSPHRASE=for the benchmark")
	url, err := t.listening(serve)
	for n := 0; n < people && err == nil; n++ {
		var token string
		if token, err = t.token(n); err == nil {
			hops = append(hops, &hop{})
			hops[n].client, err = t.http(url+"/s", token, modern)
		}
		if err == nil && !modern && people == teamSize {
			err = t.holdStream(url+"/s", token)
		}
	}
	return hops, serve, err
}

// holdStream keeps a session's event stream open, as most legacy hosts do.
func (t *team) holdStream(url, token string) error {
	header := http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for _, method := range []string{http.MethodPost, http.MethodGet} {
		body := map[string]string{http.MethodPost: `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`}[method]
		req, err := http.NewRequest(method, url, strings.NewReader(body))
		if err != nil {
			return err
		}
		req.Header = header.Clone()
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		if t.onClose(func() { _ = resp.Body.Close() }); resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s for a stream: %s", method, resp.Status)
		} else if method == http.MethodPost {
			header.Set(mcp.HeaderSession, resp.Header.Get(mcp.HeaderSession))
			_, _ = io.Copy(io.Discard, resp.Body) // so that the stream takes over this connection
		}
	}
	return nil
}

func (t *team) token(person int) (string, error) {
	return jws.Sign(t.key, jws.Header{}, rawjson.Value(fmt.Appendf(nil, `{"iss":%q,"aud":"%s/mcp","sub":"person-%d@example.com","client_id":"editor","groups":%s,"exp":%d}`,
		t.issuer, gatewayURL, person, rawjson.From([]string{"staff", "engineering", "on-call"}), time.Now().Add(time.Hour).Unix())))
}

// calls keeps 64 calls in flight, which the people make in turn.
func (t *team) calls(people []*hop) (load, error) {
	const inFlight = 64
	echo := echoes("echo")
	return drive(inFlight, t.duration, func(worker, n int) error { return echo(people[(n*inFlight+worker)%len(people)], worker, n) })
}

func teamsSuite(e *env) error {
	t, err := e.newTeam()
	if err != nil {
		return err
	}
	return errors.Join(e.scoped(t.rates), e.scoped(func() error { return t.crowd(false) }), e.scoped(func() error { return t.crowd(true) }))
}

func (t *team) rates() (err error) {
	var people [3][]*hop
	var rates [3][]float64
	for i, yaml := range []string{"", "", fmt.Sprintf("telemetry: {metrics: '127.0.0.1:0', traces: {url: %q}}", t.collector)} {
		if people[i], _, err = t.replica(i > 0, yaml, 64, false); err != nil {
			return err
		}
	}
	for range t.rounds {
		for i := range people {
			l, err := t.calls(people[i])
			if rates[i] = append(rates[i], l.rate); err != nil {
				return err
			}
		}
	}
	local, shared, observed := median(rates[0]), median(rates[1]), median(rates[2])
	report("64 OIDC callers on SQLite", fmt.Sprintf("%.0f/s", local), "")
	report("64 OIDC callers on PostgreSQL", fmt.Sprintf("%.0f/s", shared), fmt.Sprintf("%.2f × SQLite  %s", shared/local, goal(shared >= local/2, "≥ 0.5")))
	report("the same with metrics, and every call traced", fmt.Sprintf("%.0f/s", observed), fmt.Sprintf("%.2f × without", observed/shared))
	return nil
}

func (t *team) crowd(modern bool) error {
	people, process, err := t.replica(true, "", teamSize, modern)
	if err != nil {
		return err
	}
	for n, person := range people { // so that each has called, however short the round
		if err := echoes("echo")(person, n, 0); err != nil {
			return err
		}
	}
	l, err := t.calls(people)
	_, peak, memoryErr := memory(process)
	era := map[bool]string{true: "modern", false: "streaming legacy"}[modern]
	report(fmt.Sprintf("%d %s callers on PostgreSQL, at peak", teamSize, era), fmt.Sprintf("%.0f MiB", peak), fmt.Sprintf("%.0f/s  %s", l.rate, goal(peak < 200, "< 200 MiB")))
	return errors.Join(err, memoryErr)
}
