package e2e

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

const (
	evidenceClaim = `{"kind":"claim","attributes":{"proposition":"A warm cache halves the build time","scope":"our CI"}}`
	// evidenceAllowed is a policy that would let everything run.
	evidenceAllowed = "policy: {default: allow, rules: [{name: mine, effect: allow, tools: [evidence/haidaa_submit_event]}]}\n"
)

// evidenceService starts `sluice evidence serve`, and returns its home, its origin and a token.
func evidenceService(t *testing.T) (keeper *home, origin, token string) {
	keeper = newHome(t, "")
	token = keeper.token("author")
	return keeper, start(t, keeper.command("evidence", "serve", "--listen", "127.0.0.1:0")).await(t, `serving evidence at (\S+)`), token
}

// evidenceAuthor makes a home that contributes by the HAIDAA_* variables.
func evidenceAuthor(t *testing.T, origin, token string) *home {
	h := newHome(t, evidenceAllowed+noWaiting)
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must(t, err)
	h.env = append(h.env, "HAIDAA_MODE=contribute", "HAIDAA_API_ORIGIN="+origin, "HAIDAA_TOKEN="+token, "HAIDAA_ACTOR_ID=dsm:actor:"+haidaa.ZeroHash,
		"HAIDAA_SIGNING_KEY_FILE="+h.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))))
	return h
}

// evidence returns the data of a tool's result.
func (c *host) evidence(tool, args string) rawjson.Value {
	c.t.Helper()
	return rawjson.Get(rawjson.Value(c.ok("haidaa_"+tool, args)), "data")
}

func (c *host) evidenceDraft(args string) (submitArgs string) {
	c.t.Helper()
	return `{"draft_id":"` + text(c.evidence("draft_event", args), "draft_id") + `"}`
}

func evidenceID(id string) string { return `{"event_id":"` + id + `"}` }

func TestEvidenceFromDraftToRetraction(t *testing.T) {
	t.Parallel()
	keeper, origin, token := evidenceService(t)
	h := evidenceAuthor(t, origin, token)
	c := h.connect("mcp", "evidence")
	contains(t, c.tools()["haidaa_get_event"], `"untrustedContentHint":true`)
	contains(t, c.evidence("status", "{}"), `"enrollment_open":false`)

	submit := c.evidenceDraft(evidenceClaim)
	request := c.held("haidaa_submit_event", submit)
	contains(t, h.run("approvals", "show", request), origin, "A warm cache halves the build time", "our CI", "nonce", "namespace_id")
	lacks(t, h.run("approvals", "show", request), "built in")
	equal(t, "events before approval", len(keeper.rows("evidence", "list")), 0)
	h.run("approvals", "approve", request)
	submitted := c.evidence("submit_event", submit)
	id := text(submitted, "event_id")
	contains(t, c.evidence("list_namespace_events", "{}"), id, `"unpublished"`)
	contains(t, c.call("haidaa_get_event", evidenceID(id)), "not_found")

	contains(t, keeper.fail("evidence", "publish", id), "--yes")
	keeper.run("evidence", "publish", id, "--yes")
	contains(t, c.evidence("search_public_graph", `{"text":"caches"}`), id, `"retracted":false`)
	contains(t, c.evidence("get_context", evidenceID(id)), `"retractions":[]`, `"complete":true`)
	contains(t, c.evidence("network_summary", "{}"), `"total":1`)

	trusted, receipt := keeper.run("evidence", "key"), rawjson.Quote(string(rawjson.Get(c.evidence("get_event", evidenceID(id)), "provenance", "receipt")))
	verify := rawjson.Set(nil, receipt, "receipt_json")
	contains(t, c.evidence("verify_receipt", string(verify)), `"protocol_verification":"incomplete"`)
	contains(t, c.evidence("verify_receipt", string(rawjson.Set(verify, rawjson.Canonical([]byte(trusted)), "trusted_context"))), `"protocol_verification":"pass"`, "caller_supplied")

	retract := `{"event_id":"` + id + `","reason":"The runs were not alike"}`
	h.run("approvals", "approve", c.held("haidaa_retract_event", retract))
	retraction := text(c.evidence("retract_event", retract), "event_id")
	keeper.run("evidence", "publish", "2", "--yes")
	contains(t, c.evidence("get_context", evidenceID(id)), retraction, `"retracted":true`)

	chain, context := keeper.run("evidence", "receipts"), h.write("context.json", trusted)
	first, second, _ := strings.Cut(chain, "\n")
	contains(t, h.run("evidence", "verify", h.write("chain", strings.ReplaceAll(chain, "\n", "\r\n")), "--chain", "--context", context), "pass: 2 of 2")
	contains(t, h.fail("evidence", "verify", h.write("one", first)), "incomplete")
	contains(t, h.fail("evidence", "verify", h.write("swapped", second+first), "--chain", "--context", context), "sequence_mismatch", "predecessor_invalid")
	contains(t, h.fail("evidence", "verify", h.write("empty", ""), "--chain", "--context", context), "empty")
	keeper.run("ledger", "verify")
	lacks(t, h.run("ledger", "list", "--json")+c.process.stderr.String(), token)
}

