package cli

import (
	"os"
	"os/exec"
	"path/filepath"

	"sluice/internal/gate"
)

// selfCommand is how a person's shell reaches this binary and this home.
func selfCommand() string {
	line := "sluice"
	self, err := os.Executable()
	if found, _ := exec.LookPath(line); err == nil && !sameFile(found, self) {
		line = gate.ShellWord(self)
	}
	if dir := os.Getenv("SLUICE_HOME"); dir != "" {
		dir, _ = filepath.Abs(dir) // home.Find has done this already
		line = "SLUICE_HOME=" + gate.ShellWord(dir) + " " + line
	}
	return line
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
