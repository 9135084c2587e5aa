package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sluice/internal/config"
	"sluice/internal/sandbox/keeper"
)

// self still names the running binary after an upgrade has replaced its file.
func self() string { return "/proc/self/exe" }

// launch confines by namespaces where it may, and else by Landlock alone.
func (r *rules) launch(stdin, stdout *os.File) (*tree, error) {
	if r.Narrow.Unconfined {
		return r.keep(r.plan(), new(syscall.SysProcAttr), stdin, stdout, nil)
	}
	t, err := r.confine(nil, stdin, stdout)
	if forbidden, ok := errors.AsType[forbiddenError](err); ok {
		return r.confine(forbidden, stdin, stdout)
	}
	return t, err
}

// confine uses namespaces, unless it is told why they are forbidden.
func (r *rules) confine(forbidden error, stdin, stdout *os.File) (*tree, error) {
	abi, namespaces := landlockABI(), forbidden == nil
	if err := r.enforceable(forbidden, abi); err != nil {
		return nil, err
	}
	plan, attr := r.plan(), new(syscall.SysProcAttr)
	var means []string
	if namespaces {
		attr, means = r.isolate(plan), append(means, "namespaces")
	}
	ruleset, err := r.ruleset(abi, namespaces)
	if err != nil {
		return nil, fmt.Errorf("making its Landlock rules: %w", err)
	}
	if plan.Landlock = ruleset != nil; plan.Landlock {
		defer func() { _ = ruleset.Close() }()
		means = append(means, "Landlock")
	}
	plan.Freeze = plan.Freeze && plan.Landlock // a worker may have to do without
	if plan.Seccomp = r.seccomp(abi, namespaces); plan.Seccomp != "" {
		means = append(means, "seccomp")
	}
	t, err := r.keep(plan, attr, stdin, stdout, ruleset)
	if err == nil {
		t.means = strings.Join(means, ", ")
	}
	return t, err
}

func (r *rules) enforceable(forbidden error, abi int) error {
	n, namespaces := r.Narrow, forbidden == nil
	noNamespaces := fmt.Sprintf("user namespaces are forbidden (%v)", forbidden)
	// Read-only mounts stop truncation, which early Landlock does not.
	landlock := abi >= abiTruncate || namespaces && abi > 0
	bus, abstract := sessionBus()
	switch {
	case r.worker && !landlock:
		return r.gap("the kernel lacks Landlock, which confines the JavaScript worker")
	case r.worker:
		return nil
	case n.LimitsFiles() && !landlock:
		return unenforced("read and write", "the kernel's Landlock is missing or too old")
	case (n.LimitsFiles() || n.Network.Limited) && auditArch() == 0:
		return unenforced("read, write and network", "there is no seccomp filter for this processor")
	case len(n.Network.Hosts) > 0 && !namespaces:
		return unenforced("network", noNamespaces)
	case n.Memory != nil && !namespaces:
		return unenforced("memory", noNamespaces)
	case n.Processes != nil && !namespaces:
		return unenforced("processes", noNamespaces)
	case !namespaces && !landlock:
		return r.gap(noNamespaces + ", and the kernel's Landlock is missing or too old")
	case r.closesSockets():
		return nil
	case abstract && abi < abiScopes:
		return r.gap("the session bus, which leads to the keyring, is an abstract socket, and the kernel's Landlock is too old to close it")
	case !namespaces && abi < abiSockets && slices.ContainsFunc(bus, func(path string) bool { return resolve(path) != "" }):
		return r.gap(noNamespaces + ", and the kernel's Landlock is too old to close the session bus, which leads to the keyring")
	}
	return nil
}

// closesSockets reports whether the machine's Unix sockets are out of reach.
// Docker's, for one, would undo any limit on files or network.
func (r *rules) closesSockets() bool { return r.Narrow.LimitsFiles() || r.Narrow.Network.Limited }

// namespaceFlags is a variable so that tests can have them refused.
var namespaceFlags uintptr = unix.CLONE_NEWUSER | unix.CLONE_NEWNS

