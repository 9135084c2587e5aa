// Package command offers commands that sluice.yaml declares as tools. There is
// no shell: a value fills its place in one argument, and cannot become an option.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/sandbox"
	"sluice/internal/source"
)

// maxRunning is how many of one source's commands run at once. The others wait.
const maxRunning = 32

const outputSchema = `{"type":"object","properties":{"exit_code":{"type":"integer"},"stdout":{"type":"string"},"stderr":{"type":"string"},` +
	`"truncated":{"type":"boolean"}},"required":["exit_code","stdout","stderr"]}`

// Options describe a server that has operations.
type Options struct {
	Name   string
	Server *config.Server
	// Home and Hide are hidden from the commands.
	Home   home.Home
	Hide   []string
	Outlet *gate.Outlet
}

// runner holds what a source's operations share.
type runner struct {
	Options
	running chan struct{}
}

// New returns the source.
func New(o Options) (gate.Source, error) {
	r, server := &runner{o, make(chan struct{}, maxRunning)}, o.Server
	var tools []source.Tool
	for _, name := range slices.Sorted(maps.Keys(server.Operations)) {
		op := server.Operations[name]
		tool, err := r.tool(name, op)
		if err != nil {
			return nil, op.Errorf("operation %s: %w", name, err)
		}
		tools = append(tools, tool)
	}
	return source.NewSet("", tools), nil
}

// Target is the destination that approvals are bound to, so that a changed argv ends them.
func Target(server *config.Server) string {
	argvs := map[string][]string{}
	for name, op := range server.Operations {
		argvs[name] = op.Argv
	}
	return fmt.Sprintf("declared commands (%.23s)", rawjson.Digest("sluice/commands/v1", rawjson.From(argvs)))
}

func (r *runner) tool(name string, op *config.Operation) (source.Tool, error) {
	schema := rawjson.Set(rawjson.Value(op.Input), rawjson.Quote("object"), "type")
	schema = rawjson.Set(schema, rawjson.Value("false"), "additionalProperties")
	if err := checkSchema(schema); err != nil {
		return source.Tool{}, fmt.Errorf("input: %w", err)
	}
	t, err := parseTemplate(op.Argv, schema)
	if err != nil {
		return source.Tool{}, err
	}
	tool := source.Tool{
		Name: name, Description: op.Description, Input: string(schema), Output: outputSchema,
		ReadOnly: op.Effect == "read", Destructive: op.Effect == "destructive" || op.Effect == "power", OpenWorld: op.Effect == "external_change",
	}
	// The person approves the command line itself.
	tool.Review = func(_ context.Context, _ *gate.Peer, args rawjson.Value) (gate.Review, error) {
		argv, err := t.fill(args)
		return gate.Review{Detail: rawjson.Set(nil, rawjson.From(argv), "argv")}, err
	}
	tool.Run = func(ctx context.Context, c *gate.Admitted) (rawjson.Value, error) {
		if !bytes.Equal(c.Args(), c.ArgsAsWritten()) {
			return nil, errors.New("a secret in an argument would show in the process list; pass it in the server's env")
		}
		argv, err := t.fill(c.Args())
		if err != nil {
			return nil, err
		}
		return r.run(ctx, c.Peer().Caller, op, argv)
	}
	return tool, nil
}

type result struct {
	ExitCode  int    `json:"exit_code"`
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated,omitzero"`
}

var errFull = errors.New("the output is over its limit")

func (r *runner) run(ctx context.Context, caller *policy.Caller, op *config.Operation, argv []string) (rawjson.Value, error) {
	select {
	case r.running <- struct{}{}:
		defer func() { <-r.running }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	env, err := sandbox.Environment(r.Server, func(text string) (string, error) {
		return config.Expand(text, func(ref string) (string, error) { return r.Outlet.Secret(caller, ref) })
	})
	if err != nil {
		return nil, err
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		r.Outlet.Watch(name, value)
	}
	dir, err := config.Expand(r.Server.Cwd, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, op.Timeout.D(), fmt.Errorf("it ran past its timeout of %s", op.Timeout))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// A read has nothing more to give once its output is full. A change runs to its end.
	full := func() {}
	if op.Effect == "read" {
		full = func() { stop(errFull) }
	}
	stdout, stderr := &output{room: int(op.MaxOutput), full: full}, &output{room: int(op.MaxOutput), full: func() {}}
	p, err := sandbox.Start(sandbox.Spec{
		Name: r.Name, Argv: argv, Env: env, Dir: config.ExpandHome(dir), Stderr: stderr, Cancel: ctx.Done(),
		Home: r.Home, Hide: r.Hide, Narrow: r.Server.Sandbox, Refused: r.Outlet.Blocked,
	})
	if err != nil {
		return nil, err
	}
	defer p.Stdout.Close()
	p.Stdin.Close()
	spare := context.AfterFunc(ctx, func() {
		p.Kill()
		p.Stdout.Close()
	})
	_, _ = io.Copy(stdout, p.Stdout) // it fails only when the line above closes the pipe
	err = p.Wait()
	killed := !spare()

	outText, outCut := stdout.kept(r.Outlet.Redact)
	errText, errCut := stderr.kept(r.Outlet.Redact)
	res := result{Stdout: outText, Stderr: errText, Truncated: outCut || errCut}
	exit, exited := errors.AsType[*sandbox.ExitError](err)
	switch cause := context.Cause(ctx); {
	case killed && errors.Is(cause, errFull):
		res.ExitCode = -1
		return mcp.JSONResult(rawjson.From(res)), nil
	case killed && err != nil && op.Effect != "read":
		return nil, &gate.Lost{Err: fmt.Errorf("the command was stopped, because %w", cause)}
	case killed && err != nil:
		return nil, fmt.Errorf("the command was stopped, because %w; its output so far:\n%s%s", cause, res.Stdout, res.Stderr)
	case exited:
		if res.ExitCode = exit.ExitCode(); res.ExitCode < 0 {
			res.Stderr += "\nsluice: the command ended: " + exit.Error() + "\n"
		}
	case err != nil:
		return nil, err
	}
	if !slices.Contains(op.Success, res.ExitCode) {
		return mcp.Failure(mcp.JSONResult(rawjson.From(res))), nil
	}
	return mcp.JSONResult(rawjson.From(res)), nil
}
