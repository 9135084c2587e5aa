//go:build unix && !linux

package sandbox

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// launch runs the server under a Seatbelt profile.
func (r *rules) launch(stdin, stdout *os.File) (t *tree, err error) {
	n, plan := r.Narrow, r.plan()
	switch missing := resolve(sandboxExec) == ""; {
	case n.Memory != nil || n.Processes != nil:
		return nil, unenforced("memory and processes", "this system has no such limits for a tree of processes")
	case missing && n.Narrows() && !r.worker:
		return nil, unenforced("read, write and network", "there is no "+sandboxExec)
	case missing || n.Unconfined:
		if err := r.gap("there is no " + sandboxExec); err != nil && !n.Unconfined {
			return nil, err
		}
		return r.keep(plan, new(syscall.SysProcAttr), stdin, stdout, nil)
	}
	port, stopProxy := 0, func() {}
	if len(n.Network.Hosts) > 0 {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		port, stopProxy = ln.Addr().(*net.TCPAddr).Port, r.serveProxy(ln)
		plan.Env = withProxy(plan.Env, port)
	}
	command := []string{"/usr/bin/true"}
	if !r.probe {
		command = append([]string{r.program}, r.Argv[1:]...)
	}
	plan.Path, plan.Argv = sandboxExec, slices.Concat([]string{sandboxExec}, r.profile(port), command)
	if t, err = r.keep(plan, new(syscall.SysProcAttr), stdin, stdout, nil); err != nil {
		stopProxy()
		return nil, err
	}
	t.means, t.stopProxy = "Seatbelt", stopProxy
	return t, nil
}

// profile returns the arguments of sandbox-exec. The last rule that matches wins.
// Paths travel as parameters, so that none is read as part of the profile.
func (r *rules) profile(proxyPort int) (args []string) {
	lines := []string{"(version 1)", "(allow default)"}
	each := func(rule, filter string, paths []string) {
		for _, path := range paths {
			if path != "" {
				name := fmt.Sprintf("P%d", len(args))
				args = append(args, "-D", name+"="+path)
				lines = append(lines, fmt.Sprintf("(%s (%s (param %q)))", rule, filter, name))
			}
		}
	}
	if r.Narrow.LimitsFiles() {
		lines = append(lines, "(deny file-read-data file-write*)", `(allow file-read-data (literal "/"))`,
			`(allow file-read-data file-write-data (regex #"^/dev/(null|zero|u?random|dtracehelper|fd/[0-9]+)$"))`)
		each("allow file-read-data", "subpath", slices.Concat(r.read, r.write))
		each("allow file-write*", "subpath", r.write)
	}
	if r.Narrow.Network.Limited {
		lines = append(lines, "(deny network*)")
	} else if r.Narrow.LimitsFiles() {
		lines = append(lines, "(deny network-outbound (remote unix-socket))", `(allow network-outbound (literal "/private/var/run/mDNSResponder"))`)
	}
	each("allow network*", "subpath", r.write)
	if proxyPort != 0 {
		lines = append(lines, fmt.Sprintf(`(allow network-outbound (remote tcp "localhost:%d"))`, proxyPort))
	}
	if r.Narrow.Narrows() { // each would start a program outside the sandbox
		lines = append(lines, "(deny appleevent-send lsopen job-creation)")
	}
	each("deny file-read* file-write*", "subpath", r.hidden)
	each("deny file-write*", "literal", r.readOnly)
	each("deny file-write-unlink", "literal", r.pinned)
	lines = append(lines,
		`(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))`,
		"(deny process-info* mach-priv-task-port)", "(allow process-info* (target same-sandbox))",
		`(deny sysctl-read (sysctl-name-prefix "kern.procargs"))`)
	return append(args, "-p", strings.Join(lines, "\n"))
}
