package wasi

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/source/code/host"
)

// command assembles a WASI command with one page of memory, whose _start is code.
// Its functions 0, 1 and 2 are fd_read, fd_write and proc_exit.
func command(code ...byte) []byte {
	sized := func(b ...byte) []byte { return append([]byte{byte(len(b))}, b...) } // every part is under 128 bytes
	section := func(id byte, parts ...[]byte) []byte { return append([]byte{id}, sized(slices.Concat(parts...)...)...) }
	function := func(name string, kind byte) []byte {
		return slices.Concat(sized([]byte("wasi_snapshot_preview1")...), sized([]byte(name)...), []byte{0, kind})
	}
	const i32 = 0x7f
	return slices.Concat([]byte("\x00asm\x01\x00\x00\x00"),
		section(1, []byte{3, 0x60, 4, i32, i32, i32, i32, 1, i32, 0x60, 1, i32, 0, 0x60, 0, 0}),
		section(2, []byte{3}, function("fd_read", 0), function("fd_write", 0), function("proc_exit", 1)),
		section(3, []byte{1, 2}),
		section(5, []byte{1, 0, 1}),
		section(7, []byte("\x02\x06memory\x02\x00\x06_start\x00\x03")),
		section(10, []byte{1}, sized(slices.Concat([]byte{0}, code, []byte{end})...)),
		section(11, []byte{1, 0, constant, 0, end, 8, 16, 0, 0, 0, 60, 0, 0, 0})) // at 0: a buffer of 60 bytes at 16
}

const (
	unreachable, loop, end, branch, branchIf, call, drop = 0x00, 0x03, 0x0b, 0x0c, 0x0d, 0x10, 0x1a
	grow, constant, notEqual                             = 0x40, 0x41, 0x47
)

var (
	read  = []byte{constant, 0, constant, 0, constant, 1, constant, 4, call, 0, drop}
	write = []byte{constant, 1, constant, 0, constant, 1, constant, 8, call, 1, drop}
)

func forever(body ...byte) []byte {
	return slices.Concat([]byte{loop, 0x40}, body, []byte{branch, 0, end})
}

func open(t *testing.T, binary []byte, digest string) (*Engine, error) {
	path := filepath.Join(t.TempDir(), "interpreter.wasm")
	if err := os.WriteFile(path, binary, 0o600); err != nil {
		t.Fatal(err)
	}
	e, err := Open(t.Context(), Options{Path: path, Digest: digest, Memory: 4 << 20})
	if err == nil {
		t.Cleanup(func() { _ = e.Close() })
	}
	return e, err
}

func run(ctx context.Context, t *testing.T, code []byte) (host.Output, error) {
	e, err := open(t, command(code...), host.Digest(command(code...)))
	if err != nil {
		t.Fatal(err)
	}
	return e.Run(ctx, &host.Request{Source: "one\ntwo\n", Limits: host.Limits{Output: 1000}})
}

func TestRun(t *testing.T) {
	out, err := run(t.Context(), t, slices.Concat(read, write, []byte{constant, 0, call, 2}))
	if err != nil || out.Failed() || out.Stdout != "one\ntwo\n" || out.Value.Text != "two" {
		t.Errorf("got %+v, %v", out, err)
	}
	for want, code := range map[string][]byte{
		"wasi/exit":        {constant, 3, call, 2},
		"run/output-limit": forever(write...),
		// It grows its memory until that is refused, and then gives up.
		"wasi/trap": {loop, 0x40, constant, 1, grow, 0, constant, 0x7f, notEqual, branchIf, 0, end, unreachable},
	} {
		if out, err := run(t.Context(), t, code); err != nil || !out.Failed() || out.Diagnostics[0].Code != want {
			t.Errorf("got %+v, %v; want %s", out, err, want)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := run(ctx, t, forever()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an endless loop gave %v", err)
	}
}

func TestOpen(t *testing.T) {
	for _, c := range []struct {
		binary       []byte
		digest, want string
	}{
		{command(), "", "add --digest " + host.Digest(command())},
		{command(), host.Digest(nil), "is not the pinned file"},
		{nil, host.Digest(nil), "cannot run as a WASI"},
		{command()[:8], host.Digest(command()[:8]), "no _start"},
	} {
		if _, err := open(t, c.binary, c.digest); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, err := open(t, command(), strings.ToUpper(host.Digest(command())[len("sha256:"):])); err != nil {
		t.Errorf("a digest as PowerShell prints it: %v", err)
	}
}
