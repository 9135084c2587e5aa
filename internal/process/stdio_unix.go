//go:build unix

package process

import (
	"io/fs"
	"os"
	"syscall"
)

// Pollable returns f as a file that Go's poller serves, if it is a pipe or a
// socket. A blocking read holds its thread, so each message would have to wake
// another. Call restore before exit, since the mode is shared with the parent.
func Pollable(f *os.File) (_ *os.File, restore func()) {
	info, err := f.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return f, func() {}
	}
	if stderr, err := os.Stderr.Stat(); err == nil && os.SameFile(info, stderr) {
		return f, func() {} // others write there, and expect to block
	}
	fd, err := syscall.Dup(int(f.Fd()))
	if err != nil {
		return f, func() {}
	}
	syscall.CloseOnExec(fd)
	_ = syscall.SetNonblock(fd, true) // failing that, NewFile finds it blocking
	return os.NewFile(uintptr(fd), f.Name()), func() { _ = syscall.SetNonblock(fd, false) }
}
