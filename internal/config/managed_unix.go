//go:build unix

package config

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// ManagedDir holds the administrator's files.
const ManagedDir = "/etc/sluice"

func checkAdministrators(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	// In a sticky folder, others can add files but not replace root's.
	sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0
	if info.Sys().(*syscall.Stat_t).Uid != 0 {
		return fmt.Errorf("%s does not belong to root; chown it", path)
	} else if info.Mode()&0o022 != 0 && !sticky {
		return fmt.Errorf("%s can be written by others than root; chmod go-w it", path)
	}
	return nil
}
