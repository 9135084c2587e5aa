package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func opened(t *testing.T, open func(string) (*store.Store, error), where string) *store.Store {
	t.Helper()
	s, err := open(where)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// onBoth runs a test on each database. open opens the same one each time, as another process would.
func onBoth(t *testing.T, test func(t *testing.T, open func() *store.Store)) {
	run := func(t *testing.T, open func(string) (*store.Store, error), where string) {
		check(t, opened(t, open, where).Write(func(tx *store.Tx) error {
			return tx.Exec(`CREATE TABLE t (k TEXT PRIMARY KEY, n BIGINT NOT NULL)`)
		}))
		test(t, func() *store.Store { return opened(t, open, where) })
	}
	t.Run("sqlite", func(t *testing.T) { run(t, store.Open, filepath.Join(t.TempDir(), "a b#?%&+é.db")) })
	t.Run("postgres", func(t *testing.T) { run(t, store.OpenPostgres, sluicetest.Database(t)) })
}

func put(key string) func(*store.Tx) error {
	return func(tx *store.Tx) error { return tx.Exec(`INSERT INTO t (k, n) VALUES ($1, 0)`, key) }
}

func wantKeys(t *testing.T, s *store.Store, want ...string) {
	t.Helper()
	got, err := store.All(s, func(r store.Row) (k string, err error) { err = r.Scan(&k); return k, err }, `SELECT k FROM t ORDER BY k`)
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestFailureUndoesTheTransaction(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *store.Store) {
		s, no := open(), errors.New("no")
		if err := s.Write(func(tx *store.Tx) error { return errors.Join(put("a")(tx), tx.Touch(), no) }); !errors.Is(err, no) {
			t.Fatal(err)
		}
		err := s.Write(func(tx *store.Tx) error {
			tx.Queue(`INSERT INTO t (k, n) VALUES ('b', 0)`)
			tx.Queue(`INSERT INTO t (k, n) VALUES ('b', 1)`)
			return nil
		})
		if err == nil {
			t.Fatal("a queued statement failed, and the commit did not")
		}
		func() {
			defer func() { _ = recover() }()
			_ = s.Write(func(tx *store.Tx) error { panic(put("c")(tx)) })
		}()
		check(t, open().Write(put("d")))
		if wantKeys(t, s, "d"); s.Epoch() != 1 {
			t.Fatal("the epoch advanced")
		}
	})
}

func TestTryUndoesOnlyItsOwn(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *store.Store) {
		s := open()
		check(t, s.Write(func(tx *store.Tx) error {
			check(t, tx.Try(put("a")))
			err := tx.Try(func(tx *store.Tx) error { return errors.Join(put("b")(tx), tx.Touch(), put("a")(tx)) })
			if err == nil || errors.Is(err, store.ErrAborted) || tx.Epoch() != 1 {
				t.Errorf("a duplicate key gave %v, in epoch %d", err, tx.Epoch())
			}
			return tx.Try(put("c"))
		}))
		wantKeys(t, s, "a", "c")
	})
}

func TestValuesMeanTheSame(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *store.Store) {
		type name string
		s := open()
		check(t, s.Write(func(tx *store.Tx) error {
			return errors.Join(tx.Exec(`INSERT INTO t (n, k) VALUES ($2, $1)`, name("2027-01-02T03:04:05Z"), true),
				tx.Exec(`INSERT INTO shared_keys (wrapped) VALUES ($1)`, []byte{}))
		}))
		var k name
		var flag bool
		if check(t, s.Row(`SELECT k, n FROM t`).Scan(&k, &flag)); k != "2027-01-02T03:04:05Z" || !flag {
			t.Fatal(k, flag)
		}
		if err := s.Row(`SELECT k FROM t WHERE n = $1`, 7).Scan(&k); !errors.Is(err, store.ErrNoRows) {
			t.Fatal(err)
		}
	})
}

func TestWritersTakeTurns(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *store.Store) {
		check(t, open().Write(put("count")))
		var wg sync.WaitGroup
		for range 3 {
			s := open()
			for range 30 {
				wg.Go(func() {
					err := s.Write(func(tx *store.Tx) error {
						var n int
						return errors.Join(tx.Row(`SELECT n FROM t`).Scan(&n), tx.Exec(`UPDATE t SET n = $1`, n+1))
					})
					if err != nil {
						t.Error(err)
					}
				})
			}
		}
		wg.Wait()
		var n int
		if check(t, open().Row(`SELECT n FROM t`).Scan(&n)); n != 90 {
			t.Fatalf("counted %d of 90", n)
		}
	})
}

func TestCacheFollowsAnotherProcess(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *store.Store) {
		s, loads := open(), 0
		cache := store.NewCache(s, func() (int, error) { loads++; return loads, nil })
		changed := s.Changed()
		_, _ = cache.Get()
		if n, _ := cache.Get(); n != 1 {
			t.Fatal("loaded again with no change")
		}
		check(t, open().Write((*store.Tx).Touch))
		<-changed
		if n, _ := cache.Get(); n != 2 {
			t.Fatal("did not load after a change")
		}
	})
}

func TestNewerStoreIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	check(t, opened(t, store.Open, path).Write(func(tx *store.Tx) error { return tx.Exec(`INSERT INTO migrations (name) VALUES ('999_x.sql')`) }))
	if _, err := store.Open(path); err == nil || !strings.Contains(err.Error(), "newer Sluice") {
		t.Fatal(err)
	}
}

func TestFilesArePrivateAndTheirLossShows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b+c&d.db")
	s := opened(t, store.Open, path)
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if file, err := os.Stat(path + suffix); err != nil || file.Mode().Perm() != 0o600 {
			t.Fatalf("%q: %v, %v", suffix, file.Mode(), err)
		}
	}
	check(t, os.Remove(path))
	sluicetest.Eventually(t, "writes to fail", func() bool {
		err := s.Write((*store.Tx).Touch)
		return err != nil && strings.Contains(err.Error(), "removed or replaced")
	})
}

func TestReplicasMigrateTogether(t *testing.T) {
	url := sluicetest.Database(t)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			s, err := store.OpenPostgres(url)
			if err == nil {
				err = s.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestErrorsKeepThePassword(t *testing.T) {
	database := sluicetest.Database(t)
	for _, url := range []string{
		strings.Replace(database, "sluice@", "nobody:hunter2@", 1),
		strings.Replace(database, "sluice@", "sluice:hunter2%zz@", 1),
		strings.Replace(database, "sslmode=disable", "sslmode=odd&password=hunter2", 1),
	} {
		if _, err := store.OpenPostgres(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
