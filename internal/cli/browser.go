package cli

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// openBrowser shows an http or https page, and reports whether there seems to be a browser to show it in.
func openBrowser(page string) bool {
	argv := strings.Fields(os.Getenv("BROWSER"))
	if _, err := exec.LookPath(os.Getenv("BROWSER")); err == nil { // a path may have spaces
		argv = []string{os.Getenv("BROWSER")}
	}
	switch {
	case len(argv) > 0:
	case os.Getenv("SSH_CONNECTION") != "":
		return false
	case runtime.GOOS == "darwin":
		argv = []string{"open"}
	case runtime.GOOS == "windows":
		argv = []string{"rundll32", "url.dll,FileProtocolHandler"}
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		argv = []string{"xdg-open"}
	default:
		return false
	}
	cmd := exec.Command(argv[0], append(argv[1:], page)...)
	if cmd.Start() != nil {
		return false
	}
	go cmd.Wait() //nolint:errcheck // the caller has printed the address too
	return true
}
