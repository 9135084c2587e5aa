package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The administrator's files, in ManagedDir. No variable, flag or setting moves them.
const (
	ManagedPolicy = "policy.yaml"
	ManagedLock   = "pins.lock"
)

// Managed is what a machine's administrator demands of every home on it.
type Managed struct {
	// Policy may be nil. Lock is the lock file's path, or "".
	Policy *Policy
	Lock   string
	// Digest changes when either file does. It is "" on a machine that has neither.
	Digest string
}

// LoadManaged reads the administrator's files. One that is there but cannot be trusted or read is an error.
func LoadManaged() (Managed, error) {
	m, err := loadManaged(ManagedDir)
	if err != nil {
		return m, fmt.Errorf("this machine's managed files need its administrator: %w", err)
	}
	return m, nil
}

// Closed stands in for managed files that cannot be applied, and denies every call.
func Closed(why error) Managed {
	rule := Rule{Name: "broken", Effect: "deny", Reason: why.Error()}
	return Managed{Policy: &Policy{Default: "deny", Rules: []Rule{rule}}, Digest: why.Error()}
}

func loadManaged(dir string) (m Managed, _ error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return m, nil
	} else if _, err := os.Stat(dir); err != nil { // a link whose target is gone
		return m, err
	}
	sum := sha256.New()
	for _, name := range []string{ManagedPolicy, ManagedLock} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		info, err := administratorsFile(path)
		if err != nil {
			return m, err
		}
		if name == ManagedLock { // it may be large, and this runs every second
			m.Lock = path
			fmt.Fprintln(sum, info.Size(), info.ModTime().UnixNano(), info.Mode())
		} else {
			data, err := ReadFile(path)
			if err == nil {
				m.Policy, err = parseManaged(path, data)
			}
			if sum.Write(data); err != nil {
				return m, err
			}
		}
		m.Digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	}
	return m, nil
}

// administratorsFile checks that nobody else can change a file, or where its name leads.
func administratorsFile(path string) (fs.FileInfo, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{path, target} {
		for ; name != filepath.Dir(name); name = filepath.Dir(name) {
			if err := checkAdministrators(name); err != nil {
				return nil, err
			}
		}
	}
	return os.Stat(path)
}

var usersChoice = pattern(`(?:^|[^.\w])(caller\.\w+|tool\.(?:labels|signed|provenance))|,\s*["'](~)|\(\s*["'](Local)["']`)

// parseManaged refuses the rules that would only seem to hold, because they rest on the user's own home.
func parseManaged(path string, data []byte) (*Policy, error) {
	var file struct {
		Policy *Policy `yaml:"policy"`
	}
	if err := Decode(path, data, &file); err != nil {
		return nil, err
	} else if file.Policy == nil {
		return nil, fmt.Errorf("%s has no policy section; write one, or remove the file", path)
	}
	for _, r := range file.Policy.Rules {
		if r.Rate.Calls > 0 || r.Approvers != nil || r.Quorum > 1 || r.NotOwn {
			return nil, r.Errorf("rule %q: rates and approvers are kept in the user's own store, so they cannot be demanded here; deny the call, or serve the source from a shared gateway", r.Name)
		}
		if m := usersChoice().FindStringSubmatch(r.When.Text); m != nil {
			return nil, r.When.Errorf("rule %q: the user chooses what %s stands for, so it cannot be relied on here", r.Name, m[1]+m[2]+m[3])
		}
	}
	return file.Policy, nil
}

// Under returns c with m in force, in place of what was managed before.
func (c *Config) Under(m Managed) *Config {
	under, policy := *c, *c.Policy
	policy.Floor, under.Policy, under.Managed, under.Digest = m.Policy, &policy, m, c.fileDigest
	if m.Digest != "" {
		under.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(c.fileDigest+m.Digest)))
	}
	return &under
}
