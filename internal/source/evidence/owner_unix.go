//go:build unix

package evidence

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

func checkOwner(path string, info fs.FileInfo, most fs.FileMode) error {
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return fmt.Errorf("%s belongs to another user", path)
	}
	if perm := info.Mode().Perm(); perm&^most != 0 {
		return fmt.Errorf("%s has the unsafe permissions %04o; run chmod %o on it", path, perm, most)
	}
	return nil
}
