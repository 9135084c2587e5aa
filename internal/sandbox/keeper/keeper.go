//go:build unix

package keeper

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == Name {
		keep()
		syscall.Exit(0)
	}
}

func say(kind byte, line string, files ...int) {
	var rights []byte
	if len(files) > 0 {
		rights = syscall.UnixRights(files...)
	}
	_ = syscall.Sendmsg(controlFD, append([]byte{kind}, line+"\n"...), rights, nil, 0) // Sluice may be gone
}

func keep() {
	for fd := controlFD; fd <= rulesetFD; fd++ {
		syscall.CloseOnExec(fd)
	}
	var plan Plan
	data, err := io.ReadAll(os.NewFile(planFD, "plan"))
	if err = errors.Join(err, plan.Decode(string(data))); err != nil {
		say(Failed, err.Error())
		return
	}
	listener, err := isolate(&plan)
	if err != nil {
		say(Forbidden, err.Error())
		return
	}

	quit, terminate := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(quit, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() { // a byte from Sluice asks the tree to end, and the end of the stream kills it
		for {
			if n, err := syscall.Read(controlFD, make([]byte, 1)); n > 0 {
				terminate <- struct{}{}
			} else if !errors.Is(err, syscall.EINTR) {
				quit <- syscall.SIGKILL
				return
			}
		}
	}()

	if plan.Processes > 0 {
		reserveThreads(6)
	}
	s := &server{started: make(chan error), ended: make(chan struct{}), childless: make(chan struct{})}
	go s.run(&plan)
	if err := <-s.started; err != nil {
		say(Failed, err.Error())
		return
	}
	for fd := range 3 { // or Sluice would not see the server close them
		_ = syscall.Close(fd)
	}
	say(Started, strconv.Itoa(s.pid), listener...)
	verdict := s.watch(plan.Memory, terminate, quit)
	s.kill()
	say(verdict, strconv.Itoa(int(s.status)))
}

// reserveThreads leaves the runtime n idle threads. The limit on processes binds the
// keeper too, which would crash if it needed one while the server had all the rest.
func reserveThreads(n int) {
	ready, release := make(chan struct{}), make(chan struct{})
	for range n {
		go func() {
			runtime.LockOSThread()
			ready <- struct{}{}
			<-release
			runtime.UnlockOSThread()
			ready <- struct{}{}
		}()
		<-ready
	}
	close(release)
	for range n {
		<-ready
	}
}

type server struct {
	pid              int
	status           syscall.WaitStatus
	started          chan error
	ended, childless chan struct{}
}

// run starts the server, and reaps it and every orphan. Confinement belongs to a
// thread and passes to its children, so this thread alone takes it on.
func (s *server) run(plan *Plan) {
	runtime.LockOSThread()
	err := restrict(plan)
	if err == nil && plan.Path != "" {
		s.pid, err = syscall.ForkExec(plan.Path, plan.Argv, &syscall.ProcAttr{
			Dir: plan.Dir, Env: plan.Env, Files: []uintptr{0, 1, 2}, Sys: serverAttr(),
		})
	}
	s.started <- err
	if s.pid == 0 {
		close(s.ended)
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == s.pid {
			s.status = status
			close(s.ended)
		} else if errors.Is(err, syscall.ECHILD) {
			close(s.childless)
			return
		}
	}
}

// watch returns when it is time to kill what is left.
func (s *server) watch(memory int64, terminate <-chan struct{}, quit <-chan os.Signal) byte {
	var tick <-chan time.Time
	if memory > 0 {
		tick = time.Tick(25 * time.Millisecond)
	}
	for over := s.ended; ; {
		select {
		case <-over:
			return Ended
		case <-quit:
			return Ended
		case <-terminate:
			s.signal(syscall.SIGTERM)
			over = s.childless // a shell wrapper dies at once, while the server under it tidies up
		case <-tick:
			if memoryInUse() > memory {
				return OutOfMemory
			}
		}
	}
}

// kill goes round again for whatever was forked in the meantime.
func (s *server) kill() {
	for pause := time.Millisecond; pause < 4*time.Second; pause *= 2 {
		s.signal(syscall.SIGKILL)
		select {
		case <-s.childless:
			return
		case <-time.After(pause):
		}
	}
	s.status = syscall.WaitStatus(syscall.SIGKILL)
}

// step names what failed.
func step(what string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(what + ": " + err.Error())
}
