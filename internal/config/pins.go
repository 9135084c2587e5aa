package config

import (
	"errors"
	"maps"
	"slices"
)

// Pins configures how definitions are trusted.
type Pins struct {
	Mode string `yaml:"mode"`
}

func (p *Pins) defaults() { p.Mode = "first-use" }

func (p *Pins) check() error { return oneOf("pins.mode", p.Mode, "first-use", "strict") }

// Strict reports whether even a source's first definitions wait for review.
func (p Pins) Strict() bool { return p.Mode == "strict" }

// Signing names the publisher expected of a source.
type Signing struct {
	Publisher string `yaml:"publisher"`
	// Tools replaces Publisher for the tools that match a pattern.
	Tools map[string]string `yaml:"tools"`
	// Server, if set, is the server identity that signatures must declare.
	Server string `yaml:"server"`
	// Registry is a file of signatures, for tools that do not carry their own.
	Registry Path `yaml:"registry"`
	// AutoUpdate lets a continuous update with no more scopes move the pin.
	AutoUpdate bool `yaml:"auto_update"`
}

func (s *Signing) check() error {
	if s.Publisher == "" && len(s.Tools) == 0 || slices.Contains(slices.Collect(maps.Values(s.Tools)), "") {
		return errors.New("signing needs a publisher's name, as given to `sluice trust add`")
	}
	return nil
}

// Expected returns who must have signed a tool, or "" if nobody must.
// Of the patterns that match, the longest wins.
func (s *Signing) Expected(tool string) string {
	if s == nil {
		return ""
	}
	publisher, longest := s.Publisher, 0
	for _, pattern := range slices.Sorted(maps.Keys(s.Tools)) {
		if pattern == tool {
			return s.Tools[pattern]
		}
		if len(pattern) > longest && Match(pattern, tool) {
			publisher, longest = s.Tools[pattern], len(pattern)
		}
	}
	return publisher
}
