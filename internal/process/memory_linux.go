package process

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// shedStartup unmaps the binary's read-only pages. Starting touches a little of
// every library, most of which a gateway never runs again, and the kernel maps
// far more than is touched. The pages in use come back from the page cache.
func shedStartup() {
	self, _ := os.Readlink("/proc/self/exe")
	maps, _ := os.ReadFile("/proc/self/maps") // without either, nothing matches
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err != nil || !strings.HasSuffix(line, " "+self+"\n") {
			continue
		}
		// Where a loader has been at work, read-only data holds relocations that the file lacks.
		if mode == "r-xp" || mode == "r--p" && !strings.Contains(string(maps), "/ld-") && uint64(start) < 1<<28 {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
