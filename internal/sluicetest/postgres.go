package sluicetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"sluice/internal/home"
)

// Postgres is a throwaway server on loopback, with the durability of a real one.
type Postgres struct {
	// Addr is its host and port.
	Addr string

	bin, dir string
	watchdog *exec.Cmd
	leash    io.Closer
	schemas  atomic.Int64
}

// ErrNoPostgres reports that it is not installed.
var ErrNoPostgres = errors.New("PostgreSQL is not installed")

// StartPostgres starts a server that ends with Close, or with this process.
func StartPostgres() (*Postgres, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off the PATH
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return nil, ErrNoPostgres
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer free.Close()
	p := &Postgres{Addr: free.Addr().String(), bin: filepath.Dir(found[len(found)-1])}
	if p.dir, err = os.MkdirTemp("", "sluice-postgres-"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(p.dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	p.watchdog = p.command("sh", "-c", `trap "" INT TERM HUP; read -r _; "$0/pg_ctl" stop -D "$1/data" -m immediate; rm -rf "$1"`, p.bin, p.dir)
	if p.leash, err = p.watchdog.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.watchdog.Start(); err != nil {
		return nil, err
	}
	err = p.run("initdb", "--no-sync", "--auth=trust", "--username=sluice", "--encoding=UTF8", "--no-locale")
	if err = errors.Join(err, free.Close()); err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// nobody is who runs the server if we are root, which it refuses to be.
const nobody = 65534

func (p *Postgres) command(argv ...string) *exec.Cmd {
	if os.Geteuid() == 0 {
		argv = append([]string{"setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups"}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = p.dir
	return cmd
}

func (p *Postgres) run(program string, args ...string) error {
	out, err := p.command(append([]string{filepath.Join(p.bin, program), "-D", "data"}, args...)...).CombinedOutput()
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, log)
	}
	return nil
}

// Start starts the server again after Crash, and waits until it answers.
func (p *Postgres) Start() error {
	_, port, _ := net.SplitHostPort(p.Addr)
	return p.run("pg_ctl", "start", "-w", "-l", "log", "-o", "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300 -p "+port)
}

// Crash stops the server with no clean shutdown.
func (p *Postgres) Crash() error { return p.run("pg_ctl", "stop", "-w", "-m", "immediate") }

// Close stops the server and deletes its files.
func (p *Postgres) Close() error { return errors.Join(p.leash.Close(), p.watchdog.Wait()) }

// NewURL returns the URL of a new, empty schema.
func (p *Postgres) NewURL() (string, error) {
	ctx, schema := context.Background(), fmt.Sprint("test", p.schemas.Add(1))
	url := "postgres://sluice@" + p.Addr + "/postgres?sslmode=disable&search_path=" + schema
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	_, err = conn.Exec(ctx, "CREATE SCHEMA "+schema)
	return url, errors.Join(err, conn.Close(ctx))
}

// OwnPostgres starts a server for one test, which may crash it.
func OwnPostgres(t testing.TB) *Postgres {
	t.Helper()
	p := needPostgres(t, StartPostgres)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

var sharedPostgres = sync.OnceValues(StartPostgres)

// Database returns the URL of an empty database, on a server that this process's tests share.
func Database(t testing.TB) string {
	t.Helper()
	url, err := needPostgres(t, sharedPostgres).NewURL()
	if err != nil {
		t.Fatal(err)
	}
	return url
}

func needPostgres(t testing.TB, start func() (*Postgres, error)) *Postgres {
	t.Helper()
	p, err := start()
	if errors.Is(err, ErrNoPostgres) {
		Missing(t, "PostgreSQL")
	} else if err != nil {
		t.Fatal(err)
	}
	return p
}

// SharedHome returns a new home whose store is at url. It sets SLUICE_PASSPHRASE
// in this process if that is unset: t.Setenv would rule out parallel tests.
func SharedHome(t testing.TB, url string) home.Home {
	t.Helper()
	h := home.At(t.TempDir())
	err := os.WriteFile(h.Config(), fmt.Appendf(nil, "store: %q\n", url), 0o600)
	if err == nil && os.Getenv("SLUICE_PASSPHRASE") == "" {
		err = os.Setenv("SLUICE_PASSPHRASE", "for tests only")
	}
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// NewHome returns an unused home: on SQLite, or on PostgreSQL under SLUICE_TEST_STORE=postgres.
func NewHome(t testing.TB) home.Home {
	t.Helper()
	if os.Getenv("SLUICE_TEST_STORE") == "postgres" {
		return SharedHome(t, Database(t))
	}
	return home.At(t.TempDir())
}
