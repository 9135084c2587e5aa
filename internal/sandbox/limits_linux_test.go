package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/config"
	"sluice/internal/sluicetest/limit"
)

func TestLimitsOfAServer(t *testing.T) {
	w := newWorld(t)
	limit.Holds(t, "Memory of a server's processes", func() {
		in := w.start(w.attempts("memory: 128MiB"))
		in.can("eat", "32")
		fmt.Fprintln(in.Stdin, "eat\t97")
		if err := in.Wait(); err == nil || !strings.Contains(err.Error(), "sandbox.memory of 128 MiB") {
			t.Error(err)
		}
	})
	limit.Holds(t, "Processes and threads of a server", func() {
		spec := w.spec("processes: 20", "sh", "-c", "test -w /proc/sys/kernel/pid_max && exit; while :; do sleep 60 & echo; done")
		spec.Stderr = nil
		if out, _ := io.ReadAll(w.start(spec).out); len(out) != 19 {
			t.Errorf("the shell started %d children", len(out))
		}
	})
	limit.Refuses(t, "Processes and threads of a server", 1_000_000, "from 1 to 1000000", func(n int) error {
		return config.Decode("", fmt.Append(nil, "processes: ", n), new(config.Sandbox))
	})
	limit.Holds(t, "Shared memory of a server with listed folders", func() {
		in := w.start(w.attempts("read: []"))
		in.can("sh", "fallocate -l 256MiB /dev/shm/full")
		in.cannot("write", "/dev/shm/more")
	})
	limit.Refuses(t, "An .npmrc file", 1<<20, "over the limit of 1 MiB", func(n int) error {
		w.put("src/.npmrc", strings.Repeat(";", n), 0o600)
		_, err := (&rules{Spec: Spec{Argv: []string{"npx", "server"}, Dir: w.dir + "/src"}}).fetchCommand()
		return err
	})
}

// pipes is a listener without sockets, so that time can be fake.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

// ask connects, and asks for a host that is not listed.
func (p pipes) ask(within time.Duration) (net.Conn, error) {
	ours, theirs := net.Pipe()
	p <- theirs
	_ = ours.SetDeadline(time.Now().Add(within))
	_, _ = io.WriteString(ours, "GET http://unlisted.invalid/ HTTP/1.1\r\nHost: unlisted.invalid\r\n\r\n")
	line, err := bufio.NewReader(ours).ReadString('\n')
	if err == nil && !strings.Contains(line, "403") {
		err = errors.New(line)
	}
	return ours, err
}

func TestLimitsOfTheProxy(t *testing.T) {
	serve := func(refused func(string), test func(*testing.T, pipes)) {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Minute) // for the proxy to shut down
			ln := make(pipes, 1)
			defer (&rules{Spec: Spec{Narrow: new(config.Sandbox), Refused: refused}}).serveProxy(ln)()
			test(t, ln)
		})
	}
	limit.Holds(t, "Connections through a server's proxy", func() {
		serve(nil, func(t *testing.T, ln pipes) {
			var last net.Conn
			for range 512 {
				conn, err := ln.ask(time.Second)
				must(t, err)
				defer conn.Close()
				last = conn
			}
			start := time.Now()
			time.AfterFunc(time.Second, func() { last.Close() })
			conn, err := ln.ask(time.Minute)
			if conn.Close(); err != nil || time.Since(start) != time.Second {
				t.Errorf("one more was answered after %v of fake time: %v", time.Since(start), err)
			}
		})
	})
	limit.Holds(t, "Refusals by a server's proxy", func() {
		var recorded atomic.Int64
		serve(func(string) { recorded.Add(1) }, func(t *testing.T, ln pipes) {
			for i := range 101 {
				conn, err := ln.ask(time.Second / 2)
				if conn.Close(); errors.Is(err, os.ErrDeadlineExceeded) != (i == 100) {
					t.Errorf("refusal %d: %v", i+1, err)
				}
			}
			if time.Sleep(time.Second); recorded.Load() != 101 {
				t.Errorf("%d were recorded", recorded.Load())
			}
		})
	})
	limit.Refuses(t, "A host and port asked of a server's proxy", 260, "up to 260 bytes", func(n int) error {
		w := httptest.NewRecorder()
		(&proxy{refused: func(string) {}}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://"+strings.Repeat("a", n-8)+".invalid", nil))
		if w.Code == http.StatusForbidden {
			return nil
		}
		return errors.New(w.Body.String())
	})
}
