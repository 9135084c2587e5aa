package keeper

import (
	"os"
	"strconv"
	"syscall"
)

func serverAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// signal reaches every descendant: the keeper adopts orphans, so none leaves its tree.
func (s *server) signal(sig syscall.Signal) {
	select {
	case <-s.childless:
		return
	default:
	}
	if sig == syscall.SIGKILL && s.pid != 0 { // at one stroke, which no forking outruns
		_ = syscall.Kill(-s.pid, sig)
	}
	for _, p := range descendants() {
		_ = syscall.Kill(p.pid, sig)
	}
}

// memoryInUse leaves out mapped files, which the kernel can drop. It is
// measured because RLIMIT_DATA and RLIMIT_AS count reservations, which keeps
// Node from starting, and cgroups need privileges.
func memoryInUse() (total int64) {
	for _, p := range descendants() {
		total += p.status.number("RssAnon") + p.status.number("RssShmem") + p.status.number("VmSwap")
	}
	return total << 10
}

type process struct {
	pid    int
	status status
}

func descendants() []process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			s := statusOf(entry.Name())
			parent := int(s.number("PPid"))
			children[parent] = append(children[parent], process{pid, s})
		}
	}
	tree := []process{{pid: os.Getpid()}}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].pid]...)
		delete(children, tree[i].pid)
	}
	return tree[1:]
}

// status is the text of /proc/PID/status, and empty if the process is gone.
type status string

func statusOf(pid string) status {
	text, _ := os.ReadFile("/proc/" + pid + "/status")
	return status(text)
}

func (s status) number(key string) (n int64) {
	key = "\n" + key + ":"
	for len(s) > len(key) && string(s[:len(key)]) != key {
		s = s[1:]
	}
	for i := len(key); i < len(s) && s[i] != '\n'; i++ {
		if '0' <= s[i] && s[i] <= '9' {
			n = n*10 + int64(s[i]-'0')
		}
	}
	return n
}
