package keeper

import (
	"cmp"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// These have one value on amd64, arm64 and most other architectures.
const (
	sysOpenTree         = 428
	sysMoveMount        = 429
	sysCloseRange       = 436
	sysMountSetattr     = 442
	sysLandlockAddRule  = 445
	sysLandlockRestrict = 446

	oPath       = 0x200000
	atRecursive = 0x8000
	atCWD       = ^uintptr(99) // -100
)

// isolate furnishes the keeper's namespaces, and returns the proxy's listener if there is one.
func isolate(plan *Plan) (listener []int, err error) {
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // for ps, which would say "exe"
	// Files that Sluice's own parent left open would lead out of the sandbox.
	const onExec = 4
	_, _, _ = syscall.Syscall(sysCloseRange, 3, 1<<31-1, onExec)
	if !plan.Namespaces {
		return nil, nil
	}
	for _, do := range []func(*Plan) error{detach, freeze, hide, ownProc, noNesting} {
		if err := do(plan); err != nil {
			return nil, err
		}
	}
	if plan.OwnNetwork {
		return loopback(plan.Proxy)
	}
	return nil, nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	return step("mount "+target, syscall.Mount(source, target, kind, flags, options))
}

// detach keeps our mounts from the host, and lets the host's still arrive.
func detach(*Plan) error { return mount("", "/", "", syscall.MS_REC|syscall.MS_SLAVE, "") }

// noNesting denies the server a mount namespace of its own, in which it could
// shed the pins. The setting belongs to the keeper's user namespace.
func noNesting(*Plan) error {
	return os.WriteFile("/proc/sys/user/max_mnt_namespaces", []byte("0"), 0)
}

// freeze stops what Landlock does not: changes of mode, owner, times and attributes.
func freeze(plan *Plan) error {
	if !plan.Freeze {
		return nil
	}
	const clone, fromFD = 1, 4
	var copies []uintptr
	for _, path := range plan.Writable {
		fd, _, errno := syscall.Syscall(sysOpenTree, atCWD, uintptr(cString(path)), clone|atRecursive|syscall.O_CLOEXEC)
		if errno != 0 {
			return step("copy the mount of "+path, errno)
		}
		copies = append(copies, fd)
	}
	readOnly := [4]uint64{1}
	_, _, errno := syscall.Syscall6(sysMountSetattr, atCWD, uintptr(cString("/")), atRecursive,
		uintptr(unsafe.Pointer(&readOnly)), unsafe.Sizeof(readOnly), 0)
	for i := 0; errno == 0 && i < len(copies); i++ {
		_, _, errno = syscall.Syscall6(sysMoveMount, copies[i], uintptr(cString("")), atCWD, uintptr(cString(plan.Writable[i])), fromFD, 0)
	}
	if errno != 0 {
		return step("make the mounts read-only", errno)
	}
	return nil
}

func cString(s string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(s), 0)[0]) }

// hide covers each path with an empty, read-only folder or file. The first
// folder holds the scaffolding, under a second cover.
func hide(plan *Plan) error {
	if len(plan.Hide) == 0 {
		return nil
	}
	stage := plan.Hide[0]
	file, folder, root := stage+"/file", stage+"/folder", stage+"/root"
	err := mount("sluice", stage, "tmpfs", 0, "mode=700")
	if err != nil {
		return err
	}
	err = cmp.Or(os.WriteFile(file, nil, 0), os.Mkdir(folder, 0o555), os.Mkdir(root, 0o700))
	cover := func(fd string) error {
		if info, err := os.Stat(fd); err == nil && info.IsDir() {
			return mount(folder, fd, "", syscall.MS_BIND, "")
		}
		return mount(file, fd, "", syscall.MS_BIND, "")
	}
	// The kernel will not rename or remove what is a mount point anywhere in the
	// namespace. Mounting on a second view of the tree pins a folder without putting
	// a boundary in the server's own view, where it would make renames across it fail.
	err = cmp.Or(err, mount("/", root, "", syscall.MS_BIND|syscall.MS_REC, ""))
	for _, path := range plan.Pin {
		fd, openErr := syscall.Open(root+path, oPath|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
		err = cmp.Or(err, step("pin "+path, openErr), cover("/proc/self/fd/"+strconv.Itoa(fd)))
		_ = syscall.Close(fd)
	}
	for _, path := range plan.ReadOnly {
		err = cmp.Or(err, mount(path, path, "", syscall.MS_BIND, ""), seal(path))
	}
	for _, path := range append(plan.Hide[1:], stage) {
		err = cmp.Or(err, cover(path), seal(path))
	}
	return err
}

// seal makes a mount read-only. The flags that it inherited are locked, and must be repeated.
func seal(path string) error {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(path, &fs); err != nil {
		return step("examine "+path, err)
	}
	locked := uintptr(fs.Flags) & (syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC)
	return mount("", path, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY|locked, "")
}

func ownProc(plan *Plan) error {
	if !plan.OwnPIDs {
		return nil
	}
	const plain = syscall.MS_NOSUID | syscall.MS_NODEV
	if err := mount("proc", "/proc", "proc", plain|syscall.MS_NOEXEC, ""); err != nil || !plan.ReadProc {
		return err
	}
	// The ruleset was made outside, where these two mounts do not exist.
	const read, readWrite = 0xc, 0x1be
	if err := allow("/proc", read); err != nil || !plan.OwnShm {
		return err
	}
	return cmp.Or(mount("sluice", "/dev/shm", "tmpfs", plain, "size=256m"), allow("/dev/shm", readWrite))
}

// allow adds a Landlock rule.
func allow(path string, access uint64) error {
	fd, err := syscall.Open(path, oPath|syscall.O_CLOEXEC, 0)
	if err != nil {
		return step("open "+path, err)
	}
	rule := struct {
		access uint64
		fd     int32
	}{access, int32(fd)}
	if _, _, errno := syscall.Syscall6(sysLandlockAddRule, rulesetFD, 1, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return step("allow "+path, errno)
	}
	return nil
}

// loopback brings up the one interface of the server's network. Sluice accepts
// from the listener, and so is that network's only way out.
func loopback(proxy bool) ([]int, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, step("make a socket", err)
	}
	request := struct {
		name  [16]byte
		flags uint16
		_     [22]byte
	}{name: [16]byte{'l', 'o'}, flags: syscall.IFF_UP}
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return nil, step("bring up loopback", errno)
	}
	if !proxy {
		return nil, nil
	}
	address := &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: ProxyPort}
	return []int{fd}, step("listen for the proxy", cmp.Or(syscall.Bind(fd, address), syscall.Listen(fd, syscall.SOMAXCONN)))
}
