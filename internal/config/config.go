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
	"strings"
	"time"

	"sluice/internal/textfile"
	"sluice/internal/web"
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

// HTTP configures `sluice serve`.
type HTTP struct {
	// URL is the origin at which people reach the gateway, or "".
	URL string `yaml:"url"`
	// Proxies are the only peers whose X-Forwarded-For counts.
	Proxies   []Proxy  `yaml:"proxies"`
	Anonymous []string `yaml:"anonymous"`
	Hosts     []string `yaml:"hosts"`
	Origins   []string `yaml:"origins"`
	TLS       *TLS     `yaml:"tls"`
	// Rate is in requests a second. It and the next two are per caller.
	Rate        int      `yaml:"rate"`
	InFlight    int      `yaml:"in_flight"`
	Sessions    int      `yaml:"sessions"`
	SessionIdle Duration `yaml:"session_idle"`
	// Linger is how long requests are still taken after /readyz has begun to fail. Drain follows it.
	Linger Duration `yaml:"linger"`
	Drain  Duration `yaml:"drain"`
}

func (h *HTTP) defaults() {
	h.Rate, h.InFlight, h.Sessions = 100_000, 1024, 4096
	h.SessionIdle, h.Linger, h.Drain = Duration(24*time.Hour), Duration(10*time.Second), Duration(30*time.Second)
}

func (h *HTTP) check() error {
	if h.Rate < 1 || h.InFlight < 1 || h.Sessions < 1 {
		return errors.New("http.rate, http.in_flight and http.sessions must each be at least 1")
	}
	if h.URL == "" {
		return nil
	}
	origin, err := web.ParseOrigin(h.URL) // clients spell the audience as a browser would
	if err != nil {
		return fmt.Errorf("http.url: %w", err)
	}
	_, host, _ := strings.Cut(origin, "://")
	h.URL, h.Hosts = origin, append(h.Hosts, host)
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
