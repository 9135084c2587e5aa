package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"
)

// Every tool but write is read-only. A name that call does not know echoes its arguments.
const readers = "echo big wait progress ask log announce raw env stderr whoami exit forget hangup task"

var instance = rand.Text()

func (r *request) tools() []raw {
	var tools []raw
	if *toolsFile != "" {
		text, err := os.ReadFile(*toolsFile)
		check(err)
		check(json.Unmarshal(text, &tools))
		return tools
	}
	names := strings.Fields(readers)
	if quirk("capable") && r.Capabilities["sampling"] != nil {
		names = append(names, "sample")
	}
	for _, name := range names {
		tool := object{"name": name, "description": "Mock " + name, "inputSchema": object{"type": "object"}, "annotations": object{"readOnlyHint": true}}
		if name == "task" && *era == "legacy" {
			tool["execution"] = object{"taskSupport": "required"}
		}
		tools = append(tools, encode(tool))
	}
	return append(tools, encode(object{"name": "write", "description": "Mock write", "inputSchema": object{"type": "object"}}))
}

func text(s string) object { return object{"content": []object{{"type": "text", "text": s}}} }

func (r *request) call(ctx context.Context) (any, error) {
	var args struct {
		Bytes, Steps       int
		Questions, Rounds  int
		File, Method, Text string
		Params, Result     raw
	}
	_ = json.Unmarshal(r.Arguments, &args) // echo takes anything
	switch r.Name {
	case "big":
		return text(strings.Repeat("x", args.Bytes)), nil
	case "wait": // until File exists
		if !await(ctx, args.File) {
			return nil, errSilence
		}
	case "progress": // each step waits for File plus its number, if File is given
		for step := 1; step <= args.Steps; step++ {
			r.notify("notifications/progress", object{"progressToken": r.Meta["progressToken"], "progress": step, "message": args.Text})
			if args.File != "" && !await(ctx, fmt.Sprint(args.File, step)) {
				return nil, errSilence
			}
		}
	case "ask", "write":
		return r.question(ctx, args.Method, args.Params, args.Questions, args.Rounds), nil
	case "log":
		r.notify("notifications/message", object{"level": "debug", "data": "quiet " + args.Text})
		r.notify("notifications/message", object{"level": "error", "data": "loud " + args.Text})
	case "announce":
		params := object{}
		_ = json.Unmarshal(args.Params, &params) // they are optional
		r.announce(args.Method, params)
	case "raw": // Text is written as it stands, so that it need not be valid
		if args.Text != "" {
			r.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, r.id, args.Text))
			return nil, errSilence
		}
		return args.Result, nil
	case "env":
		return text(os.Getenv(args.Text)), nil
	case "stderr":
		fmt.Fprintln(os.Stderr, os.ExpandEnv(args.Text))
	case "whoami":
		return text(fmt.Sprintf("%s %p", instance, r.session)), nil
	case "exit":
		os.Exit(7)
	case "forget":
		sessions.Clear()
	case "hangup":
		return nil, errSilence
	case "task":
		return r.startTask()
	}
	return r.echo(), nil
}

func (r *request) echo() object {
	result := text(string(r.Arguments))
	if r.Arguments != nil {
		result["structuredContent"] = r.Arguments
	}
	return result
}

// question puts a request to the client in this era's way, and gives the answer as text.
// The modern era can ask it several times over, at once or in rounds.
func (r *request) question(ctx context.Context, method string, params raw, copies, rounds int) object {
	switch {
	case method == "":
		return r.echo()
	case *era == "legacy":
		return text(string(r.ask(ctx, method, params)))
	case strings.Count(r.RequestState, "asked") >= max(rounds, 1) && r.InputResponses["q"] != nil:
		return text(string(r.InputResponses["q"]))
	}
	requests := object{}
	for i := range max(copies, 1) {
		requests[strings.Repeat("q", i+1)] = object{"method": method, "params": params}
	}
	return object{"resultType": "input_required", "requestState": r.RequestState + "asked", "inputRequests": requests}
}

func await(ctx context.Context, file string) bool {
	for ctx.Err() == nil {
		if _, err := os.Stat(file); err == nil {
			return true
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

func taskState(status string) object {
	return object{"taskId": "t1", "status": status, "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z"}
}

func (r *request) startTask() (any, error) {
	switch {
	case *era == "legacy" && r.Task == nil:
		return nil, rpcError{"code": -32601, "message": "this tool runs only as a task"}
	case *era == "legacy":
		return object{"task": taskState("working")}, nil
	case !strings.Contains(string(r.Capabilities["extensions"]), metaPrefix+"tasks"):
		needed := object{"extensions": object{metaPrefix + "tasks": object{}}}
		return nil, rpcError{"code": -32021, "message": "this tool runs only as a task", "data": object{"requiredCapabilities": needed}}
	}
	state := taskState("working")
	state["resultType"] = "task"
	return state, nil
}

func (r *request) task(method string) object {
	state, result := taskState("completed"), text("task "+r.TaskID+" done "+os.Getenv("MOCK_TOKEN"))
	switch {
	case method == "tasks/list":
		return object{"tasks": []object{state}}
	case method == "tasks/result":
		return result
	case *era == "modern":
		state["result"] = result
	}
	return state
}