func TestEvidenceKillBeforeReplyYieldsOneEvent(t *testing.T) {
	t.Parallel()
	for _, delivered := range []bool{false, true} {
		t.Run(fmt.Sprint("delivered=", delivered), func(t *testing.T) {
			t.Parallel()
			keeper, origin, token := evidenceService(t)
			target, err := url.Parse(origin)
			must(t, err)
			forward, posts, stall := httputil.NewSingleHostReverseProxy(target), make(chan string, 2), make(chan bool, 1)
			stall <- true
			proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(body))
				if r.Method != http.MethodPost {
					forward.ServeHTTP(w, r)
					return
				}
				select {
				case <-stall:
					if delivered {
						forward.ServeHTTP(httptest.NewRecorder(), r)
					}
					posts <- string(body)
					<-r.Context().Done()
				default:
					posts <- string(body)
					forward.ServeHTTP(w, r)
				}
			}))
			t.Cleanup(proxy.Close)

			h := evidenceAuthor(t, proxy.URL, token)
			c := h.connect("mcp", "evidence")
			submit := c.evidenceDraft(evidenceClaim)
			h.run("approvals", "approve", c.held("haidaa_submit_event", submit))
			c.begin("tools/call", callParams("haidaa_submit_event", submit))
			sent := <-posts
			c.process.kill()
			contains(t, h.read(".haidaa-mcp/outbox/"+text([]byte(submit), "draft_id")+".json"), sent)

			c = h.connect("mcp", "evidence")
			h.run("approvals", "approve", c.held("haidaa_submit_event", submit))
			equal(t, "the receipt's sequence", text(c.evidence("submit_event", submit), "receipt", "body", "sequence"), "1")
			equal(t, "what was sent again", <-posts, sent)
			equal(t, "the number of events", len(keeper.rows("evidence", "list")), 1)
		})
	}
}

