package policy

import (
	"errors"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"

	"sluice/internal/config"
)

// helpers are the functions for what people get wrong with startsWith. Where
// servers could read a value in two ways they fail, which never allows a call.
func helpers() []cel.EnvOption {
	two := []*cel.Type{cel.StringType, cel.StringType}
	text := func(v celValue) string { return string(v.(types.String)) }
	result := func(v celValue, err error) celValue {
		if err != nil {
			return types.WrapErr(err)
		}
		return v
	}
	return []cel.EnvOption{
		cel.Function("within", cel.Overload("within", two, cel.BoolType, cel.BinaryBinding(func(path, folder celValue) celValue {
			inside, err := within(text(path), text(folder))
			return result(types.Bool(inside), err)
		}))),
		cel.Function("host", cel.Overload("host", two[:1], cel.StringType, cel.UnaryBinding(func(address celValue) celValue {
			name, err := host(text(address))
			return result(types.String(name), err)
		}))),
		cel.Function("inNetwork", cel.Overload("inNetwork", two, cel.BoolType, cel.BinaryBinding(func(address, network celValue) celValue {
			inside, err := inNetwork(text(address), text(network))
			return result(types.Bool(inside), err)
		}))),
		cel.Function("glob", cel.Overload("glob", two, cel.BoolType, cel.BinaryBinding(func(name, pattern celValue) celValue {
			return types.Bool(config.Match(text(pattern), text(name)))
		}))),
	}
}

const (
	errNotInRange plainError = "inNetwork takes an IP address and a range such as 10.0.0.0/8"
	errRelative   plainError = "a path must be absolute, or start with ~/"
	errUnresolved plainError = "a path cannot be followed to one place, within 4,096 bytes and 40 links"
	errURL        plainError = "a URL must be absolute, with a plain ASCII host name or IP address"
)

// within reports whether path is folder or lies in it, on this machine.
func within(path, folder string) (bool, error) {
	path, folder = config.ExpandHome(path), config.ExpandHome(folder)
	if !filepath.IsAbs(path) || !filepath.IsAbs(folder) {
		return false, errRelative
	}
	folder, err := resolve(folder)
	if err != nil {
		return false, err
	}
	// The kernel follows a link and then goes up for "..". Many servers tidy
	// the text first. Both ways must give the same answer.
	walked, err := resolve(path)
	tidied := walked
	if err == nil && strings.Contains(path, "..") {
		tidied, err = resolve(filepath.Clean(path))
	}
	inside := err == nil && contains(folder, walked)
	if err != nil || tidied != walked && inside != contains(folder, tidied) {
		return false, errUnresolved
	}
	return inside, nil
}

// resolve is filepath.EvalSymlinks for a path that need not exist yet. It also
// follows a link whose target is missing, since a write would make that target.
func resolve(path string) (string, error) {
	const maxLength, maxLinks = 4096, 40
	if len(path) > maxLength {
		return "", errUnresolved
	}
	var done, rest string
	restart := func(absolute string) {
		volume := filepath.VolumeName(absolute)
		done, rest = volume+string(filepath.Separator), filepath.ToSlash(absolute[len(volume):])+"/"+rest
	}
	restart(path)
	for links := 0; rest != ""; {
		var part string
		if part, rest, _ = strings.Cut(rest, "/"); part == "" {
			continue
		}
		next := filepath.Join(done, part)
		info, err := os.Lstat(next)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		case err != nil:
			return "", errUnresolved
		case info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0: // a junction on Windows is irregular
			target, err := os.Readlink(next)
			if links++; err != nil || links > maxLinks {
				return "", errUnresolved
			}
			if filepath.IsAbs(target) {
				restart(target)
			} else {
				rest = filepath.ToSlash(target) + "/" + rest
			}
			continue
		}
		done = next
	}
	return done, nil
}

// contains compares files as well as names, because many disks ignore case.
func contains(folder, path string) bool {
	if rest, err := filepath.Rel(folder, path); err == nil && rest != ".." && !strings.HasPrefix(rest, ".."+string(filepath.Separator)) {
		return true
	}
	want, err := os.Stat(folder)
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if have, err := os.Stat(path); err == nil && os.SameFile(want, have) {
			return true
		}
	}
	return false
}

// host returns a URL's host in lower case, without its port or final dot.
func host(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme == "" {
		return "", errURL
	}
	name := u.Hostname()
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.Unmap().WithZone("").String(), nil
	}
	odd := strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-._", r)
	})
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	// Clients read 2130706433 and 0x7f.1 as addresses; no top-level domain starts with a digit.
	last := name[strings.LastIndexByte(name, '.')+1:]
	if odd || last == "" || last[0] >= '0' && last[0] <= '9' {
		return "", errURL
	}
	return name, nil
}

func inNetwork(address, network string) (bool, error) {
	addr, addrErr := netip.ParseAddr(address)
	prefix, prefixErr := netip.ParsePrefix(network)
	if addrErr != nil || prefixErr != nil {
		return false, errNotInRange
	}
	return prefix.Contains(addr.Unmap().WithZone("")), nil
}
