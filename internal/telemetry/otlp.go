package telemetry

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// OTLP's JSON is that of protobuf, except that ids are in hex and enums are numbers.

const (
	kindServer  = 2
	statusError = 2
)

type otlpSpan struct {
	Trace      string      `json:"traceId"`
	Span       string      `json:"spanId"`
	Parent     string      `json:"parentSpanId,omitzero"`
	Name       string      `json:"name"`
	Kind       int         `json:"kind"`
	Start      int64       `json:"startTimeUnixNano,string"`
	End        int64       `json:"endTimeUnixNano,string"`
	Attributes []attribute `json:"attributes"`
	Events     []event     `json:"events,omitzero"`
	Status     struct {
		Code int `json:"code,omitzero"`
	} `json:"status"`
}

type event struct {
	Name string `json:"name"`
	Time int64  `json:"timeUnixNano,string"`
}

type attribute struct {
	Key   string `json:"key"`
	Value struct {
		Text string `json:"stringValue"`
	} `json:"value"`
}

// attributes takes names and values in turn, and leaves out the empty ones.
func attributes(pairs ...string) (all []attribute) {
	for pair := range slices.Chunk(pairs, 2) {
		if a := (attribute{Key: pair[0]}); pair[1] != "" {
			a.Value.Text = pair[1]
			all = append(all, a)
		}
	}
	return all
}

func (s *span) otlp() otlpSpan {
	out := otlpSpan{
		Trace: s.own.trace, Span: s.own.span, Parent: s.parent.span, Name: strings.TrimSpace(s.Method + " " + s.Tool),
		Kind: kindServer, Start: s.began.UnixNano(), End: s.ended.UnixNano(),
	}
	name, failure, seq := "gen_ai.tool.name", "", ""
	if s.Method == "prompts/get" {
		name = "gen_ai.prompt.name"
	}
	if s.Status != ledger.OK {
		out.Status.Code, failure = statusError, s.Status
	}
	if !s.Sent.IsZero() {
		out.Events, seq = []event{{"sent", s.Sent.UnixNano()}}, strconv.FormatInt(s.Seq, 10)
	}
	out.Attributes = attributes("mcp.method.name", s.Method, name, s.Tool, "enduser.id", s.Caller, "error.type", failure,
		"sluice.source", s.Source, "sluice.rule", s.Rule, "sluice.ledger.seq", seq)
	return out
}

// encode returns an ExportTraceServiceRequest.
func encode(batch []*span) rawjson.Value {
	spans := make([]otlpSpan, len(batch))
	for i, s := range batch {
		spans[i] = s.otlp()
	}
	host, _ := os.Hostname() // left out if unknown
	resource := rawjson.From(attributes("service.name", "sluice", "service.version", mcp.Version(), "host.name", host))
	return slices.Concat([]byte(`{"resourceSpans":[{"resource":{"attributes":`), resource,
		[]byte(`},"scopeSpans":[{"scope":{"name":"sluice"},"spans":`), rawjson.From(spans), []byte(`}]}]}`))
}
