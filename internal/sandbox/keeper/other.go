//go:build unix && !linux

package keeper

import "syscall"

// Here the plan's program is sandbox-exec, which does the confining.

func isolate(*Plan) ([]int, error) { return nil, nil }

func restrict(*Plan) error { return nil }

func memoryInUse() int64 { return 0 }

func serverAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func (s *server) signal(sig syscall.Signal) {
	if s.pid != 0 {
		_ = syscall.Kill(-s.pid, sig)
	}
}
