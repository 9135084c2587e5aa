// Package wasi runs source through an interpreter that the user supplies as a
// WASI command. Each run is a new instance with no files, network or environment.
package wasi

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"sluice/internal/source/code/host"
)

// Placeholder is the argument that stands for the source. Without one, the source is standard input.
const Placeholder = "{source}"

const maxFile = 256 << 20

// Options describe an interpreter.
type Options struct {
	Path string
	// Digest is the SHA-256 that the file must have.
	Digest string
	// Args follow the program's name.
	Args    []string
	Profile string
	Memory  int64
}

// Engine implements host.Engine.
type Engine struct {
	options Options
	runtime wazero.Runtime
	module  wazero.CompiledModule
}

// Open checks the interpreter against its digest, and compiles it.
func Open(ctx context.Context, o Options) (*Engine, error) {
	if info, err := os.Stat(o.Path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFile) {
		return nil, fmt.Errorf("%s is not a file of up to %d MiB", o.Path, maxFile>>20)
	}
	binary, err := os.ReadFile(o.Path)
	if err != nil {
		return nil, err
	}
	want := "sha256:" + strings.TrimPrefix(strings.ToLower(o.Digest), "sha256:")
	switch got := host.Digest(binary); {
	case o.Digest == "":
		return nil, fmt.Errorf("%s is not pinned; if it is the file that you trust, add --digest %s", o.Path, got)
	case got != want:
		return nil, fmt.Errorf("%s is not the pinned file: its digest is %s", o.Path, got)
	}
	o.Digest = want
	const page = 64 << 10
	settings := wazero.NewRuntimeConfig().WithCloseOnContextDone(true).WithMemoryLimitPages(uint32(o.Memory / page))
	e := &Engine{options: o, runtime: wazero.NewRuntimeWithConfig(ctx, settings)}
	if err := e.compile(ctx, binary); err != nil {
		return nil, errors.Join(fmt.Errorf("%s cannot run as a WASI preview 1 command: %w", o.Path, err), e.Close())
	}
	return e, nil
}

func (e *Engine) compile(ctx context.Context, binary []byte) (err error) {
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, e.runtime); err != nil {
		return err
	}
	if e.module, err = e.runtime.CompileModule(ctx, binary); err != nil {
		return err
	}
	for _, f := range e.module.ImportedFunctions() {
		if module, name, _ := f.Import(); module != wasi_snapshot_preview1.ModuleName {
			return fmt.Errorf("it imports %s.%s", module, name)
		}
	}
	if e.module.ExportedFunctions()["_start"] == nil {
		return errors.New("it exports no _start")
	}
	return nil
}

// Close frees the compiled interpreter.
func (e *Engine) Close() error { return e.runtime.Close(context.Background()) }

// Describe implements host.Engine.
func (e *Engine) Describe() host.Descriptor {
	return host.Descriptor{
		Backend: "wazero", Build: e.options.Digest, Version: fmt.Sprintf("%.60s", filepath.Base(e.options.Path)),
		Profiles: []string{e.options.Profile}, Operations: []string{host.RuntimeGet, host.Eval},
	}
}

// Run implements host.Engine. The value is the last line printed, as in a REPL.
func (e *Engine) Run(ctx context.Context, req *host.Request) (host.Output, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	room := &room{left: req.Limits.Output, full: stop}
	stdout, stderr := &stream{room: room}, &stream{room: room}
	args, stdin := append([]string{filepath.Base(e.options.Path)}, e.options.Args...), req.Source
	if i := slices.Index(args, Placeholder); i > 0 {
		args[i], stdin = req.Source, ""
	}
	// Sleep is left as wazero's, which returns at once and so cannot outlast a cancel.
	instance, err := e.runtime.InstantiateModule(running, e.module, wazero.NewModuleConfig().WithName("").WithArgs(args...).
		WithStdin(strings.NewReader(stdin)).WithStdout(stdout).WithStderr(stderr).
		WithSysWalltime().WithSysNanotime().WithRandSource(rand.Reader))
	if err == nil {
		err = instance.Close(ctx)
	}
	var out host.Output
	switch exit, exited := errors.AsType[*sys.ExitError](err); {
	case ctx.Err() != nil:
		return out, ctx.Err()
	case room.left < 0:
		return host.TooLarge(req.Limits.Output), nil
	case exited:
		out = host.Failure("wasi/exit", "the interpreter ended with exit status %d", exit.ExitCode())
	case err != nil:
		out = host.Failure("wasi/trap", "%v", err)
	}
	out.Stdout, out.Stderr = stdout.text(), stderr.text()
	if printed := strings.TrimRight(out.Stdout, "\r\n"); err == nil && printed != "" {
		out.Value = &host.Value{Text: printed[strings.LastIndexByte(printed, '\n')+1:]}
	}
	return out, nil
}

// room is the output that a run may still make.
type room struct {
	left int
	full func()
}

type stream struct {
	room *room
	kept bytes.Buffer
}

func (s *stream) Write(p []byte) (int, error) {
	if s.room.left -= len(p); s.room.left < 0 {
		s.room.full()
		return 0, errors.New("too much output")
	}
	return s.kept.Write(p)
}

func (s *stream) text() string { return strings.ToValidUTF8(s.kept.String(), "\uFFFD") }
