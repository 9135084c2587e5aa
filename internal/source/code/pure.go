package code

import (
	"context"
	"fmt"
	"strings"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source"
	"sluice/internal/source/code/host"
)

const sourceSchema = `{"type":"string","minLength":1}`

func (s *Source) jsTools() []source.Tool {
	return []source.Tool{
		s.runtimeTool("js", "Get JavaScript runtime"),
		s.pureTool("js_eval", host.Eval, "Evaluate JavaScript",
			"Evaluate JavaScript in a new sandbox with no files, network, timers, tools or memory of earlier runs. Returns the last expression (or what is returned), and what console.log prints. Top-level await works."),
		s.pureTool("js_call", host.Call, "Call a JavaScript function",
			"Evaluate the optional source in a new sandbox, then call namespace.symbol with JSON arguments. The namespace is a dotted path such as Math, or globalThis for a top-level function. An exported function is found by its symbol alone."),
		s.pureTool("js_check", host.Check, "Check JavaScript",
			"Report errors in JavaScript, with line and column. reader and compile parse it without running it; lint also warns of what strict mode forbids; namespace runs it; test runs it and then each top-level function named test*."),
	}
}

func (s *Source) haraTools() []source.Tool {
	return []source.Tool{
		s.runtimeTool("hara", "Get Hara runtime"),
		s.pureTool("hara_eval", host.Eval, "Evaluate Hara source", "Evaluate Hara source in a new sandbox on the connected Hara host."),
		s.pureTool("hara_call", host.Call, "Call a qualified Hara Var", "Load the optional source in a new sandbox on the connected Hara host, then call namespace/symbol with JSON arguments."),
		s.pureTool("hara_check", host.Check, "Check Hara source", "Check Hara source on the connected Hara host, and return diagnostics."),
	}
}

func (s *Source) wasiTools() []source.Tool {
	return []source.Tool{
		s.runtimeTool("wasi", "Get WASI interpreter"),
		s.pureTool("wasi_eval", host.Eval, "Run source on the WASI interpreter",
			"Run source on the connected interpreter, in a new sandbox with no files or network, and return what it prints. wasi_runtime_get names the interpreter, and so the language."),
	}
}

// pure fills in what the tools of an execution host share. They have no authority, so they run unasked.
func pure(t source.Tool, input, success host.Fields) source.Tool {
	success["ok"], success["error?"] = `{"type":"boolean"}`, host.ErrorSchema()
	t.Input, t.Output, t.ReadOnly, t.Consent = input.Schema(), success.Schema(), true, policy.Unasked
	return t
}

func (s *Source) runtimeTool(family, title string) source.Tool {
	return pure(source.Tool{
		Name: family + "_runtime_get", Title: title,
		Description: "Describe the host that runs " + family + "_eval: its version, operations and limits.",
		Run: func(context.Context, *gate.Admitted) (rawjson.Value, error) {
			d, err := s.hosts.Describe(host.Profiles[family])
			if err != nil {
				return noResult(err), nil
			}
			text := fmt.Sprintf("%s on %s/%s; host %s generation %d is %s.", d.Version, d.Kind, d.Backend, d.ID, d.Generation, d.State)
			return reply(true, "host", rawjson.From(d), text), nil
		},
	}, host.Fields{}, host.Fields{"host?": host.DescriptorSchema()})
}

// limitsArg is the limits argument. Its numbers are integers, which JSON may also write as 5e3 or 5000.0.
type limitsArg struct {
	WallMs float64 `json:"wallMs"`
	Output float64 `json:"outputBytes"`
}

func limitsSchema(maxWallMs int64) string {
	return host.Fields{"wallMs?": host.Integer(1, maxWallMs), "outputBytes?": host.Integer(1, host.MaxOutput)}.Schema()
}

type runArgs struct {
	Source    string          `json:"source"`
	Namespace string          `json:"namespace"`
	Symbol    string          `json:"symbol"`
	Arguments []rawjson.Value `json:"arguments"`
	Profile   string          `json:"profile"`
	Limits    limitsArg       `json:"limits"`
}

func (s *Source) pureTool(name, operation, title, description string) source.Tool {
	input := host.Fields{"source": sourceSchema}
	switch operation {
	case host.Call:
		const name = `{"type":"string","minLength":1,"maxLength":256,"pattern":"^[^\\s/]+$"}`
		input = host.Fields{"namespace": name, "symbol": name, "arguments?": `{"type":"array","items":{},"maxItems":64}`, "source?": `{"type":"string"}`}
	case host.Check:
		input["profile"] = host.Enum("reader", "compile", "namespace", "lint", "test")
	}
	input["limits?"] = limitsSchema(host.MaxWallMs)
	family, _, _ := strings.Cut(name, "_")
	run := func(ctx context.Context, _ *gate.Admitted, args runArgs) (rawjson.Value, error) {
		result, err := s.hosts.Run(ctx, host.Request{
			Operation: operation, Profile: host.Profiles[family], Source: args.Source,
			Namespace: args.Namespace, Symbol: args.Symbol, Arguments: args.Arguments, CheckProfile: args.Profile,
			Limits: host.Limits{WallMs: int(args.Limits.WallMs), Output: int(args.Limits.Output)},
		})
		if err != nil {
			return noResult(err), nil
		}
		texts := []string{headline(result)}
		// Many hosts show a model only the text. Hara's tools keep to the one block of their protocol.
		if more := details(&result.Output); more != "" && family != "hara" {
			texts = append(texts, more)
		}
		out := reply(true, "result", rawjson.From(result), texts...)
		if result.Status != host.Completed {
			out = mcp.Failure(out)
		}
		return out, nil
	}
	return pure(source.Tool{Name: name, Title: title, Description: description, Run: source.With(run)}, input, host.Fields{"result?": host.ResultSchema()})
}

func headline(r *host.Result) string {
	if r.Status != host.Completed {
		return fmt.Sprintf("Run %s ended with status %s.", r.RunID, r.Status)
	}
	value := "nil"
	if r.Value != nil {
		value = r.Value.Text
	}
	return fmt.Sprintf("%s\n\nRun %s completed on %s.", value, r.RunID, r.Runtime.Backend)
}

// details is the diagnostics and what was printed, as text.
func details(out *host.Output) string {
	var lines []string
	for _, d := range out.Diagnostics {
		place := ""
		if d.Line > 0 {
			place = fmt.Sprintf(" at line %d, column %d", d.Line, max(d.Column, 1))
		}
		lines = append(lines, fmt.Sprintf("%s %s%s: %s", d.Severity, d.Code, place, d.Message))
	}
	if out.Stdout != "" {
		lines = append(lines, "stdout:\n"+out.Stdout)
	}
	if out.Stderr != "" {
		lines = append(lines, "stderr:\n"+out.Stderr)
	}
	return strings.Join(lines, "\n")
}

func noResult(err *host.Error) rawjson.Value {
	return mcp.Failure(reply(false, "error", rawjson.From(err), err.Error()))
}

// reply is a tool result of text blocks, whose structured content is {ok, name: v}.
func reply(ok bool, name string, v rawjson.Value, texts ...string) rawjson.Value {
	var blocks []rawjson.Value
	for _, text := range texts {
		blocks = append(blocks, rawjson.Set(rawjson.Value(`{"type":"text"}`), rawjson.Quote(text), "text"))
	}
	return fmt.Appendf(nil, `{"content":%s,"structuredContent":{"ok":%t,%q:%s}}`, []byte(rawjson.Array(blocks)), ok, name, []byte(v))
}