// isolate adds namespaces to a plan. The user namespace alone keeps the server
// from the memory, environment and files of every process outside it. By default
// there is no PID namespace, so that process ids mean what they mean to the user.
func (r *rules) isolate(plan *keeper.Plan) *syscall.SysProcAttr {
	n := r.Narrow
	plan.Namespaces, plan.OwnPIDs, plan.OwnNetwork = true, n.Narrows(), n.Network.Limited
	plan.Hide, plan.ReadOnly, plan.Pin = r.hidden, r.readOnly, r.pinned
	plan.Freeze, plan.Writable = n.LimitsFiles() && !slices.Contains(r.write, "/"), outermost(r.write)
	plan.ReadProc = n.LimitsFiles() && !r.worker
	plan.OwnShm = plan.Freeze && resolve("/dev/shm") == "/dev/shm" &&
		!slices.ContainsFunc(slices.Concat(r.read, r.write), func(path string) bool { return inside(path, "/dev/shm") })
	if plan.Proxy = len(n.Network.Hosts) > 0; plan.Proxy {
		plan.Env = withProxy(plan.Env, keeper.ProxyPort)
	}
	if n.Memory != nil {
		plan.Memory = int64(*n.Memory)
	}
	if n.Processes != nil {
		plan.Processes = int64(*n.Processes)
	}
	groups, _ := os.ReadFile("/proc/self/setgroups")
	attr := &syscall.SysProcAttr{
		Cloneflags:  namespaceFlags,
		UidMappings: sameIDs("uid_map", os.Geteuid()), GidMappings: sameIDs("gid_map", os.Getegid()),
		GidMappingsEnableSetgroups: os.Geteuid() == 0 && string(groups) == "allow\n",
		AmbientCaps:                []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_RESOURCE},
	}
	if plan.OwnPIDs {
		attr.Cloneflags |= unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	}
	if plan.OwnNetwork {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	return attr
}

// sameIDs maps ids to themselves: all that root has, and anyone else's own.
func sameIDs(file string, own int) (ids []syscall.SysProcIDMap) {
	if os.Geteuid() != 0 {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	text, _ := os.ReadFile("/proc/self/" + file)
	for line := range strings.Lines(string(text)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

// sessionBus lists the sockets that lead to the keyring, or to a service manager that would start a program outside.
func sessionBus() (paths []string, abstract bool) {
	paths, abstract = busSockets(os.Getenv("DBUS_SESSION_BUS_ADDRESS"))
	usual := fmt.Sprintf("/run/user/%d", os.Getuid())
	for _, dir := range []string{usual, cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), usual)} {
		paths = append(paths, dir+"/bus", dir+"/systemd/private")
	}
	return paths, abstract
}

// busSockets reads a list of D-Bus addresses.
func busSockets(addresses string) (paths []string, abstract bool) {
	for part := range strings.FieldsFuncSeq(addresses, func(r rune) bool { return strings.ContainsRune(":,;", r) }) {
		if path, ok := strings.CutPrefix(part, "path="); ok {
			path, _ = url.PathUnescape(path)
			paths = append(paths, path)
		}
		abstract = abstract || strings.HasPrefix(part, "abstract=")
	}
	return paths, abstract
}

func keyrings() []string {
	bus, _ := sessionBus()
	data := cmp.Or(os.Getenv("XDG_DATA_HOME"), config.ExpandHome("~/.local/share"))
	return append(bus, data+"/keyrings", data+"/kwalletd")
}

type mount struct{ device, root, point string }

// parseMounts reads the text of /proc/PID/mountinfo, whose fields only a space divides.
func parseMounts(text string) (mounts []mount) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	for line := range strings.Lines(text) {
		if f := strings.Split(line, " "); len(f) > 5 {
			mounts = append(mounts, mount{f[2], unescape(f[3]), unescape(f[4])})
		}
	}
	return mounts
}

// aliases finds the same files where their file system is mounted a second time.
func aliases(paths []string) (others []string) {
	text, _ := os.ReadFile("/proc/self/mountinfo")
	mounts := parseMounts(string(text))
	for _, path := range paths {
		var holder mount
		for _, m := range mounts {
			if inside(path, m.point) && len(m.point) >= len(holder.point) {
				holder = m
			}
		}
		file, _ := os.Stat(path) // what is missing is the same as nothing else
		onDevice := filepath.Join(holder.root, strings.TrimPrefix(path, holder.point))
		for _, m := range mounts {
			if m == holder || m.device != holder.device || !inside(onDevice, m.root) {
				continue
			}
			other := filepath.Join(m.point, strings.TrimPrefix(onDevice, m.root))
			if found, _ := os.Stat(other); os.SameFile(file, found) {
				others = append(others, other)
			}
		}
	}
	return others
}
