package config

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"sluice/internal/visible"
)

// Duration is a length of time with its unit, such as 45s or 30d.
// It also serves as a command-line flag.
type Duration time.Duration

// D converts to the standard type.
func (d Duration) D() time.Duration { return time.Duration(d) }

// Set parses text.
func (d *Duration) Set(text string) error {
	text = strings.ReplaceAll(text, " ", "")
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		text, scale = days+"h", 24
	}
	t, err := time.ParseDuration(text)
	if err != nil || t < 0 || t > (1<<63-1)/scale {
		return errors.New("write a length of time with its unit, such as 45s, 10m, 12h or 30d")
	}
	*d = Duration(t * scale)
	return nil
}

func (d Duration) String() string { return d.D().String() }

// Type names the flag's value in help.
func (Duration) Type() string { return "duration" }

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(n *yaml.Node) error { return d.Set(n.Value) }

// Size is a number of bytes, such as 64MiB.
type Size int64

var sizeSyntax = pattern(`^(\d{1,12}(?:\.\d+)?) ?(?:([kmg])(i?))?b?$`)

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Size) UnmarshalYAML(n *yaml.Node) error {
	m := sizeSyntax().FindStringSubmatch(strings.ToLower(n.Value))
	if m == nil {
		return errors.New("write a size such as 512KiB or 64MiB")
	}
	size, err := strconv.ParseFloat(m[1], 64)
	step := map[string]float64{"": 1000, "i": 1024}[m[3]]
	for range map[string]int{"k": 1, "m": 2, "g": 3}[m[2]] {
		size *= step
	}
	*s = Size(min(size, 1<<62))
	return err
}

func (s Size) String() string { return visible.Size(int64(s)) }

// Path is a file's name. Decode expands ~, and takes a relative path to start
// from the folder of the file that holds it.
type Path string

func (p Path) from(dir string) Path {
	path := ExpandHome(string(p))
	if path != "" && !filepath.IsAbs(path) && !strings.HasPrefix(path, "${") {
		path = filepath.Join(dir, path)
	}
	return Path(path)
}

// ExpandHome replaces a leading ~ with the user's home folder, as a shell would.
func ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, "~"+string(filepath.Separator)) {
		if home, err := os.UserHomeDir(); err == nil {
			return home + path[1:]
		}
	}
	return path
}

// pattern compiles on first use, which most starts never reach.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
