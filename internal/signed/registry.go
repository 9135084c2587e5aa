package signed

import (
	"crypto/ecdsa"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"sluice/internal/jws"
	"sluice/internal/textfile"
)

const registryFormat = "sluice/registry/v1"

// Registry holds the signatures of one server's tools, by tool name.
type Registry struct {
	Format     string            `json:"format"`
	Signatures map[string]string `json:"signatures"`
}

// NewRegistry returns an empty registry.
func NewRegistry() *Registry { return &Registry{registryFormat, map[string]string{}} }

// ReadRegistry reads a registry file.
func ReadRegistry(path string) (*Registry, error) {
	text, err := textfile.Read(path, 64<<20)
	if err != nil {
		return nil, err
	}
	r := &Registry{}
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("%s is not a registry of signatures: %w", path, err)
	}
	if r.Format != registryFormat || r.Signatures == nil {
		return nil, fmt.Errorf("%s is not a registry of signatures (%s); `sluice publisher sign` writes one", path, registryFormat)
	}
	return r, nil
}

// Publish signs c as the successor of the tool's signature in r, and reports
// whether that changed r. An unchanged tool keeps its version, and nil scopes
// stand for those of the last signature.
func (r *Registry) Publish(key *ecdsa.PrivateKey, c Claims) (changed bool, err error) {
	if err := c.check(); err != nil {
		return false, err
	}
	if old, ok := r.Signatures[c.Tool]; ok {
		u, err := parse(old)
		if err != nil {
			return false, fmt.Errorf("%s in the registry: %w", c.Tool, err)
		}
		last := u.Claims
		if c.Scopes == nil {
			c.Scopes = last.Scopes
		}
		if c.Prior = last.Hash; c.Hash == last.Hash {
			c.Prior = last.Prior
		}
		switch {
		case c.Hash != last.Hash || c.Server != last.Server || c.Schema != last.Schema || !slices.Equal(c.Scopes, last.Scopes):
			if c.Compare(last) <= 0 {
				return false, fmt.Errorf("%s has changed since version %s; sign it with a higher --version", c.Tool, last.Semver)
			}
		case u.KeyID == jws.Thumbprint(key.Public()):
			return false, nil
		default: // only the key is new
			c = last
		}
	}
	signature, err := Sign(key, c)
	if err == nil {
		r.Signatures[c.Tool] = signature
	}
	return err == nil, err
}
