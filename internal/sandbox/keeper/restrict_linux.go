package keeper

import (
	"cmp"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// restrict gives up, for the calling thread and its children, what the server must not have.
func restrict(plan *Plan) error {
	const setChildSubreaper, setNoNewPrivs, seccompFilter = 36, 38, 2
	if err := prctl(setChildSubreaper, 1); err != nil || plan.Seccomp == "" && !plan.Namespaces && !plan.Landlock {
		return step("adopt orphans", err)
	}
	err := step("limit processes", limitProcesses(plan.Processes))
	if plan.OwnPIDs { // root could raise the limit again
		err = cmp.Or(err, mount("/proc/sys", "/proc/sys", "", syscall.MS_BIND|syscall.MS_REC, ""), seal("/proc/sys"))
	}
	err = cmp.Or(err,
		step("drop capabilities", cmp.Or(prctl(setNoNewPrivs, 1), changeCapabilities(dropCapabilities))),
		// The keeper's other threads stay unconfined, so the server must not trace this one.
		step("refuse tracing", prctl(syscall.PR_SET_DUMPABLE, 0)),
	)
	if plan.Landlock {
		_, _, errno := syscall.Syscall(sysLandlockRestrict, rulesetFD, 0, 0)
		err = cmp.Or(err, step("apply Landlock", failure(errno)))
	}
	if program := []byte(plan.Seccomp); len(program) > 0 {
		filter := syscall.SockFprog{Len: uint16(len(program) / 8), Filter: (*syscall.SockFilter)(unsafe.Pointer(&program[0]))}
		_, _, errno := syscall.Syscall(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, seccompFilter, uintptr(unsafe.Pointer(&filter)))
		err = cmp.Or(err, step("apply seccomp", failure(errno)))
	}
	return err
}

func failure(errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

func prctl(option, value uintptr) error {
	_, _, errno := syscall.Syscall6(syscall.SYS_PRCTL, option, value, 0, 0, 0, 0)
	return failure(errno)
}

// capabilities holds 32 of the 64. The last set is the inheritable one.
type capabilities struct{ effective, permitted, _ uint32 }

func changeCapabilities(change func(*[2]capabilities)) error {
	header, sets := [2]uint32{0x20080522}, [2]capabilities{}
	_, _, errno := syscall.Syscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
	if errno == 0 {
		change(&sets)
		_, _, errno = syscall.Syscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
	}
	return failure(errno)
}

// dropCapabilities leaves root its everyday powers over files and users, and anyone else none.
// With no_new_privs, no program gets the rest back.
func dropCapabilities(sets *[2]capabilities) {
	// CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE, SYS_CHROOT, SETFCAP
	const everyday = 1<<0 | 1<<1 | 1<<3 | 1<<4 | 1<<5 | 1<<6 | 1<<7 | 1<<10 | 1<<18 | 1<<31
	kept := sets[0].permitted & everyday
	if os.Getuid() != 0 {
		kept = 0
	}
	*sets = [2]capabilities{{effective: kept, permitted: kept}}
}

// limitProcesses counts threads too, as the kernel does.
func limitProcesses(n int64) error {
	if n == 0 {
		return nil
	}
	if os.Getuid() != 0 {
		const rlimitNproc = 6 // counted for each user namespace
		limit := uint64(n + statusOf("self").number("Threads"))
		return syscall.Setrlimit(rlimitNproc, &syscall.Rlimit{Cur: limit, Max: limit})
	}
	// Root is exempt from that limit, so its PID namespace gets only n numbers: those from 300,
	// where they wrap round to. Before Linux 6.14 pid_max was the whole machine's, and only
	// user 0 could write it. Writing it as another user makes those kernels refuse.
	const first, same, nobody = 300, ^uintptr(0), 65534
	if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, same, nobody, same); errno != 0 {
		return errno
	}
	err := cmp.Or(
		changeCapabilities(func(sets *[2]capabilities) { sets[0].effective = sets[0].permitted }),
		os.WriteFile("/proc/sys/kernel/pid_max", strconv.AppendInt(nil, first+n, 10), 0),
		os.WriteFile("/proc/sys/kernel/ns_last_pid", strconv.AppendInt(nil, first, 10), 0),
	)
	_, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, same, 0, same)
	return step("as root this needs Linux 6.14", cmp.Or(err, failure(errno)))
}
