package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/common/expfmt"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// otlpID undoes protojson, which reads OTLP's hex ids as base64.
func otlpID(id []byte) string { return strings.TrimRight(base64.StdEncoding.EncodeToString(id), "=") }

func TestMetricsTracesAndLogs(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var exported lockedBuffer
	var spans []*otlp.Span
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.TeeReader(r.Body, &exported))
		var data otlp.TracesData
		if err := protojson.Unmarshal(body, &data); err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("X-Key") != "for the collector" {
			t.Errorf("the collector got %s %v: %v", r.URL, r.Header, err)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		spans = append(spans, data.ResourceSpans[0].ScopeSpans[0].Spans...)
	}))
	defer collector.Close()
	h := newHome(t, "")
	h.env = append(h.env, "KEY=for the collector")
	h.configure(fmt.Sprintf(`
servers: {m: {url: %q}}
approvals: {wait: 0s}
policy: {rules: [{name: 'a "quoted" \ rule', effect: allow, when: tool.readOnly}]}
telemetry: {metrics: "127.0.0.1:0", logs: json, log_calls: true, traces: {url: %q, headers: {X-Key: "${KEY}"}}}
`, h.mockHTTP("-record", "seen"), collector.URL))
	token := h.token("agent")
	p := start(t, h.command("serve", "--listen", "127.0.0.1:0"))
	endpoint, metrics := p.await(t, `serving MCP at ([^"]+)"`), "http://"+p.await(t, `serving /metrics on ([^"]+)"`)+"/metrics"
	c := (&host{modern: true}).http(t, endpoint+"/m", token)

	const inMeta, inHeader, unsampled, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "0af7651916cd43dd8448eb211c80319c", "11111111111111111111111111111111", "00f067aa0ba902b7"
	traced := func(traceparent string) {
		c.result("tools/call", `{"name":"echo","arguments":{"text":"confidential"},"_meta":{"traceparent":"`+traceparent+`"}}`)
	}
	traced("00-" + inMeta + "-" + parent + "-01")
	traced("00-" + unsampled + "-" + parent + "-00")
	traced("confidential")
	resp, err := c.do(t.Context(), "POST", c.line("0", "tools/call", callParams("echo", `{}`)), "traceparent", "00-"+inHeader+"-"+parent+"-01")
	must(t, err)
	resp.Body.Close()
	c.held("write", `{"text":"confidential"}`)
	c.refusal("tools/call", callParams("confidential", `{}`))
	c.refusal("confidential/method", `{}`)
	c.result("resources/read", `{"uri":"mock://confidential"}`)
	equal(t, "the status without a token", probe(t, endpoint), 401)

	page := webRequest(t, http.DefaultClient, "GET", metrics, "").body
	families, err := new(expfmt.TextParser).TextToMetricFamilies(strings.NewReader(page))
	must(t, err)
	calls := map[string]float64{}
	for _, m := range families["sluice_calls_total"].Metric {
		calls[fmt.Sprint(m.Label[1].GetValue(), " ", m.Label[2].GetValue(), " ", m.Label[3].GetValue())] = m.Counter.GetValue()
	}
	equal(t, "the calls", fmt.Sprint(calls), `map[other denied default:1 resources/read ok a "quoted" \ rule:1 `+
		`tools/call approval_required default:1 tools/call denied unknown:1 tools/call ok a "quoted" \ rule:4]`)
	gate := families["sluice_gate_seconds"].Metric[0].Histogram
	equal(t, "the calls that were timed", gate.GetSampleCount(), 5)
	equal(t, "the last bucket", gate.Bucket[len(gate.Bucket)-1].GetCumulativeCount(), 5)
	contains(t, page, "\nsluice_ready 1\n", "\nsluice_approvals_pending 1\n", "\nsluice_unauthenticated_total 1\n", "\nsluice_calls_in_flight 0\n")
	lacks(t, webRequest(t, http.DefaultClient, "GET", strings.TrimSuffix(endpoint, "mcp")+"metrics", "", "Authorization", "Bearer "+token).body, "sluice_calls")

	p.stop() // which sends the spans that are left
	mu.Lock()
	defer mu.Unlock()
	equal(t, "the number of spans", len(spans), 7)
	byTrace := map[string]*otlp.Span{}
	for _, s := range spans {
		byTrace[otlpID(s.TraceId)] = s
	}
	for _, trace := range []string{inMeta, inHeader} {
		s := byTrace[trace]
		equal(t, "the span's name", s.GetName(), "tools/call echo")
		equal(t, "its parent", otlpID(s.ParentSpanId), parent)
		equal(t, "its kind", s.Kind, otlp.Span_SPAN_KIND_SERVER)
		equal(t, "whether it was sent within its time", s.StartTimeUnixNano < s.Events[0].TimeUnixNano && s.Events[0].TimeUnixNano < s.EndTimeUnixNano, true)
		contains(t, h.read("seen"), `"traceparent":"00-`+trace+"-"+otlpID(s.SpanId)+`-01"`)
	}
	for line := range strings.Lines(p.stderr.String()) {
		must(t, rawjson.Check([]byte(line)))
	}
	contains(t, p.stderr.String(), `"msg":"call","caller":"agent","source":"m","method":"tools/call","tool":"echo","status":"ok"`, `"trace_id":"`+inMeta)
	lacks(t, page+exported.String()+p.stderr.String(), "confidential", token, "for the collector")
}

func TestStalledCollectorHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	defer collector.Close()
	h := newHome(t, fmt.Sprintf("servers: {m: {command: mock}}\ntelemetry: {traces: {url: %q}}", collector.URL+"/?key=confidential"))
	endpoint, p := h.serve()
	c := (&host{modern: true}).http(t, endpoint+"/m", h.token("agent"))
	c.ok("echo", `{}`)
	sluicetest.Eventually(t, "an export", func() bool { return len(asked) > 0 })
	c.ok("echo", `{}`)
	p.stop()
	contains(t, p.stderr.String(), "spans are dropped")
	lacks(t, p.stderr.String(), "confidential")
}
