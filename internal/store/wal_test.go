package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"sluice/internal/store"
)

// logDisk counts the writes to write-ahead logs, and can refuse them.
type logDisk struct {
	vfs.VFS
	writes int
	full   bool
}

type logFile struct {
	vfs.File
	disk *logDisk
}

func (d *logDisk) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	f, flags, err := vfsutil.WrapOpenFilename(d.VFS, name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		f = logFile{f, d}
	}
	return f, flags, err
}

func (f logFile) WriteAt(p []byte, at int64) (int, error) {
	if f.disk.writes++; f.disk.full {
		return 0, errors.New("the disk is full")
	}
	return f.File.WriteAt(p, at)
}

func TestGatheredWritesLeaveALogThatRecovers(t *testing.T) {
	disk, path := &logDisk{VFS: vfs.Find("os")}, filepath.Join(t.TempDir(), "db")
	vfs.Register(t.Name(), disk)
	a := opened(t, func(path string) (*store.Store, error) { return store.OpenVFS(path, t.Name()) }, path)
	b := opened(t, store.Open, path)
	check(t, a.Write(func(tx *store.Tx) error {
		return errors.Join(tx.Exec(`CREATE TABLE t (k TEXT PRIMARY KEY, n BIGINT NOT NULL)`), tx.Exec(`CREATE TABLE big (n BIGINT, v TEXT)`))
	}))
	// More than SQLite's cache, so pages go to the log early, and are then written over there.
	spill := func(tx *store.Tx) error {
		for i := range int64(700) {
			tx.Queue(`INSERT INTO big (n, v) VALUES ($1, $2)`, i, strings.Repeat("x", 3500))
		}
		return tx.Exec(`UPDATE big SET n = n + 1`)
	}

	disk.writes = 0
	if check(t, a.Write(put("a"))); disk.writes != 1 {
		t.Errorf("a small commit took %d writes", disk.writes)
	}
	undone := errors.New("undone")
	if err := a.Write(func(tx *store.Tx) error { return errors.Join(spill(tx), undone) }); !errors.Is(err, undone) {
		t.Fatal(err)
	}
	check(t, b.Write(put("b")))
	if disk.full = true; a.Write(put("lost")) == nil {
		t.Fatal("a commit passed on a full disk")
	}
	disk.full = false
	check(t, b.Write(put("c")))
	check(t, a.Write(spill))
	check(t, a.Write(put("d")))

	// A copy has no index of the log, so it takes only the frames whose checksums hold.
	crashed := filepath.Join(t.TempDir(), "db")
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(path + suffix)
		check(t, errors.Join(err, os.WriteFile(crashed+suffix, data, 0o600)))
	}
	recovered := opened(t, store.Open, crashed)
	wantKeys(t, recovered, "a", "b", "c", "d")
	var sum int64
	if check(t, recovered.Row(`SELECT sum(n) FROM big`).Scan(&sum)); sum != 700*701/2 {
		t.Errorf("the large commit sums to %d", sum)
	}
}
