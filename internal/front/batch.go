package front

import (
	"context"
	"slices"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// maxBatch bounds a JSON-RPC batch, which revision 2025-03-26 allows.
const maxBatch = 100

// serveBatch returns the encoded reply to a batch, or nil if it held no request.
// They run one by one, so that a batch counts as one call in flight.
func (s *session) serveBatch(ctx context.Context, batch []byte, id *Identity, out stream) []byte {
	if err := rawjson.Check(batch); err != nil {
		return mcp.Response(nil, nil, mcp.Errorf(mcp.ParseError, "the batch is not acceptable JSON: %v", err)).AppendTo(nil)
	}
	elements, within := rawjson.AtMost(batch, maxBatch)
	if len(elements) == 0 || !within {
		return mcp.Response(nil, nil, mcp.Errorf(mcp.InvalidRequest, "a batch must hold 1 to %d messages", maxBatch)).AppendTo(nil)
	}
	replies := make([]rawjson.Value, len(elements))
	for i, element := range elements {
		r := &request{identity: id, out: out}
		err := r.parse(element)
		if err == nil && (r.Method == "initialize" || r.isModern()) {
			err = mcp.Errorf(mcp.InvalidRequest, "this request cannot be part of a batch")
		}
		switch {
		case err != nil:
			replies[i] = mcp.Response(r.ID, nil, err).AppendTo(nil)
		case !r.IsRequest():
			s.take(&r.Message)
		default:
			if response := s.serve(s.begin(ctx, r), r); response != nil {
				replies[i] = response.AppendTo(nil)
			}
		}
	}
	if replies = slices.DeleteFunc(replies, func(v rawjson.Value) bool { return v == nil }); len(replies) == 0 {
		return nil
	}
	return rawjson.Array(replies)
}
