package adopt

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/internal/config"
)

const latest = "@latest"

// Floating returns the index of the argument that names a package at @latest, or -1, and whether it is Python's.
func Floating(s *config.Server) (index int, python bool) {
	i := slices.IndexFunc(s.Args, func(arg string) bool { return strings.HasSuffix(arg, latest) && arg[0] != '-' })
	for _, word := range s.Argv()[:i+1] {
		switch strings.TrimSuffix(filepath.Base(word), filepath.Ext(word)) {
		case "npx", "npm", "pnpm", "pnpx", "bunx", "bun", "yarn":
			return i, false
		case "uvx", "uv":
			return i, true
		}
	}
	return -1, false
}

// Freeze replaces @latest with the version that it now stands for, as the user's own npm or uv says. It returns the new argument.
func (s *Source) Freeze(ctx context.Context) (string, error) {
	i, python := Floating(s.Server)
	pkg := strings.TrimSuffix(s.Server.Args[i], latest)
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "npm", "view", pkg+latest, "version")
	if python {
		cmd = exec.CommandContext(ctx, "uv", "pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--quiet")
		cmd.Stdin = strings.NewReader(pkg)
	}
	cmd.Dir, cmd.WaitDelay = string(s.Server.Project), time.Second
	cmd.Env = append(os.Environ(), "NO_COLOR=1")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s could not look up %s: %w", cmd.Args[0], pkg, err)
	}
	m := regexp.MustCompile(`^(?:\S+==)?(\d[\w.+!-]*)\s*$`).FindSubmatch(out)
	if m == nil {
		return "", fmt.Errorf("%s named no version of %s", cmd.Args[0], pkg)
	}
	s.Server.Args[i] = pkg + "@" + string(m[1])
	return s.Server.Args[i], nil
}
