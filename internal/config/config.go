// Package config reads sluice.yaml. It is strict, because a misspelt key must
// not silently switch a guard off, and each error names its line.
package config

import (
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"time"
)

// FirstUse is the file that first use writes.
//
//go:embed first-use.yaml
var FirstUse []byte

// Config is a whole sluice.yaml, with defaults filled in. It never changes once loaded.
type Config struct {
	// Digest identifies the file's bytes.
	Digest string `yaml:"-"`

	Servers   Servers   `yaml:"servers"`
	Policy    *Policy   `yaml:"policy"`
	Pins      Pins      `yaml:"pins"`
	Approvals Approvals `yaml:"approvals"`
	Redaction Redaction `yaml:"redaction"`
	Ledger    Ledger    `yaml:"ledger"`
	HTTP      HTTP      `yaml:"http"`
	Limits    Limits    `yaml:"limits"`
	Store     Store     `yaml:"store"`

	// A built-in source is on when it has a section, even an empty one.
	Vault    *Vault    `yaml:"vault"`
	Code     *Code     `yaml:"code"`
	Ops      *Ops      `yaml:"ops"`
	Evidence *Evidence `yaml:"evidence"`

	Node Node `yaml:"node"`
}

// Limits bounds what one message may cost.
type Limits struct {
	Message Size `yaml:"message"`
}

func (l *Limits) defaults() { l.Message = 64 << 20 }

func (l *Limits) check() error {
	if l.Message < 1<<10 {
		return errors.New("limits.message must be at least 1KiB")
	}
	return nil
}

// HTTP configures `sluice serve`.
type HTTP struct {
	Anonymous []string `yaml:"anonymous"`
	Hosts     []string `yaml:"hosts"`
	Origins   []string `yaml:"origins"`
	TLS       *TLS     `yaml:"tls"`
	// Rate is in requests a second. It and the next two are per caller.
	Rate        int      `yaml:"rate"`
	InFlight    int      `yaml:"in_flight"`
	Sessions    int      `yaml:"sessions"`
	SessionIdle Duration `yaml:"session_idle"`
	Drain       Duration `yaml:"drain"`
}

func (h *HTTP) defaults() {
	h.Rate, h.InFlight, h.Sessions = 100_000, 1024, 4096
	h.SessionIdle, h.Drain = Duration(24*time.Hour), Duration(30*time.Second)
}

func (h *HTTP) check() error {
	if h.Rate < 1 || h.InFlight < 1 || h.Sessions < 1 {
		return errors.New("http.rate, http.in_flight and http.sessions must each be at least 1")
	}
	return nil
}

// TLS names the PEM files to serve with.
type TLS struct {
	Cert Path `yaml:"cert"`
	Key  Path `yaml:"key"`
}

func (t *TLS) check() error {
	if t.Cert == "" || t.Key == "" {
		return errors.New("http.tls needs both cert and key")
	}
	return nil
}

// Load reads the file at path. A missing file gives the defaults.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A link whose target is gone is a lost policy, not a first use.
		if _, linkErr := os.Lstat(path); linkErr != nil {
			data, err = FirstUse, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads a configuration from data. path is for errors and relative paths.
func Parse(path string, data []byte) (*Config, error) {
	sum := sha256.Sum256(data)
	c := &Config{Digest: "sha256:" + hex.EncodeToString(sum[:])}
	if err := Decode(path, data, c); err != nil {
		return nil, err
	}
	if c.Policy == nil {
		c.Policy = DefaultPolicy()
	}
	return c, nil
}
