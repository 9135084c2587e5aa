package upstream

import (
	"context"
	"errors"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/process"
	"sluice/internal/rawjson"
)

// The two eras' tasks do not translate into each other. Where a tool runs only
// as a task of the other era, we see the task through and return its result.

func (c *conn) awaitLegacyTask(ctx context.Context, v *visit, params rawjson.Value) (rawjson.Value, error) {
	created, err := c.send(ctx, v, "tools/call", rawjson.Set(params, mcp.Empty, "task"))
	id := rawjson.Get(created, "task", "taskId")
	if id == nil {
		return created, err
	}
	task := rawjson.Set(nil, id, "taskId")
	defer c.abandon(ctx, nil, task)
	result, err := c.send(ctx, v, "tasks/result", task)
	return rawjson.Set(result, nil, "_meta", mcp.MetaRelatedTask), started(err)
}

func (c *conn) awaitModernTask(ctx context.Context, v *visit, params, capabilities rawjson.Value) (rawjson.Value, error) {
	a := v.call.Load()
	ctx, cancel := context.WithTimeoutCause(ctx, c.source.Server.Timeout.D(), errTimeout)
	defer cancel()
	state, err := c.send(ctx, v, a.Method(), stamp(params, capabilities, a.LogLevel()))
	if err != nil || mcp.ResultType(state) != "task" {
		return state, err
	}
	task := rawjson.Set(nil, rawjson.Get(state, "taskId"), "taskId")
	defer c.abandon(ctx, mcp.NewClient(true, capabilities), task)
	task = stamp(task, capabilities, "")
	for pause := time.Duration(0); ; {
		if err := process.Sleep(ctx, pause); err != nil {
			return nil, started(err)
		}
		if state, err = c.send(ctx, v, "tasks/get", task); err != nil {
			return nil, &gate.Lost{Err: unlost(err)}
		}
		switch rawjson.Text(rawjson.Get(state, "status")) {
		case "completed":
			return rawjson.Get(state, "result"), nil
		case "failed":
			return nil, &mcp.Error{Raw: rawjson.Get(state, "error")}
		case "cancelled":
			return nil, started(errors.New("its task was cancelled"))
		case "input_required":
			answers, err := a.Gather(ctx, rawjson.Get(state, "inputRequests"))
			if err == nil {
				_, err = c.send(ctx, v, "tasks/update", rawjson.Set(task, answers, "inputResponses"))
			}
			if err != nil {
				return nil, &gate.Lost{Err: unlost(err)}
			}
		}
		ms, _ := rawjson.Int(rawjson.Get(state, "pollIntervalMs"))
		pause = time.Duration(min(max(ms, 100), 10_000)) * time.Millisecond
	}
}

// started marks a failure after the task began, unless the server itself reported it.
func started(err error) error {
	if err == nil || mcp.Code(err) != 0 {
		return err
	}
	return &gate.Lost{Err: unlost(err)}
}

// abandon cancels a task whose caller has given up.
func (c *conn) abandon(ctx context.Context, client *mcp.Client, task rawjson.Value) {
	if ctx.Err() == nil {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(c.ctx, briefly)
		defer cancel()
		_, _ = c.ask(ctx, client, "tasks/cancel", task) // cancelling is best effort by the protocol
	}()
}
