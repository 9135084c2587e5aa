package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connectTimeout = 2 * time.Second
	// idleTimeout is how long a replica that was cut off in a transaction holds up the others.
	idleTimeout = 2 * time.Second
	// statementTimeout is longer, so that the others outlast that.
	statementTimeout = 4 * time.Second
)

// OpenPostgres opens the database at a postgres:// URL, and migrates it as needed.
func OpenPostgres(url string) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // its text quotes the URL, which may hold a password
		if file, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("the store's URL: %w", file)
		}
		return nil, errors.New("the store's URL is not valid; write postgres://USER@HOST:PORT/DATABASE?sslmode=verify-full, with signs such as / and # in a password percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, fmt.Sprintf(`SET idle_in_transaction_session_timeout = %d;
			SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`, idleTimeout.Milliseconds()))
		return err
	}))
	s, err := open(db, postgres{})
	if err != nil {
		return nil, fmt.Errorf("open store %s/%s: %w", net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database, err)
	}
	return s, nil
}

type postgres struct{}

func (postgres) schema(script string) string {
	// "C" sorts by bytes, as SQLite does.
	types := map[string]string{"BLOB": "BYTEA", "INTEGER": "BIGINT", "TEXT": `TEXT COLLATE "C"`}
	return regexp.MustCompile(`\b(BLOB|INTEGER|TEXT)\b`).ReplaceAllStringFunc(script, func(name string) string { return types[name] })
}

func (postgres) query(query string) string { return query }

// args makes values mean what they do in SQLite.
func (postgres) args(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		plain, err := driver.DefaultParameterConverter.ConvertValue(arg)
		if err != nil {
			continue // the driver will say so
		}
		if flag, ok := plain.(bool); ok {
			plain = map[bool]int64{true: 1}[flag]
		}
		args[i] = plain
	}
	return args
}

func (postgres) limit() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), statementTimeout)
}

func (postgres) begin(migrating bool) (begin, lock string) {
	// Each statement must see what the writer before committed, whatever the server's default.
	begin = `BEGIN ISOLATION LEVEL READ COMMITTED`
	if migrating {
		return begin, `SELECT pg_advisory_xact_lock(126909663503205)` // "sluice" in ASCII
	}
	return begin, `SELECT epoch, moved, head FROM state FOR UPDATE`
}

// send takes one round trip.
func (e postgres) send(w *writer, batch []statement) error {
	ctx, cancel := e.limit()
	defer cancel()
	var b pgx.Batch
	for _, s := range batch {
		queued := b.Queue(s.query, s.args...)
		if s.dest != nil {
			queued.QueryRow(func(row pgx.Row) error { return row.Scan(s.dest...) })
		} else if s.query == `COMMIT` {
			queued.Exec(func(tag pgconn.CommandTag) error {
				if tag.String() != `COMMIT` { // after an ignored failure, it rolls back without an error
					return ErrAborted
				}
				return nil
			})
		}
	}
	return w.conn.Raw(func(conn any) error { return conn.(*stdlib.Conn).Conn().SendBatch(ctx, &b).Close() })
}

func (postgres) explain(err error) error {
	if err == nil {
		return nil
	}
	_, away := errors.AsType[net.Error](err)
	for _, gone := range []error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed} {
		away = away || errors.Is(err, gone)
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection faults, shutdowns, our idle timeout, and a primary that became a standby.
		away = strings.HasPrefix(refusal.Code, "08") || strings.HasPrefix(refusal.Code, "57P") || refusal.Code == "25P03" || refusal.Code == "25006"
	}
	if !away {
		return err
	}
	return awayError{err}
}

// awayError keeps to one line: pgx reports each address and TLS mode that it tried.
type awayError struct{ cause error }

func (e awayError) Unwrap() []error { return []error{ErrAway, e.cause} }

func (e awayError) Error() string {
	text := e.cause.Error()
	return fmt.Sprintf("%v (%s)", ErrAway, strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:]))
}

func (postgres) lost() error { return nil }
