package mcp_test

import (
	"context"
	"io"
	"testing"

	"sluice/internal/mcp"
	"sluice/internal/sluicetest/limit"
)

func TestLimitOfUnreadMessages(t *testing.T) {
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	limit.Refuses(t, "Unread messages toward one host or server", 1<<20, "canceled", func(n int) error {
		unread, out := io.Pipe()
		defer unread.Close() //nolint:errcheck // closing a pipe cannot fail
		w := mcp.NewLineWriter(out)
		// Once half of this is read, the writer is stuck on the rest.
		_ = w.SendRaw(impatient, []byte("{}"))
		_, _ = unread.Read(make([]byte, 1))
		if err := w.SendRaw(impatient, make([]byte, n)); err != nil {
			t.Fatal(err)
		}
		return w.SendRaw(impatient, []byte("{}"))
	})
}