func TestEvidenceCitesTheLedger(t *testing.T) {
	t.Parallel()
	h := newHome(t, "servers: {m: {command: mock}}\nevidence: {contribute: true}\n"+evidenceAllowed)
	forms, answer := make(chan string, 8), make(chan string, 8)
	c := (&host{capabilities: `{"elicitation":{}}`, answer: func(_ string, params rawjson.Value) string {
		forms <- string(params)
		return <-answer
	}}).stdio(h, "mcp")
	submit := func(draft, form string) rawjson.Value {
		id := text([]byte(c.ok("evidence__haidaa_draft_event", draft)), "data", "draft_id")
		answer <- form
		return c.call("evidence__haidaa_submit_event", `{"draft_id":"`+id+`"}`)
	}
	equal(t, "an unticked form", decision(submit(evidenceClaim, `{"action":"accept","content":{"approve":false}}`), "status"), "denied")
	lacks(t, <-forms, "always")

	c.ok("m__write", `{"text":"an argument"}`)
	artifact := text(submit(`{"kind":"artifact","ledger_call":{"tool":"m/write"}}`, tickedForm), "structuredContent", "data", "event_id")
	contains(t, <-forms, "discloses_ledger_call", "m/write")
	observation := text(submit(`{"kind":"observation","parents":["`+artifact+`"],"attributes":{"title":"It wrote","result":"ok","conditions":"c","limitations":"l"}}`, tickedForm),
		"structuredContent", "data", "event_id")
	h.run("evidence", "publish", observation, "--yes")
	equal(t, "the number of events", len(h.rows("evidence", "list")), 2)

	call := slices.Collect(rawjson.Elements([]byte(h.run("evidence", "proof", observation, "--key", filepath.Join(h.dir, "ledger.pub")))))[0]
	lacks(t, text(call, "ledger_key"), "\n")
	equal(t, "the proven tool", text(call, "tool"), "m/write")
	contains(t, h.run("ledger", "show", string(rawjson.Get(call, "seq"))), "sha256:", text(call, "result_digest"))
	contains(t, c.ok("evidence__haidaa_get_context", evidenceID(observation)), "holds_for_embedded_key", text(call, "result_digest"))
	contains(t, h.fail("evidence", "proof", observation, "--key", strings.TrimSpace(newHome(t, "").run("ledger", "key"))), "fails under that ledger key")
	contains(t, h.fail("call", "--as", "other", "evidence/haidaa_draft_event", `{"kind":"artifact","ledger_call":{"tool":"m/write"}}`), "no such call by you")

	// A value that becomes a secret later is masked in the signed bytes, and that is said.
	submit(`{"kind":"claim","attributes":{"proposition":"the word is quokka-4417-zebra","scope":"s"}}`, tickedForm)
	h.run("evidence", "publish", "3", "--yes")
	equal(t, "secret set", h.try("quokka-4417-zebra", "secret", "set", "v/k").status, 0)
	masked := h.run("call", "evidence/haidaa_get_event", `{"full_text":true,"event_id":"`+text([]byte(h.run("evidence", "show", "3")), "event_id")+`"}`)
	contains(t, masked, "will not verify")
	lacks(t, masked, "quokka")

	address, _ := h.serve()
	remote := new(host).http(t, address+"/evidence", h.token("local"))
	equal(t, "the number of tools over HTTP", len(slices.DeleteFunc(slices.Collect(maps.Keys(remote.tools())), func(name string) bool { return !strings.HasPrefix(name, "haidaa_") })), 8)
	contains(t, remote.refusal("tools/call", callParams("haidaa_list_namespace_events", "{}")), "unknown tool")
}

