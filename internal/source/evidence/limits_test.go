package evidence

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/limit"
	"sluice/internal/store"
)

func TestLimits(t *testing.T) {
	state, o, now := sluicetest.State(t), outbox(t.TempDir()), time.Now()
	err := state.Store.Write(func(tx *store.Tx) (err error) {
		for i := range 999 {
			tx.Queue(`INSERT INTO evidence_drafts (id, expires, draft) VALUES ($1, $2, $3)`, fmt.Sprint(i), now.Add(time.Hour).UnixMilli(), []byte("x"))
			err = cmp.Or(err, os.WriteFile(o.path(fmt.Sprint(i)), nil, 0o600))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	limit.Refuses(t, "Evidence drafts at a time", 1000, "1000 drafts already", func(n int) error {
		return drafts{state.Store, state.Keys.Box("test")}.put("ana", &draft{ID: fmt.Sprint(n)}, now)
	})
	limit.Refuses(t, "Entries in the evidence outbox", 1000, "at most 1000", func(n int) error { return o.put(fmt.Sprint(n), &letter{}) })
	limit.Refuses(t, "An evidence key file or outbox entry", 144<<10, "over the limit of 144 KiB", func(n int) error {
		path := filepath.Join(t.TempDir(), "file")
		written := os.WriteFile(path, make([]byte, n), 0o600)
		_, err := readPrivate(path)
		return cmp.Or(written, err)
	})
}
