package hostconfig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// repository returns the top of the git work tree that dir is in, or "".
func repository(dir string) string {
	for {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return ""
		}
		dir = parent
	}
}

func git(dir string, args ...string) (string, error) {
	// A repository's own settings could name a monitor program for git to run.
	out, err := exec.Command("git", append([]string{"-C", dir, "-c", "core.fsmonitor=false", "--literal-pathspecs"}, args...)...).Output()
	return strings.TrimSpace(string(out)), err
}

// Tracked reports whether git tracks the file, or what it links to. If git cannot tell, it counts as tracked.
func (f *File) Tracked() bool {
	dir, name := filepath.Split(f.target)
	if repository(dir) == "" {
		return false
	}
	listed, err := git(dir, "ls-files", "--", name)
	return err != nil || listed != ""
}

// claudeProject returns the key under which Claude Code keeps a folder's own
// settings: the top of its repository, which all work trees share.
func claudeProject(dir string) string {
	if top := repository(dir); top != "" {
		dir = top
		if common, err := git(top, "rev-parse", "--path-format=absolute", "--git-common-dir"); err == nil && filepath.Base(common) == ".git" {
			dir = filepath.Dir(common)
		}
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return filepath.ToSlash(dir)
}
