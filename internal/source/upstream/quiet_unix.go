//go:build unix

package upstream

import (
	"errors"
	"net"
	"syscall"
)

// quiet reports whether an idle connection is still open, with nothing to read.
func quiet(c net.Conn) (open bool) {
	socket, ok := c.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Read(func(fd uintptr) bool {
		var b [1]byte
		_, err := syscall.Read(int(fd), b[:])
		open = errors.Is(err, syscall.EAGAIN)
		return true
	}) == nil && open
}
