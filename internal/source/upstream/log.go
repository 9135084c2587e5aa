package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"sluice/internal/home"
	"sluice/internal/redact"
	"sluice/internal/visible"
)

const (
	// maxLog is the size at which a log is set aside. One older file is kept.
	maxLog     = 1 << 20
	maxLogLine = 8 << 10
)

// LogPath returns the file that holds a server's log.
func LogPath(h home.Home, source string) string {
	return filepath.Join(h.Logs(), url.QueryEscape(source)+".log")
}

// ReadLog returns what is kept of a server's log, oldest line first.
func ReadLog(h home.Home, source string) ([]byte, error) {
	older, err := os.ReadFile(LogPath(h, source) + ".1")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	newer, err := os.ReadFile(LogPath(h, source))
	if errors.Is(err, fs.ErrNotExist) && older != nil {
		err = nil
	}
	return append(older, newer...), err
}

// serverLog holds a server's stderr and our notes about it, redacted.
type serverLog struct {
	path   string
	echo   io.Writer
	redact func([]byte) []byte

	mu   sync.Mutex
	file *os.File
}

func (l *serverLog) notef(format string, args ...any) {
	l.write("sluice: ", fmt.Appendf(nil, format, args...))
}

// noise records what a server printed to stdout that was not MCP.
func (l *serverLog) noise(line []byte) { l.write("stdout: ", line) }

func (l *serverLog) write(label string, text []byte) {
	var stamped, plain []byte
	now := time.Now().Format(time.DateTime)
	for line := range bytes.Lines(l.redact(text)) { // before it is cut, or half a secret would stay
		shown := visible.Text(string(bytes.TrimRight(line[:min(len(line), maxLogLine)], "\r\n")))
		stamped = fmt.Appendf(stamped, "%s %s%s\n", now, label, shown)
		plain = fmt.Appendf(plain, "%s%s\n", label, shown)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A log that cannot be written must not stop its server.
	if l.echo != nil {
		_, _ = l.echo.Write(plain)
	}
	if l.open() == nil {
		_, _ = l.file.Write(stamped)
	}
}

// open makes file the current log, with room. Other processes write and rotate it too.
func (l *serverLog) open() (err error) {
	current, statErr := os.Stat(l.path)
	full := statErr == nil && current.Size() >= maxLog
	if l.file != nil {
		if own, err := l.file.Stat(); err == nil && statErr == nil && !full && os.SameFile(own, current) {
			return nil
		}
		_ = l.file.Close()
	}
	if full {
		_ = os.Rename(l.path, l.path+".1")
	}
	_ = os.MkdirAll(filepath.Dir(l.path), 0o700)
	l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

// Close closes the file.
func (l *serverLog) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return nil
	}
	file := l.file
	l.file = nil
	return file.Close()
}

// logStream is one process's stderr. It passes on whole lines, so that a
// secret written in two pieces is still found.
type logStream struct {
	log *serverLog

	mu      sync.Mutex
	partial []byte
}

func (l *serverLog) stream() *logStream { return &logStream{log: l} }

func (s *logStream) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partial = append(s.partial, b...)
	end := redact.Whole(s.partial)
	if len(s.partial) > maxLog {
		end = len(s.partial)
	}
	if end > 0 {
		s.log.write("", s.partial[:end])
		s.partial = bytes.Clone(s.partial[end:])
	}
	return len(b), nil
}

func (s *logStream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.partial) > 0 {
		s.log.write("", s.partial)
		s.partial = nil
	}
}
