package store

import (
	"errors"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"
)

// maxGathered bounds the memory that a large commit takes.
const maxGathered = 128 << 10

// gathering is a SQLite file system whose write-ahead logs are walFiles.
type gathering struct{ vfs.VFS }

func (g gathering) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	f, flags, err := vfsutil.WrapOpenFilename(g.VFS, name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		f = &walFile{File: f}
	}
	return f, flags, err
}

// walFile makes one write of a commit, where SQLite makes two for each page.
//
// It holds bytes back only from the start of a COMMIT to its sync. SQLite has
// the write lock all that time, so they cannot land on another writer's frames.
type walFile struct {
	vfs.File
	holding bool
	held    []byte
	at      int64
}

// commit runs a COMMIT on the connection that f belongs to.
func (f *walFile) commit(stmt *sqlite3.Stmt) error {
	f.holding = true
	err := stmt.Exec()
	if err == nil && len(f.held) > 0 {
		err = errors.New("a commit ended without a sync")
	}
	f.holding, f.held = false, f.held[:0] // what a failed commit left must never be written
	return err
}

func (f *walFile) WriteAt(p []byte, at int64) (int, error) {
	if !f.holding {
		return f.File.WriteAt(p, at)
	}
	if at != f.at+int64(len(f.held)) || len(f.held) >= maxGathered {
		if err := f.flush(); err != nil {
			return 0, err
		}
		f.at = at
	}
	f.held = append(f.held, p...)
	return len(p), nil
}

func (f *walFile) flush() error {
	if len(f.held) == 0 {
		return nil
	}
	_, err := f.File.WriteAt(f.held, f.at)
	f.held = f.held[:0]
	return err
}

// ReadAt may be asked for a frame that this commit wrote.
func (f *walFile) ReadAt(p []byte, at int64) (int, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, at)
}

func (f *walFile) Sync(flags vfs.SyncFlag) error {
	f.holding = false
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Sync(flags)
}
