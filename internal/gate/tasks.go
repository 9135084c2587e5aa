package gate

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// A host knows a task as SOURCE.TAG.ID, where the tag ties it to one caller.
// So any process can route it, and nobody else can read its result.

func (g *Gate) taskID(caller, source, id string) string {
	mac := hmac.New(sha256.New, g.taskKey)
	mac.Write(rawjson.From([]string{caller, source, id}))
	return mcp.Prefix(source) + "." + hex.EncodeToString(mac.Sum(nil)[:16]) + "." + id
}

func (g *Gate) openTask(p *Peer, exposed string) (source, id string, err error) {
	if p.Client.Modern && !p.Client.Has("extensions", mcp.ExtensionTasks) {
		needed := rawjson.Set(nil, mcp.Empty, "extensions", mcp.ExtensionTasks)
		return "", "", mcp.Errorf(mcp.MissingCapability, "the request does not declare %s", mcp.ExtensionTasks).With(needed, "data", "requiredCapabilities")
	}
	if parts := strings.SplitN(exposed, ".", 3); len(parts) == 3 {
		if m := g.setup.Load().byPrefix[parts[0]]; m != nil && hmac.Equal([]byte(exposed), []byte(g.taskID(p.Caller.Name, m.Name, parts[2]))) {
			return m.Name, parts[2], nil
		}
	}
	return "", "", mcp.Errorf(mcp.InvalidParams, "unknown task")
}

// exposeTasks rewrites the task ids in a method's result or a notification's params.
func (g *Gate) exposeTasks(source string, p *Peer, method string, v rawjson.Value) rawjson.Value {
	if !bytes.Contains(v, []byte(`kId"`)) { // the end of taskId: its start is too common to search for quickly
		return v
	}
	at := func(v rawjson.Value, path ...string) rawjson.Value {
		if id := rawjson.Get(v, path...); id != nil {
			return rawjson.Set(v, rawjson.Quote(g.taskID(p.Caller.Name, source, rawjson.Text(id))), path...)
		}
		return v
	}
	if v = at(v, "_meta", mcp.MetaRelatedTask, "taskId"); method == toolsCall || strings.Contains(method, "tasks") {
		v = eachElement(at(at(v, "taskId"), "task", "taskId"), func(task rawjson.Value) rawjson.Value { return at(task, "taskId") }, "tasks")
	}
	return v
}

// WatchTask has p.Host told of a task's changes.
func (g *Gate) WatchTask(ctx context.Context, p *Peer, exposed string) error {
	source, id, err := g.openTask(p, exposed)
	if err != nil {
		return err
	}
	if m := g.setup.Load().byName[source]; m != nil && p.reaches(source) && !m.shared() {
		if l, ok := m.Tools.(Listener); ok {
			return l.WatchTask(ctx, p, id)
		}
	}
	return mcp.Errorf(mcp.InvalidParams, "this task cannot be watched; poll it")
}

// maxTaskPages bounds the pages of tasks that are read from one source.
const maxTaskPages = 100

// listTasks merges the tasks of the legacy servers that are this caller's alone.
func (g *Gate) listTasks(ctx context.Context, c *Call) (rawjson.Value, error) {
	if rawjson.Get(c.Params, "cursor") != nil {
		return nil, mcp.Errorf(mcp.InvalidParams, "unknown cursor; Sluice gives each list whole")
	}
	views, err := g.views(ctx, g.setup.Load(), c.Peer, ToRecall)
	var tasks []rawjson.Value
	for _, v := range views {
		more := rawjson.Get(v.catalog.Capabilities, "tasks", "list") != nil && !v.mount.shared()
		for pages, params := 0, mcp.Empty; more; pages++ {
			if pages == maxTaskPages {
				return nil, mcp.Errorf(mcp.OverLimit, "%s has over %d pages of tasks; list them at its own endpoint", v.mount.Name, maxTaskPages)
			}
			page, err := g.Call(ctx, &Call{Peer: c.Peer, Source: v.mount.Name, Method: c.Method, Name: c.Method, Params: params, Host: c.Host})
			if err != nil {
				return nil, err
			}
			for task := range rawjson.Elements(rawjson.Get(g.exposeTasks(v.mount.Name, c.Peer, c.Method, page), "tasks")) {
				tasks = append(tasks, task)
			}
			cursor := rawjson.Get(page, "nextCursor")
			more, params = !rawjson.IsNull(cursor), rawjson.Set(nil, cursor, "cursor")
		}
	}
	return rawjson.Set(nil, rawjson.Array(tasks), "tasks"), err
}
