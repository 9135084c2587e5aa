package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"sluice/internal/approval"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/visible"
)

// Inspect returns an operation as an admin on another machine should see it
// before answering: the node's own account of it, or else the request itself.
func Inspect(ctx context.Context, conn *nostr.Conn, admin *nostr.Key, server, id string) (string, error) {
	events, err := conn.Query(ctx, nostr.Filter{IDs: []string{id}, Kinds: []int{operation.Request}},
		nostr.Filter{Kinds: []int{operation.Review}, Tags: map[string][]string{"#e": {id}, "#p": {admin.Public()}}})
	if err != nil {
		return "", err
	}
	text, problem := "", errors.New("the relay shows this key no such operation; check the id, and that the key is an admin's")
	for _, e := range events {
		content, err := operation.Content(admin, e)
		var held approval.Request
		switch {
		case e.Verify() != nil:
		case e.Kind == operation.Request && err != nil:
			problem = errors.New("the request is encrypted, and its node has not shown it to this key; check --server-pubkey, and that the operation is parked")
		case e.Kind == operation.Request:
			text = fmt.Sprintf("%s\nSigned by: %s\nActs for:  %s\n", visible.JSON(content), nostr.Npub(e.PubKey), nostr.Npub(operation.Actor(e)))
		case e.PubKey == server && err == nil && json.Unmarshal(content, &held) == nil && held.ID == id:
			return held.Text(), nil
		}
	}
	if text == "" {
		return "", problem
	}
	return text, nil
}
