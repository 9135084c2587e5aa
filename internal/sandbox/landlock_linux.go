package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"sluice/internal/config"
)

// The versions of Landlock that brought what we use.
const (
	abiRefer    = 2 // Linux 5.19
	abiTruncate = 3 // 6.2
	abiScopes   = 6 // 6.12
	abiSockets  = 9
)

const (
	mayConnect = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	mayList    = unix.LANDLOCK_ACCESS_FS_READ_DIR
	mayRead    = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | mayList
	mayWrite   = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1 // every right up to that one
	// forFiles are the rights that a rule for a file, not a folder, may hold.
	forFiles = mayRead&^mayList | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | mayConnect
)

// landlockABI returns 0 if there is no Landlock. Tests stand in older kernels.
var landlockABI = func() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

type ruleset struct {
	fd      uintptr
	handled uint64
	// withheld is what no rule may cover.
	withheld []string
}

// ruleset returns the Landlock rules for the keeper to apply, or nil if none are needed.
func (r *rules) ruleset(abi int, namespaces bool) (*os.File, error) {
	var attr unix.LandlockRulesetAttr
	if _, abstract := sessionBus(); abi >= abiScopes && (abstract || r.closesSockets()) {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if abi >= abiScopes && r.Narrow.Narrows() {
		attr.Scoped |= unix.LANDLOCK_SCOPE_SIGNAL
	}
	if abi > 0 && (r.Narrow.LimitsFiles() || !namespaces && abi >= abiRefer || r.closesSockets() && abi >= abiSockets) {
		attr.Handled_access_fs = mayWrite | mayConnect
		for since, right := range map[int]uint64{abiRefer: unix.LANDLOCK_ACCESS_FS_REFER, abiTruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE, abiSockets: mayConnect} {
			if abi < since {
				attr.Handled_access_fs &^= right
			}
		}
	}
	if attr.Handled_access_fs|attr.Scoped == 0 {
		return nil, nil
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, errno
	}
	file, set := os.NewFile(fd, "landlock"), ruleset{fd: fd, handled: attr.Handled_access_fs}
	var err error
	if !namespaces {
		set.withheld = slices.Concat(r.hidden, r.readOnly)
		for _, path := range r.readOnly {
			err = errors.Join(err, set.add(path, mayRead))
		}
	}
	err = errors.Join(err, set.allow(mayWrite|mayConnect, r.write...))
	switch {
	case r.worker:
		err = errors.Join(err, set.allow(mayRead, r.read...))
	case r.Narrow.LimitsFiles():
		err = errors.Join(err, set.allow(mayRead, r.read...), set.allow(mayRead, "/proc"),
			set.allow(mayWrite, "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"))
	case r.closesSockets():
		err = errors.Join(err, set.allow(mayWrite, "/"))
	default:
		if !namespaces && !r.probe { // npx and uvx could not make these themselves, above Sluice's home
			for _, folder := range []string{"~/.npm", "~/.cache", "~/.local/share"} {
				if path := config.ExpandHome(folder); path != folder {
					_ = os.MkdirAll(path, 0o700) // the server reports it if it needs one
				}
			}
		}
		err = errors.Join(err, set.allow(mayWrite|mayConnect, "/"))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// allow grants rights under each path. Landlock cannot make exceptions, so a
// folder that holds something withheld is granted entry by entry.
func (s ruleset) allow(rights uint64, paths ...string) (err error) {
	for _, path := range paths {
		switch {
		case path == "" || inside(path, s.withheld...):
		case !slices.ContainsFunc(s.withheld, func(withheld string) bool { return inside(withheld, path) }):
			err = errors.Join(err, s.add(path, rights))
		default:
			err = errors.Join(err, s.add(path, mayList))
			entries, _ := os.ReadDir(path) // what we cannot list stays closed
			for _, entry := range entries {
				if entry.Type() != os.ModeSymlink {
					err = errors.Join(err, s.allow(rights, filepath.Join(path, entry.Name())))
				}
			}
		}
	}
	return err
}

func (s ruleset) add(path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // what is missing or out of reach stays closed
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= forFiles
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights & s.handled, Parent_fd: int32(fd)}
	if rule.Allowed_access == 0 {
		return nil
	}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, s.fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return &os.PathError{Op: "allow", Path: path, Err: errno}
	}
	return nil
}
