package upstream

import (
	"errors"
	"net"
	"os"
	"time"
)

// quiet reports whether an idle connection is still open, with nothing to read.
func quiet(c net.Conn) bool {
	if c.SetReadDeadline(time.Now().Add(100*time.Microsecond)) != nil {
		return false
	}
	_, err := c.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Time{}) == nil
}
