// Package config reads sluice.yaml. It is strict, because a misspelt key must
// not silently switch a guard off, and each error names its line.
package config

import (
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sluice/internal/textfile"
)

// FirstUse is the file that first use writes.
//
//go:embed first-use.yaml
var FirstUse []byte

// Config is a whole sluice.yaml, with defaults filled in. It never changes once loaded.
type Config struct {
	// Digest identifies the file's bytes, and what is managed.
	Digest     string  `yaml:"-"`
	Managed    Managed `yaml:"-"`
	fileDigest string

	Servers   Servers   `yaml:"servers"`
	Policy    *Policy   `yaml:"policy"`
	Pins      Pins      `yaml:"pins"`
	Approvals Approvals `yaml:"approvals"`
	Redaction Redaction `yaml:"redaction"`
	Ledger    Ledger    `yaml:"ledger"`
	HTTP      HTTP      `yaml:"http"`
	Limits    Limits    `yaml:"limits"`
	Store     Store     `yaml:"store"`
	OIDC      *OIDC     `yaml:"oidc"`
	Telemetry Telemetry `yaml:"telemetry"`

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

// MaxFile bounds each YAML file.
const MaxFile = 16 << 20

// ReadFile reads a YAML file for Parse or Decode.
func ReadFile(path string) ([]byte, error) { return textfile.Read(path, MaxFile) }

// Load reads the file at path. A missing file gives the defaults. What is managed applies either way.
func Load(path string) (*Config, error) {
	data, err := ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A link whose target is gone is a lost policy, not a first use.
		if _, linkErr := os.Lstat(path); linkErr != nil {
			data, err = FirstUse, nil
		}
	}
	if err != nil {
		return nil, err
	}
	c, err := Parse(path, data)
	if err != nil {
		return nil, err
	}
	managed, err := LoadManaged()
	if err != nil {
		return nil, err
	}
	return c.Under(managed), nil
}

// Parse reads a configuration from data. path is for errors and relative paths.
func Parse(path string, data []byte) (*Config, error) {
	sum := sha256.Sum256(data)
	c := &Config{Digest: "sha256:" + hex.EncodeToString(sum[:])}
	if err := Decode(path, data, c); err != nil {
		return nil, err
	}
	if err := c.checkOIDC(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if c.fileDigest = c.Digest; c.Policy == nil {
		c.Policy = DefaultPolicy()
	}
	return c, nil
}
