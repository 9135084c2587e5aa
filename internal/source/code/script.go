package code

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"sluice/internal/gate"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source"
	"sluice/internal/source/code/host"
	"sluice/internal/source/code/js"
)

// A script waits on tools, so it has longer than a pure run. The default ends before most hosts give up.
const (
	scriptWallMs    = 50_000
	scriptMaxWallMs = 600_000
)

// forwards reports whether a tool is one of the two that call others. They run
// unasked, since each call that they make is judged on its own, and cannot call each other.
// They claim no open world, which would label them for data flow: only the inner calls know what they touch.
func forwards(source, tool string) bool {
	return source == Name && (tool == "run_script" || tool == "call_tool")
}

func (s *Source) scriptTool() source.Tool {
	return source.Tool{
		Name: "run_script",
		Description: "Run JavaScript that calls your tools: `const r = await tools.SOURCE.TOOL({…}); return r.x`. " +
			"A call returns the tool's structured content, or else its text, and throws if it fails or needs approval (e.status, e.operation_id). " +
			"Integers past 2^53 are BigInt. No files, network or timers. The result lists the calls that ran: do not repeat them.",
		Input:       host.Fields{"source": sourceSchema, "limits?": limitsSchema(scriptMaxWallMs)}.Schema(),
		Destructive: true,
		Traits:      gate.Traits{Consent: policy.Unasked, Compact: true},
		Run:         source.With(s.runScript),
	}
}

func (s *Source) callTool() source.Tool {
	return source.Tool{
		Name:        "call_tool",
		Description: "Call one tool that find_tools found. name is SOURCE/TOOL.",
		Input:       host.Fields{"name": `{"type":"string"}`, "arguments?": `{"type":"object"}`}.Schema(),
		Destructive: true,
		// The inner call keeps the arguments and redacts the result, each as its own tool asks.
		Traits: gate.Traits{Consent: policy.Unasked, Compact: true, Forwards: true, Secret: []string{"arguments"}, Reveals: true},
		Run: func(ctx context.Context, c *gate.Admitted) (rawjson.Value, error) {
			args := rawjson.Get(c.Args(), "arguments")
			if args == nil {
				args = mcp.Empty
			}
			return s.forward(ctx, c, rawjson.Text(rawjson.Get(c.Args(), "name")), args)
		},
	}
}

// forward takes one call through the gate, as the caller of outer.
func (s *Source) forward(ctx context.Context, outer *gate.Admitted, name string, args rawjson.Value) (rawjson.Value, error) {
	from, tool, ok := strings.Cut(name, "/")
	if !ok {
		// A model that has seen the merged list uses its names.
		from, tool, ok = strings.Cut(name, "__")
	}
	switch {
	case !ok:
		return nil, mcp.Errorf(mcp.InvalidParams, "%q is not SOURCE/TOOL; find_tools gives the names", name)
	case forwards(from, tool):
		return nil, mcp.Errorf(mcp.InvalidParams, "%s can only be called directly", tool)
	}
	call := gate.ToolCall(outer.Peer(), from, tool, args)
	call.Script, call.NoWait = outer, true
	return s.gate().Call(ctx, call)
}

// scriptResult is what run_script returns.
type scriptResult struct {
	Status      string            `json:"status"`
	Value       rawjson.Value     `json:"value,omitzero"`
	Stdout      string            `json:"stdout,omitzero"`
	Stderr      string            `json:"stderr,omitzero"`
	Diagnostics []host.Diagnostic `json:"diagnostics,omitempty"`
	Calls       []*scriptCall     `json:"calls"`
}

// scriptCall is one call that a script made. Sluice writes it, so the script cannot hide or invent one.
type scriptCall struct {
	Tool string `json:"tool"`
	// Status is ok or error for a call that ran, and else why it did not, or may not have.
	Status      string `json:"status"`
	OperationID string `json:"operation_id,omitzero"`
	// Message tells what the person must do about a call that is held.
	Message string `json:"message,omitzero"`
}

func (s *Source) runScript(ctx context.Context, c *gate.Admitted, args runArgs) (rawjson.Value, error) {
	limits := host.Limits{WallMs: cmp.Or(int(args.Limits.WallMs), scriptWallMs), Output: cmp.Or(int(args.Limits.Output), host.DefaultOutput)}
	most := host.Maxima{Source: host.MaxSource, Output: host.MaxOutput, WallMs: scriptMaxWallMs}
	if err := most.Admit(&host.Request{Source: args.Source, Limits: limits}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limits.Wall())
	defer cancel()
	result := scriptResult{Status: host.Completed}
	out, err := s.engine.Script(ctx, args.Source, limits, func(tool string, args []byte) func() js.Answer {
		call := &scriptCall{Tool: fmt.Sprintf("%.300s", tool)}
		result.Calls = append(result.Calls, call)
		return func() js.Answer {
			if rawjson.Check(args) != nil || args[0] != '{' {
				return call.ended(nil, mcp.Errorf(mcp.InvalidParams, "the arguments of %s must be one object", call.Tool))
			}
			reply, err := s.forward(ctx, c, tool, args)
			if ctx.Err() != nil && (err != nil || mcp.Failed(reply)) {
				err = &gate.Refusal{Status: ledger.UnknownOutcome} // cut off, perhaps after it took effect
			}
			return call.ended(reply, err)
		}
	})
	if out.Value != nil {
		if result.Value = out.Value.JSON; result.Value == nil && out.Value.Text != "undefined" {
			result.Value = rawjson.Quote(out.Value.Text)
		}
		if len(result.Value)+len(out.Stdout)+len(out.Stderr) > limits.Output {
			out, result.Value = host.TooLarge(limits.Output), nil
		}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		result.Status = host.TimedOut
		out.Diagnostics = host.Failure("run/time-limit", "the script was stopped after %d ms; do less, or raise limits.wallMs", limits.WallMs).Diagnostics
	case err != nil:
		return nil, err
	case out.Failed():
		result.Status = host.Failed
	}
	result.Stdout, result.Stderr, result.Diagnostics = out.Stdout, out.Stderr, out.Diagnostics
	reply := mcp.JSONResult(rawjson.From(result))
	if result.Status != host.Completed {
		reply = mcp.Failure(reply)
	}
	return reply, nil
}

// ended notes how the call ended, and returns what the script sees of it.
func (c *scriptCall) ended(result rawjson.Value, err error) js.Answer {
	c.Status = "error"
	var message string
	switch refusal, refused := errors.AsType[*gate.Refusal](err); {
	case refused:
		c.Status, c.OperationID, message = refusal.Status, refusal.OperationID, refusal.Message
		if c.OperationID != "" {
			c.Message = message
		}
	case err != nil:
		message = err.Error()
	case mcp.Failed(result):
		message = mcp.ResultText(result)
	default:
		c.Status = "ok"
		return js.Answer{Value: string(payload(result))}
	}
	thrown := *c
	thrown.Message = cmp.Or(message, "the tool failed and gave no reason")
	return js.Answer{Error: string(rawjson.Set(rawjson.From(thrown), result, "result"))}
}

// payload is the part of a result that a script wants: the structured content,
// or else the text, or else the blocks if they are not all text.
func payload(result rawjson.Value) rawjson.Value {
	if structured := rawjson.Get(result, "structuredContent"); !rawjson.IsNull(structured) {
		return structured
	}
	content := rawjson.Get(result, "content")
	for block := range rawjson.Elements(content) {
		if rawjson.Text(rawjson.Get(block, "type")) != "text" {
			return content
		}
	}
	return rawjson.Quote(mcp.ResultText(result))
}
