package store

import (
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/ncruces/go-sqlite3/driver"
)

var sqlitePragmas = url.Values{"_pragma": {
	"busy_timeout(10000)",
	"journal_mode(wal)",
	"synchronous(full)",
	"fullfsync(on)",
	"foreign_keys(on)",
	"secure_delete(fast)",
}}

func openSQLite(path string) (*sql.DB, error) {
	// SQLite would make the file readable by all.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.Close(); err != nil {
		return nil, err
	}
	file := url.URL{Path: filepath.ToSlash(path)}
	db, err := driver.Open("file:" + file.EscapedPath() + "?" + sqlitePragmas.Encode() + "&modeof=" + file.EscapedPath())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(8)
	return db, nil
}

// sqliteQuery turns $1 into ?1: SQLite would take $1 for a name.
func sqliteQuery(query string) string { return strings.ReplaceAll(query, "$", "?") }
