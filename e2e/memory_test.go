package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"sluice/internal/sluicetest/limit"
)

// memoryCap is the peak resident memory that a process under test may reach.
var memoryCap int64 = limit.MemoryCap

// waitCapped waits for a started command. It kills one that passes memoryCap, and fails the test.
func waitCapped(t *testing.T, cmd *exec.Cmd) {
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // callers read ProcessState
		close(ended)
	}()
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-ended:
			return
		case <-tick:
			if peak := peakMemory(cmd.Process.Pid); peak > memoryCap {
				t.Errorf("%.200q reached %d MiB, over the cap of %d", cmd.Args, peak>>20, memoryCap>>20)
				_ = cmd.Process.Kill() // it may have ended already
				<-ended
				return
			}
		}
	}
}

// peakMemory is 0 where there is no /proc. The figure that Wait returns will not
// do: it starts from the peak of the test binary, which started the process.
func peakMemory(pid int) (bytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(line, &bytes)
	return bytes << 10
}
