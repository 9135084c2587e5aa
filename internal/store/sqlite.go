package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/driver"
	"github.com/ncruces/go-sqlite3/vfs"
)

const busyTimeout = "busy_timeout(10000)"

// Open opens the SQLite database at path, making and migrating it as needed.
func Open(path string) (*Store, error) { return OpenVFS(path, "os") }

// OpenVFS is Open through a registered SQLite file system, such as one that fails on purpose.
func OpenVFS(path, files string) (s *Store, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("open store %s: %w", path, err)
		}
	}()
	// SQLite would make the file readable by all.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	file, err := f.Stat()
	if err := errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	vfs.Register("sluice-"+files, gathering{vfs.Find(files)})
	options := url.Values{"vfs": {"sluice-" + files}, "_pragma": {
		busyTimeout,
		"journal_mode(wal)",
		"synchronous(full)",
		"fullfsync(on)",
		"foreign_keys(on)",
		"secure_delete(on)", // "fast" would leave long arguments in freed pages
		"temp_store(memory)",
	}}
	name := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	db, err := driver.Open("file:" + name + "?" + options.Encode() + "&modeof=" + strings.ReplaceAll(url.QueryEscape(path), "+", "%20"))
	if err != nil {
		return nil, err
	}
	defer os.Chmod(path+"-shm", 0o600) //nolint:errcheck // modeof does not cover it, and it holds only locks and page numbers
	return open(db, &sqlite{path, file})
}

type sqlite struct {
	path string
	file fs.FileInfo
}

func (*sqlite) schema(script string) string { return script }

// query turns $1 into ?1: SQLite would take $1 for a name.
func (*sqlite) query(query string) string { return strings.ReplaceAll(query, "$", "?") }

func (*sqlite) args(args []any) []any { return args }

func (*sqlite) limit() (context.Context, context.CancelFunc) { return context.Background(), func() {} }

func (*sqlite) begin(migrating bool) (begin, lock string) {
	if migrating {
		return `BEGIN IMMEDIATE`, `SELECT 1`
	}
	return `BEGIN IMMEDIATE`, `SELECT epoch, moved, head FROM state`
}

// send goes around database/sql, whose cost for each statement adds up on the path of every call.
func (e *sqlite) send(w *writer, batch []statement) error {
	return w.conn.Raw(func(conn any) error {
		db := conn.(driver.Conn).Raw()
		for _, s := range batch {
			// After an I/O error SQLite has rolled back by itself. Failing here would drop the connection, and
			// a new one would read the failed commit back from the page cache, though the disk may not have it.
			if s.query == `ROLLBACK` && db.GetAutocommit() {
				continue
			}
			stmt, _ := w.native[s.query].(*sqlite3.Stmt)
			if stmt == nil {
				var err error
				if stmt, _, err = db.Prepare(e.query(s.query)); err != nil {
					return err
				}
				w.native[s.query] = stmt
			}
			if err := step(db, stmt, s); err != nil {
				return err
			}
		}
		return nil
	})
}

func step(db *sqlite3.Conn, stmt *sqlite3.Stmt, s statement) (err error) {
	if s.query == `COMMIT` {
		journal, _ := db.FileControl("", sqlite3.FCNTL_JOURNAL_POINTER)
		if wal, ok := journal.(*walFile); ok {
			return wal.commit(stmt)
		}
	}
	for i, arg := range s.args {
		switch arg := arg.(type) {
		case int64:
			err = stmt.BindInt64(i+1, arg)
		case string:
			err = stmt.BindText(i+1, arg)
		case []byte:
			err = stmt.BindBlob(i+1, arg)
		case nil:
			err = stmt.BindNull(i + 1)
		default:
			err = fmt.Errorf("a queued statement cannot take a %T", arg)
		}
		if err != nil {
			return err
		}
	}
	if s.dest == nil {
		return errors.Join(stmt.Exec(), stmt.ClearBindings())
	}
	found := stmt.Step()
	for i, dest := range s.dest {
		switch dest := dest.(type) {
		case *int64:
			*dest = stmt.ColumnInt64(i)
		case *[]byte:
			*dest = stmt.ColumnBlob(i, nil)
		}
	}
	if err := stmt.Reset(); err != nil || found {
		return err
	}
	return ErrNoRows
}

func (e *sqlite) explain(err error) error {
	switch {
	case errors.Is(err, sqlite3.FULL), errors.Is(err, sqlite3.IOERR):
		return fmt.Errorf("%w; check the disk and the free space at %s", err, filepath.Dir(e.path))
	case errors.Is(err, sqlite3.BUSY):
		return fmt.Errorf("%w; another program has kept %s locked", err, e.path)
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB):
		return fmt.Errorf("%w; restore %s from a backup", err, e.path)
	}
	return err
}

// lost notices a deleted or replaced file, to which SQLite would go on writing.
func (e *sqlite) lost() error {
	now, err := os.Stat(e.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, e.file) {
		return fmt.Errorf("the store at %s was removed or replaced while in use; restart Sluice", e.path)
	}
	return nil
}

// Backup writes a consistent copy of a SQLite store to a new, empty file, while others go on writing.
func (s *Store) Backup(ctx context.Context, path string) error {
	if _, ok := s.engine.(*sqlite); !ok {
		return errors.New("the store is on PostgreSQL; back it up with pg_dump")
	}
	_, err := s.db.ExecContext(ctx, `VACUUM INTO ?`, path)
	return err
}

// Scrub empties SQLite's write-ahead log, which holds earlier versions of erased rows.
// PostgreSQL drops those on its own schedule.
func (s *Store) Scrub() error {
	if _, ok := s.engine.(*sqlite); !ok {
		return nil
	}
	ctx := context.Background()
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // it only goes back to the pool
	s.writing.Lock()
	defer s.writing.Unlock()
	// Writers wait while this waits for readers, so it must give up soon.
	_, shortErr := conn.ExecContext(ctx, `PRAGMA busy_timeout(250)`)
	var busy, frames, copied int
	err = conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(truncate)`).Scan(&busy, &frames, &copied)
	if busy != 0 {
		err = ErrInUse
	}
	_, longErr := conn.ExecContext(ctx, `PRAGMA `+busyTimeout)
	return errors.Join(shortErr, err, longErr)
}

// ErrInUse reports that Scrub has to be tried again.
var ErrInUse = errors.New("another process is reading the store, so its journal still holds what was erased; try again")
