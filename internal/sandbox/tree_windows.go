package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// tree is a job object. Windows ends its processes when the last handle closes, as it does when Sluice dies.
type tree struct {
	means string
	cmd   *exec.Cmd
	kill  func()
}

func (r *rules) launch(stdin, stdout *os.File) (*tree, error) {
	const why = "Sluice has no confinement for Windows"
	if !r.worker && (r.Narrow.LimitsFiles() || r.Narrow.Network.Limited) {
		return nil, unenforced("read, write and network", why)
	}
	if err := r.gap(why); err != nil && !r.Narrow.Unconfined {
		return nil, err
	}
	job, err := r.job()
	if err != nil {
		return nil, err
	}
	t := &tree{means: "a job object", kill: sync.OnceFunc(func() {
		_, _ = windows.TerminateJobObject(job, 1), windows.CloseHandle(job)
	})}
	if r.probe {
		return t, nil
	}
	t.cmd = &exec.Cmd{
		Path: r.program, Args: append([]string{r.program}, r.Argv[1:]...), Env: append([]string{}, r.Env...), Dir: r.Dir,
		Stdin: stdin, Stdout: stdout, Stderr: r.Stderr, WaitDelay: time.Second,
		// Suspended, so that it starts no child before it is in the job.
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW},
	}
	if t.cmd.SysProcAttr.CmdLine, err = batchLine(t.cmd.Args); err == nil {
		err = t.cmd.Start()
	}
	if err == nil {
		if err = enlist(job, t.cmd.Process); err != nil {
			_, _ = t.cmd.Process.Kill(), t.cmd.Wait()
		}
	}
	if err != nil {
		t.kill()
		return nil, err
	}
	return t, nil
}

// batchLine quotes for cmd.exe, which runs a batch file such as npx.cmd and would
// take & or | in an argument for its own. For other programs it returns "".
func batchLine(argv []string) (string, error) {
	if ext := strings.ToLower(filepath.Ext(argv[0])); ext != ".cmd" && ext != ".bat" {
		return "", nil
	}
	var words []string
	for _, arg := range argv {
		if strings.ContainsAny(arg, "\"%\r\n") {
			return "", errors.New(`a batch file cannot safely take an argument with ", % or a line break; run the program behind it instead`)
		}
		words = append(words, `"`+arg+arg[len(strings.TrimRight(arg, `\`)):]+`"`)
	}
	return strings.Join(words, " "), nil
}

func (r *rules) job() (windows.Handle, error) {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	basic := &limits.BasicLimitInformation
	basic.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if r.Narrow.Memory != nil {
		basic.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
		limits.JobMemoryLimit = uintptr(*r.Narrow.Memory)
	}
	if r.Narrow.Processes != nil {
		basic.LimitFlags |= windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
		basic.ActiveProcessLimit = uint32(*r.Narrow.Processes)
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

func enlist(job windows.Handle, process *os.Process) (err error) {
	handleErr := process.WithHandle(func(handle uintptr) {
		if err = windows.AssignProcessToJobObject(job, windows.Handle(handle)); err != nil {
			return
		}
		if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(handle); status != 0 {
			err = windows.NTStatus(status)
		}
	})
	return errors.Join(handleErr, err)
}

// terminate kills, because Windows has no gentler request for a process without a console.
func (t *tree) terminate() { t.kill() }

func (t *tree) wait() error {
	defer t.kill()
	if t.cmd == nil {
		return nil
	}
	_ = t.cmd.Wait() // the status tells all
	if code := t.cmd.ProcessState.ExitCode(); code != 0 {
		return &ExitError{code, fmt.Sprintf("exit status %d", code)}
	}
	return nil
}
