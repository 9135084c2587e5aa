package sandbox

import (
	"encoding/binary"
	"runtime"

	"golang.org/x/sys/unix"
)

// auditArch returns 0 for a processor that the filter was not written for.
func auditArch() uint32 {
	return map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64}[runtime.GOARCH]
}

// Offsets in the kernel's seccomp_data. An argument's is that of its low half.
const (
	atCall = 0
	atArch = 4
	atArg0 = 16
	atArg1 = 24
)

const (
	permit  = unix.SECCOMP_RET_ALLOW
	deny    = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	unknown = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// seccomp returns a BPF program that refuses the system calls which lead round the other guards.
func (r *rules) seccomp(abi int, namespaces bool) string {
	if auditArch() == 0 {
		return ""
	}
	foreign := uint32(permit) // 32-bit programs number their calls differently
	refused := []uint32{unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_BPF}
	if r.Narrow.Narrows() {
		foreign = unknown
		refused = append(refused, unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV)
	}
	if r.worker {
		refused = append(refused, unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_UNSHARE)
	}
	const x32 = 0x40000000
	var p program
	p.load(atArch)
	p.jump(unix.BPF_JEQ, auditArch(), 1, 0)
	p.answer(foreign)
	p.load(atCall)
	p.jump(unix.BPF_JGE, x32, 0, 1)
	p.answer(foreign)
	p.match(refused, deny)
	p.byArgument(unix.SYS_IOCTL, atArg1, []uint32{unix.TIOCSTI, unix.TIOCLINUX}, deny, permit)
	if r.closesSockets() {
		var families []uint32
		if namespaces || !r.Narrow.Network.Limited {
			families = []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
		}
		if abi >= abiSockets { // Landlock tells the server's own sockets from the machine's
			families = append(families, unix.AF_UNIX)
		} else { // one end of a datagram pair can be sent anywhere
			const stream, packets, flags = unix.SOCK_STREAM, unix.SOCK_SEQPACKET, unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
			p.byArgument(unix.SYS_SOCKETPAIR, atArg1, []uint32{
				stream, stream | unix.SOCK_CLOEXEC, stream | unix.SOCK_NONBLOCK, stream | flags, packets, packets | unix.SOCK_CLOEXEC,
			}, permit, deny)
		}
		p.byArgument(unix.SYS_SOCKET, atArg0, families, permit, deny)
	}
	p.answer(permit)
	code, _ := binary.Append(nil, binary.NativeEndian, []unix.SockFilter(p)) // fixed in size, so it cannot fail
	return string(code)
}

type program []unix.SockFilter

func (p *program) load(offset uint32) {
	*p = append(*p, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
}

func (p *program) jump(test uint16, value uint32, ifTrue, ifFalse uint8) {
	*p = append(*p, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_K | test, K: value, Jt: ifTrue, Jf: ifFalse})
}

func (p *program) answer(action uint32) {
	*p = append(*p, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
}

// match answers if what was loaded is one of the values.
func (p *program) match(values []uint32, action uint32) {
	for _, value := range values {
		p.jump(unix.BPF_JEQ, value, 0, 1)
		p.answer(action)
	}
}

// byArgument answers one call by whether an argument is one of the values.
func (p *program) byArgument(call, offset uint32, values []uint32, listed, other uint32) {
	p.jump(unix.BPF_JEQ, call, 0, uint8(2*len(values)+2))
	p.load(offset)
	p.match(values, listed)
	p.answer(other)
}
