package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sluice/internal/config"
	"sluice/internal/durable"
	"sluice/internal/home"
)

// Check says whether this machine enforces one part of the sandbox.
type Check struct {
	// Name is "default", or a key of the `sandbox:` section.
	Name     string `json:"name"`
	Enforced bool   `json:"enforced"`
	// Accepted is for the default: the person has agreed to run servers without it.
	Accepted bool `json:"accepted,omitzero"`
	// Detail says by what means, or why not.
	Detail string `json:"detail"`
}

// Inspect tries each part of the sandbox in a throwaway home. The first Check is the default.
func Inspect(h home.Home) ([]Check, error) {
	dir, err := os.MkdirTemp("", "sluice-sandbox")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	var checks []Check
	for _, part := range []struct {
		name   string
		narrow config.Sandbox
	}{
		{"default", config.Sandbox{}},
		{"read, write", config.Sandbox{Read: config.Folders{}}},
		{"network: none", config.Sandbox{Network: config.Network{Limited: true}}},
		{"network: hosts", config.Sandbox{Network: config.Network{Limited: true, Hosts: []config.Host{{Name: "localhost"}}}}},
		{"memory", config.Sandbox{Memory: new(config.Size(1 << 30))}},
		{"processes", config.Sandbox{Processes: new(100)}},
	} {
		means, err := probe(Spec{Home: home.At(dir), Dir: "/", Narrow: &part.narrow, probe: true})
		check := Check{Name: part.name, Enforced: err == nil, Detail: means}
		if gap, ok := errors.AsType[gapError](err); ok {
			check.Detail, check.Accepted = string(gap), accepted(h)
		} else if err != nil {
			check.Detail = err.Error()
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func probe(spec Spec) (means string, err error) {
	r, err := newRules(spec)
	if err != nil {
		return "", err
	}
	p, err := r.start()
	if err != nil {
		return "", err
	}
	p.Kill()
	return p.tree.means, p.Stdout.Close()
}

// gapError says what this machine lacks for the default sandbox.
type gapError string

func (g gapError) Error() string {
	return fmt.Sprintf("this machine cannot keep servers away from Sluice's files and keys: %s. To run them anyway, run `sluice sandbox accept` once", string(g))
}

// gap returns an error unless the person has accepted that the default is not enforced.
func (r *rules) gap(why string) error {
	if accepted(r.Home) || r.probe && r.Narrow.Narrows() {
		return nil
	}
	return gapError(why)
}

// unenforced is the error for a part of the `sandbox:` section that this machine lacks.
func unenforced(key, why string) error {
	return fmt.Errorf("sandbox.%s cannot be enforced here: %s", key, why)
}

// The host name keeps a home that is copied or shared from speaking for another machine.
func acceptance(h home.Home) string {
	machine, _ := os.Hostname()
	return filepath.Join(h.StateDir, "sandbox-accepted-"+filepath.Base(machine))
}

func accepted(h home.Home) bool { return h.StateDir != "" && resolve(acceptance(h)) != "" }

// Accept records that servers may run on this machine although the default is not enforced.
func Accept(h home.Home, gap string) error {
	return durable.WriteFile(acceptance(h), []byte(gap+"\n"), 0o600)
}
