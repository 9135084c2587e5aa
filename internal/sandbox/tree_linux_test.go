package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// stubborn leaves descendants that ignore TERM, one of them an orphan in a session
// of its own. All hold stdout, so its end shows that all are gone.
const stubborn = `trap "" TERM HUP; (setsid sh -c 'echo ready; exec sleep 100' &); sleep 100 & `

func drained(t *testing.T, stdout io.ReadCloser) {
	t.Helper()
	must(t, stdout.(*os.File).SetReadDeadline(time.Now().Add(30*time.Second)))
	if _, err := io.ReadAll(stdout); err != nil {
		t.Fatalf("a descendant is still alive: %v", err)
	}
}

func TestTreeEnds(t *testing.T) {
	for _, narrow := range []string{"", "network: none", "unconfined: true"} {
		w := newWorld(t)
		in := w.start(w.spec(narrow, "sh", "-c", stubborn+"wait"))
		in.line()
		in.Kill()
		drained(t, in.Stdout)

		in = w.start(w.spec(narrow, "sh", "-c", stubborn+"read line; exit 3"))
		in.line()
		in.Stop()
		if exit, ok := errors.AsType[*ExitError](in.Wait()); !ok || exit.ExitCode() != 3 {
			t.Errorf("ended with %v", in.Wait())
		}
		drained(t, in.Stdout)
	}
}

func TestTreeEndsWhenSluiceIsKilled(t *testing.T) {
	w := newWorld(t)
	binary, _ := os.Executable()
	witness, held, err := os.Pipe()
	must(t, err)
	defer func() { _ = witness.Close() }()
	sluice := exec.Command(binary, "sluice", w.home.StateDir, "sh", "-c", "exec >&2; "+stubborn+"wait")
	sluice.Stderr = held
	must(t, errors.Join(sluice.Start(), held.Close()))
	_, err = bufio.NewReader(witness).ReadString('\n')
	must(t, errors.Join(err, sluice.Process.Kill()))
	_ = sluice.Wait()
	drained(t, witness)
}

func TestStopAsksBeforeItKills(t *testing.T) {
	w := newWorld(t)
	in := w.start(w.spec("", "sh", "-c", `sh -c 'trap "sleep 0.1; echo tidy; exit" TERM; echo ready; sleep 100 & wait'; true`))
	in.line()
	in.Stop()
	if in.line() != "tidy" {
		t.Error("the server under the wrapper had no time to tidy up")
	}
}

func TestTreeEndsWhenKeeperIsKilled(t *testing.T) {
	w := newWorld(t)
	in := w.start(w.spec("", "sh", "-c", "sleep 100 & echo ready; wait"))
	in.line()
	must(t, in.tree.keeper.Process.Kill())
	drained(t, in.Stdout)
	if in.Wait() == nil {
		t.Error("a killed server counts as a clean exit")
	}
}

func TestPipesAreDirectAndNothingElseIsInherited(t *testing.T) {
	w := newWorld(t)
	for _, narrow := range []string{"", "{write: [src], network: [localhost]}"} {
		in := w.start(w.spec(narrow, "sh", "-c", "readlink /proc/self/fd/0 /proc/self/fd/1; echo $(ls /proc/self/fd)"))
		for _, pipe := range []*os.File{in.Stdin.(*os.File), in.Stdout.(*os.File)} {
			must(t, pipe.SetDeadline(time.Time{})) // fails unless the runtime polls it
			info, err := pipe.Stat()
			must(t, err)
			if got, want := in.line(), fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino); got != want {
				t.Errorf("the server has %s, and we have %s", got, want)
			}
		}
		if files := in.line(); files != "0 1 2 3" { // the last is ls's own
			t.Errorf("inherited %s", files)
		}
	}
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	w := newWorld(t)
	for command, want := range map[string]string{
		"no-such-server": "cannot start no-such-server: executable file not found",
		"sh -c true":     "arguments go in args",
		"./missing":      "there is no file " + w.dir + "/missing",
		"./src/file":     "not a program that you may run",
		w.put("crlf", "#!/bin/sh\r\ntrue\r\n", 0o700):   "CRLF",
		w.put("bare", "true\n", 0o700):                  "needs a #! line",
		w.put("state/sluice/run", "#!/bin/sh\n", 0o700): "in Sluice's home",
	} {
		w.refuses(w.spec("", command), want)
	}
	w.refuses(w.spec("write: [absent]", "true"), "does not exist")
	w.refuses(w.spec("read: [state/sluice]", "true"), "stays hidden")
	spec := w.spec("", "true")
	spec.Dir += "/absent"
	w.refuses(spec, "working folder")
}
