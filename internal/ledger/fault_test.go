package ledger_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

type fault string

const (
	lost fault = "lost" // one write or sync fails, and has no effect
	kept fault = "kept" // it takes effect, and still reports failure
	full fault = "full" // every write fails from then on, until space is freed
)

// disk is a SQLite file system that fails its nth write or sync, and knows what a power cut would leave.
type disk struct {
	vfs.VFS
	fault fault

	mu       sync.Mutex
	left     int // operations before the failure
	synced   map[string][]byte
	unsynced map[string][]func([]byte) []byte
}

func (d *disk) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	f, flags, err := vfsutil.WrapOpenFilename(d.VFS, name, flags)
	return &diskFile{f, d, filepath.Base(name.String())}, flags, err
}

// operate does f unless this operation is to be lost.
func (d *disk) operate(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch d.left--; {
	case d.left <= 0 && d.fault == full:
		return sqlite3.FULL
	case d.left != 0:
		return f()
	case d.fault == kept:
		_ = f()
	}
	return sqlite3.IOERR
}

// heal reports whether the failure has happened, and if so ends it.
func (d *disk) heal() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.left <= 0 {
		d.fault = ""
	}
	return d.left <= 0
}

// powerCut returns a store with only what has been synced.
func (d *disk) powerCut(t *testing.T) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir := t.TempDir()
	for name, data := range d.synced {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return filepath.Join(dir, "db")
}

type diskFile struct {
	vfs.File
	disk *disk
	name string
}

func (f *diskFile) SharedMemory() vfs.SharedMemory { return vfsutil.WrapSharedMemory(f.File) }

func (f *diskFile) change(size int64, edit func([]byte) []byte) {
	f.disk.unsynced[f.name] = append(f.disk.unsynced[f.name], func(data []byte) []byte {
		return edit(append(data, make([]byte, max(0, int(size)-len(data)))...))
	})
}

func (f *diskFile) WriteAt(p []byte, at int64) (int, error) {
	text := string(p)
	return len(p), f.disk.operate(func() error {
		f.change(at+int64(len(p)), func(data []byte) []byte { copy(data[at:], text); return data })
		_, err := f.File.WriteAt(p, at)
		return err
	})
}

func (f *diskFile) Truncate(size int64) error {
	return f.disk.operate(func() error {
		f.change(size, func(data []byte) []byte { return data[:size] })
		return f.File.Truncate(size)
	})
}

func (f *diskFile) Sync(vfs.SyncFlag) error {
	// Like Linux, it forgets the writes that it failed to sync.
	f.disk.mu.Lock()
	changes := f.disk.unsynced[f.name]
	delete(f.disk.unsynced, f.name)
	f.disk.mu.Unlock()
	return f.disk.operate(func() error {
		for _, change := range changes {
			f.disk.synced[f.name] = change(f.disk.synced[f.name])
		}
		return nil
	})
}

func TestEveryWriteAndSyncMayFail(t *testing.T) {
	t.Parallel()
	ring, path := keys.New(), filepath.Join(t.TempDir(), "db")
	db := must(store.Open(path))
	check(t, ledger.Create(db, ring))
	check(t, db.Close())
	empty := must(os.ReadFile(path))
	for _, fault := range []fault{lost, kept, full} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			for n := 1; ; n++ {
				d := &disk{VFS: vfs.Find("os"), fault: fault, left: n, synced: map[string][]byte{"db": bytes.Clone(empty)}, unsynced: map[string][]func([]byte) []byte{}}
				if runOnDisk(t, d, ring); t.Failed() {
					t.Fatalf("with operation %d failing", n)
				}
				if !d.heal() {
					t.Logf("failed each of %d operations", n-1)
					return
				}
			}
		})
	}
}

// runOnDisk makes calls as the gate does, around a checkpoint. A call runs if Append lets it.
func runOnDisk(t *testing.T, d *disk, ring *keys.Ring) {
	path := d.powerCut(t)
	vfs.Register(t.Name(), d)
	defer vfs.Unregister(t.Name())
	db := must(store.OpenVFS(path, t.Name()))
	l := ledger.Open(db, ring)
	ran := map[int64]string{}
	survives := func(path string, ended bool) {
		db := must(store.Open(path))
		defer func() { check(t, db.Close()) }()
		l := ledger.Open(db, ring)
		verified(t, l)
		for seq, args := range ran {
			if r, err := l.Get(seq); err != nil || string(r.Args) != args || ended && r.Result() != ledger.OK {
				t.Errorf("call %d ran, but it or its outcome is missing: %v", seq, err)
			}
		}
		// Each call that is recorded spent exactly once, and each outcome is there once.
		calls, outcomes := must(l.List(ledger.Query{})), must(l.List(ledger.Query{Kind: ledger.KindOutcome}))
		if db.Epoch() != int64(1+len(calls)) || len(outcomes) > len(ran) {
			t.Errorf("%d calls ran; %d calls, %d spendings and %d outcomes are recorded", len(ran), len(calls), db.Epoch()-1, len(outcomes))
		}
	}
	failures := 0
	for i := range 3 {
		r := call(fmt.Sprintf(`[%d,"%s"]`, i, strings.Repeat("x", i*2500)))
		r.Check = (*store.Tx).Touch
		if err := l.Append(r); err == nil {
			ran[r.Seq] = string(r.Keep)
			l.Later(outcome(r.Seq, ledger.OK))
		} else if failures++; failures == 1 {
			survives(d.powerCut(t), false)
		}
		if i == 1 {
			_ = db.Scrub()
		}
	}
	if d.fault != full && failures > 1 {
		t.Errorf("one fault failed %d calls", failures)
	}
	survives(d.powerCut(t), false)
	if d.heal(); l.Flush() != nil {
		d.heal()
		check(t, l.Flush())
	}
	check(t, l.Close())
	_ = db.Close() // it checkpoints, which may be what fails
	survives(d.powerCut(t), true)
}
