package keeper

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The keeper is quick and small only while it is entered before the rest of the binary is initialised.
func TestKeeperNeedsNoUnicode(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || strings.Contains(string(out), "\nunicode\n") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestStatus(t *testing.T) {
	if got := statusOf("self").number("PPid"); got != int64(os.Getppid()) {
		t.Errorf("the parent is %d, want %d", got, os.Getppid())
	}
	for key, want := range map[string]int64{"Pid": 7, "RssAnon": 120, "VmSwap": 0} {
		if got := status("Name:\tPid: 9\nPPid:\t1\nPid:\t7\nRssAnon:\t  120 kB\n").number(key); got != want {
			t.Errorf("%s is %d, want %d", key, got, want)
		}
	}
}
