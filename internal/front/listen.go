package front

import (
	"context"
	"slices"
	"strings"
	"sync"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// subscription is a modern host's subscriptions/listen.
type subscription struct {
	*request

	mu      sync.Mutex
	granted rawjson.Value // nil until acknowledged
}

// maxListened bounds the calls that one request for a subscription turns into.
const maxListened = 4096

var listKinds = []string{"tools", "prompts", "resources"}

func (r *request) listen(ctx context.Context) (rawjson.Value, error) {
	s, sub := r.session, &subscription{request: r}
	peer := s.peerFor(r.identity, r.client, sub)
	defer s.gate.Leave(peer)
	defer s.watcher.forget(sub)
	if _, err := s.gate.Greet(ctx, peer); err != nil {
		return nil, err
	}

	wanted, granted := rawjson.Get(r.Params, "notifications"), mcp.Empty
	uris, fewURIs := rawjson.AtMost(rawjson.Get(wanted, "resourceSubscriptions"), maxListened)
	tasks, fewTasks := rawjson.AtMost(rawjson.Get(wanted, "taskIds"), maxListened-len(uris))
	if !fewURIs || !fewTasks {
		return nil, mcp.Errorf(mcp.OverLimit, "one subscription may name %d resources and tasks", maxListened)
	}
	for _, kind := range listKinds {
		if rawjson.IsTrue(rawjson.Get(wanted, kind+"ListChanged")) {
			granted = rawjson.Set(granted, rawjson.Value("true"), kind+"ListChanged")
			s.watcher.served(peer, kind+"/list", s.gate.Mark(ctx, peer, kind+"/list"))
		}
	}
	grant := func(member string, all []rawjson.Value, watch func(rawjson.Value) error) {
		accepted := slices.DeleteFunc(all, func(v rawjson.Value) bool { return watch(v) != nil })
		if len(accepted) > 0 {
			granted = rawjson.Set(granted, rawjson.Array(accepted), member)
		}
	}
	grant("resourceSubscriptions", uris, func(uri rawjson.Value) error {
		_, err := s.gate.Serve(ctx, &gate.Call{Peer: peer, Method: "resources/subscribe", Params: rawjson.Set(nil, uri, "uri"), NoWait: true})
		return err
	})
	grant("taskIds", tasks, func(id rawjson.Value) error { return s.gate.WatchTask(ctx, peer, rawjson.Text(id)) })

	sub.mu.Lock()
	sub.granted = granted
	err := r.out.Send(ctx, sub.message("notifications/subscriptions/acknowledged", rawjson.Set(nil, granted, "notifications")))
	sub.mu.Unlock()
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
	case <-s.done:
	case <-r.identity.expiry():
	}
	return rawjson.Set(nil, r.ID, "_meta", mcp.MetaSubscription), nil
}

func (sub *subscription) message(method string, params rawjson.Value) *mcp.Message {
	return &mcp.Message{Method: method, Params: rawjson.Set(params, sub.ID, "_meta", mcp.MetaSubscription)}
}

// Notify implements gate.Listening. Nothing outside the filter is sent.
func (sub *subscription) Notify(method string, params rawjson.Value) {
	sub.mu.Lock()
	granted := sub.granted
	sub.mu.Unlock()
	var pass bool
	switch event := strings.TrimPrefix(method, "notifications/"); event {
	case "resources/updated":
		pass = rawjson.Get(granted, "resourceSubscriptions") != nil
	case "tasks":
		id := rawjson.Text(rawjson.Get(params, "taskId"))
		pass = slices.ContainsFunc(slices.Collect(rawjson.Elements(rawjson.Get(granted, "taskIds"))), func(v rawjson.Value) bool { return rawjson.Text(v) == id })
	default:
		kind, changed := strings.CutSuffix(event, "/list_changed")
		pass = changed && rawjson.Get(granted, kind+"ListChanged") != nil
	}
	if pass && !sub.cancelled.Load() {
		_ = sub.out.Offer(sub.message(method, params)) // a host that does not read misses it
	}
}