func TestEvidenceRefusesUnsafeSettings(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"pilot":{"namespace_id":"550e8400-e29b-41d4-a716-446655440000"}}`)
	}))
	defer other.Close()
	h := evidenceAuthor(t, other.URL, "a-token-of-some-length")
	base, key := slices.Clip(h.env), filepath.Join(h.work, "key.pem")
	must(t, os.Symlink(key, key+".link"))
	must(t, os.Chmod(h.write("loose.pem", h.read("key.pem")), 0o640))
	must(t, os.Chmod(filepath.Dir(h.write("loose/x", "")), 0o755))
	for variable, want := range map[string]string{
		"HAIDAA_API_ORIGIN=":                       "no origin",
		"HAIDAA_TOKEN=":                            "needs its bearer token",
		"HAIDAA_API_ORIGIN=http://x.invalid":       "https://",
		"HAIDAA_SIGNING_KEY_FILE=" + key + ".link": "symbolic link",
		"HAIDAA_SIGNING_KEY_FILE=loose.pem":        "chmod 600",
		"HAIDAA_OUTBOX_DIR=loose":                  "chmod 700",
		"HAIDAA_TRANSPORT=http":                    "unset HAIDAA_TOKEN",
	} {
		h.env = append(base, variable)
		contains(t, h.fail("mcp", "evidence"), want)
	}
	h.env = base
	refusal := h.fail("call", "evidence/haidaa_draft_event", evidenceClaim)
	contains(t, refusal, "schema_mismatch")
	_, advice, _ := strings.Cut(refusal, "evidence: {")
	h.configure("evidence: {" + advice)
	contains(t, h.run("call", "evidence/haidaa_draft_event", evidenceClaim), "550e8400")
}

// anonymousEvidence starts the anonymous HTTP mode.
func anonymousEvidence(t *testing.T, env ...string) (c *host, port string) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	_, port, _ = net.SplitHostPort(ln.Addr().String())
	must(t, ln.Close())
	h := newHome(t, "evidence: {contribute: true}\n")
	h.env = append(append(h.env, "HAIDAA_TRANSPORT=http", "PORT="+port), env...)
	return &host{t: t, url: start(t, h.command("mcp", "evidence")).await(t, `serving MCP at (\S+)`)}, port
}

func TestEvidenceAnonymousHTTP(t *testing.T) {
	t.Parallel()
	c, port := anonymousEvidence(t)
	post := func(body string, headers ...string) (int, rawjson.Value) {
		resp, err := c.do(t.Context(), http.MethodPost, body, headers...)
		must(t, err)
		defer resp.Body.Close()
		reply, err := io.ReadAll(resp.Body)
		must(t, err)
		return resp.StatusCode, reply
	}
	status := func(body string, headers ...string) int { code, _ := post(body, headers...); return code }
	equal(t, "initialize", status(c.line("1", "initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}`)), 200)
	equal(t, "the session", c.session, "")
	list := c.line("1", "tools/list", "{}")
	_, tools := post(list)
	equal(t, "the number of tools", len(slices.Collect(rawjson.Elements(rawjson.Get(tools, "result", "tools")))), 8)
	_, found := post(c.line("1", "tools/call", callParams("haidaa_search_public_graph", "{}")))
	contains(t, mcp.ResultText(rawjson.Get(found, "result")), `"total":0`)
	equal(t, "another port's Host", status(list, "Host", "localhost:1"), 403)
	equal(t, "its own Origin", status(list, "Origin", "http://127.0.0.1:"+port), 403)
}

func TestEvidenceProjects(t *testing.T) {
	t.Parallel()
	keeper, origin, _ := evidenceService(t)
	guest := newHome(t, "evidence: {origin: "+origin+"}\n")
	project := func(h *home, args ...string) string {
		return strings.TrimSpace(h.run(append([]string{"evidence", "project"}, args...)...))
	}
	id := project(keeper, "start", "Flaky tests")
	equal(t, "a private project's answer", guest.fail("evidence", "project", "join", id), guest.fail("evidence", "project", "join", haidaa.NewUUID()))
	project(keeper, "invite", id, project(guest, "whoami"))
	project(guest, "join", id)
	record := project(guest, "contribute", id, `{"type":"hypothesis","title":"The clock","summary":"It fails at midnight","content":"Nine of nine."}`)
	project(keeper, "review", id, record, "challenge", "Also at noon")
	contains(t, project(guest, "log", id), "The clock", "Also at noon")
	lacks(t, guest.run("call", "evidence/haidaa_search_project_records", "{}"), record)
	project(keeper, "set", id, "--listed", "--public")
	contains(t, project(guest, "list"), "Flaky tests", "public_untrusted", "invite_only")
	contains(t, guest.run("call", "evidence/haidaa_search_project_records", `{"query":"midnight"}`), record, "project_local", "challenged")
	contains(t, guest.run("call", "evidence/haidaa_get_context", evidenceID("project:"+id+":"+record)), "Also at noon")
}
