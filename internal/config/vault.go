package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Permission switches on some of the vault source's tools.
type Permission string

// The permissions.
const (
	ChatRead     Permission = "chat:read"
	ChatWrite    Permission = "chat:write"
	VaultRead    Permission = "vault:read"
	VaultWrite   Permission = "vault:write"
	SecretReveal Permission = "secret:reveal"
	SecretShare  Permission = "secret:share"
)

func (p *Permission) check() error {
	return oneOf("permission", *p, "chat:read", "chat:write", "vault:read", "vault:write", "secret:reveal", "secret:share")
}

// ParsePermissions reads a comma-separated list, which may be empty.
func ParsePermissions(list string) ([]Permission, error) {
	permissions := []Permission{}
	for name := range strings.SplitSeq(list, ",") {
		if p := Permission(strings.TrimSpace(name)); p != "" {
			if err := p.check(); err != nil {
				return nil, err
			}
			permissions = append(permissions, p)
		}
	}
	return permissions, nil
}

// Vault configures the vault source.
type Vault struct {
	// Permissions is nil when not given, and empty when given as [].
	Permissions []Permission `yaml:"permissions"`
}

// Granted returns the permissions, or the default ones if none are given. v may be nil.
func (v *Vault) Granted() []Permission {
	if v == nil || v.Permissions == nil {
		return []Permission{ChatRead, VaultRead}
	}
	return v.Permissions
}

// Refers reports whether the file at path uses the secret VAULT/KEY anywhere.
func Refers(path, ref string) (bool, error) {
	data, err := ReadFile(path)
	if os.IsNotExist(err) {
		return false, nil
	}
	var root yaml.Node
	if err != nil || yaml.Unmarshal(data, &root) != nil {
		return false, fmt.Errorf("%s cannot be read", path)
	}
	var refers func(*yaml.Node) bool
	refers = func(n *yaml.Node) bool {
		return strings.Contains(n.Value, "${secret:"+ref+"}") || slices.ContainsFunc(n.Content, refers)
	}
	return refers(&root), nil
}

// Redaction exempts tools, each named SOURCE/TOOL, in which * stands for any text.
type Redaction struct {
	// ExemptArguments may be sent masks and held values.
	ExemptArguments []string `yaml:"exempt_arguments"`
	// ExemptResults have their results passed on unmasked.
	ExemptResults []string `yaml:"exempt_results"`
}

func (r *Redaction) check() error {
	for _, pattern := range slices.Concat(r.ExemptArguments, r.ExemptResults) {
		if source, tool, _ := strings.Cut(pattern, "/"); source == "" || tool == "" {
			return fmt.Errorf("redaction: write %q as SOURCE/TOOL, or SOURCE/* for all of a source's tools", pattern)
		}
	}
	return nil
}

// ChecksArguments reports whether a tool's arguments are refused for a mask or a held value.
func (r *Redaction) ChecksArguments(source, tool string) bool {
	return !exempts(r.ExemptArguments, source, tool)
}

// MasksResults reports whether a tool's results are redacted.
func (r *Redaction) MasksResults(source, tool string) bool {
	return !exempts(r.ExemptResults, source, tool)
}

// HowToExempt is the sentence that ends a refusal of a tool's arguments.
func (*Redaction) HowToExempt(source, tool string) string {
	return fmt.Sprintf("If this is intended, the owner can add `redaction: {exempt_arguments: [%q]}` to sluice.yaml.", source+"/"+tool)
}

func exempts(patterns []string, source, tool string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, source+"/"+tool) })
}
