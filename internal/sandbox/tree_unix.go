//go:build unix

package sandbox

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sluice/internal/sandbox/keeper"
)

// tree is Sluice's hold on a keeper.
type tree struct {
	means   string
	keeper  *exec.Cmd
	control *net.UnixConn
	replies *bufio.Reader
	// group is the server's process group, or 0 if it has a PID namespace.
	group     int
	memory    string
	stopProxy func()
}

// forbiddenError says why a keeper could not have or use its namespaces.
type forbiddenError struct{ error }

func (r *rules) plan() *keeper.Plan {
	return &keeper.Plan{Path: r.program, Dir: r.Dir, Argv: r.Argv, Env: r.Env}
}

// keep starts a keeper, and returns once that has started the server.
func (r *rules) keep(plan *keeper.Plan, attr *syscall.SysProcAttr, stdin, stdout, ruleset *os.File) (*tree, error) {
	control, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	planR, planW, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, control.Close(), theirs.Close())
	}
	attr.Setsid = true // no signal meant for Sluice, and no terminal to type into
	cmd := &exec.Cmd{
		Path: self(), Args: []string{keeper.Name}, Env: []string{"GOMAXPROCS=1"}, Dir: "/", SysProcAttr: attr,
		Stdin: stdin, Stdout: stdout, Stderr: r.Stderr, ExtraFiles: []*os.File{theirs, planR, ruleset}, WaitDelay: time.Second,
	}
	err = cmd.Start()
	_, _ = theirs.Close(), planR.Close()
	if err != nil {
		_, _ = control.Close(), planW.Close()
		if plan.Namespaces {
			return nil, forbiddenError{cmp.Or(errors.Unwrap(err), err)}
		}
		return nil, err
	}
	_, _ = planW.Write(plan.Encode()) // a failure shows in the reply
	_ = planW.Close()

	t := &tree{keeper: cmd, control: control, replies: bufio.NewReader(control), stopProxy: func() {}}
	kind, rights := make([]byte, 1), make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, _ := control.ReadMsgUnix(kind, rights)
	switch line := t.line(); kind[0] {
	case keeper.Started:
		if !plan.OwnPIDs {
			t.group, _ = strconv.Atoi(line)
		}
		if plan.Proxy {
			err = t.takeListener(r, rights[:n])
		}
	case keeper.Forbidden:
		err = forbiddenError{errors.New(line)}
	case keeper.Failed:
		err = r.explain(line)
	default:
		err = errors.New("its keeper ended before it could")
	}
	if err != nil {
		t.kill()
		_ = t.wait()
		return nil, err
	}
	if r.Narrow.Memory != nil {
		t.memory = r.Narrow.Memory.String()
	}
	return t, nil
}

// explain adds the likely cause to what exec says about a program that is known to exist.
func (r *rules) explain(failure string) error {
	switch failure {
	case syscall.ENOENT.Error():
		return fmt.Errorf("the interpreter or loader that %s names is missing; check its #! line, and that its lines do not end in CRLF", r.program)
	case syscall.ENOEXEC.Error():
		return fmt.Errorf("%s is not a program for this machine; a script needs a #! line", r.program)
	}
	return errors.New(failure)
}

func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control")
	conn, err := net.FileConn(ours)
	if err = errors.Join(err, ours.Close()); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

func (t *tree) takeListener(r *rules, rights []byte) error {
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) == 0 {
		return errors.New("the proxy's listener did not arrive")
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fds[0]), "proxy")
	ln, err := net.FileListener(file)
	if err == nil {
		t.stopProxy = r.serveProxy(ln)
	}
	return errors.Join(err, file.Close())
}

func (t *tree) line() string {
	line, _ := t.replies.ReadString('\n')
	return strings.TrimSuffix(line, "\n")
}

func (t *tree) terminate() { _, _ = t.control.Write([]byte{0}) }

func (t *tree) kill() {
	_ = t.control.CloseWrite()
	_ = t.keeper.Process.Signal(syscall.SIGCONT) // in case the server stopped it
	_ = t.control.SetReadDeadline(time.Now().Add(5 * time.Second))
}

func (t *tree) wait() error {
	kind, err := t.replies.ReadByte()
	number, _ := strconv.Atoi(t.line())
	if err != nil { // the keeper was killed or is stuck, so do what we can without it
		_ = t.keeper.Process.Kill()
		if t.group > 0 {
			_ = syscall.Kill(-t.group, syscall.SIGKILL)
		}
		number = int(syscall.SIGKILL)
	}
	_, _ = t.keeper.Wait(), t.control.Close()
	t.stopProxy()
	switch status := syscall.WaitStatus(number); {
	case kind == keeper.OutOfMemory:
		return &ExitError{-1, "killed for using more than its sandbox.memory of " + t.memory}
	case status.Signaled():
		return &ExitError{-1, "signal: " + status.Signal().String()}
	case status.ExitStatus() != 0:
		return &ExitError{status.ExitStatus(), fmt.Sprintf("exit status %d", status.ExitStatus())}
	}
	return nil
}
