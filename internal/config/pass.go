package config

import (
	"errors"
	"time"
)

// Pass sends a server the ActionPass of each call.
type Pass struct {
	// Audience is the URI by which the server knows itself.
	Audience string   `yaml:"audience"`
	Lifetime Duration `yaml:"lifetime"`
}

// MaxPassLifetime bounds how long a pass, and so its revocation, has to be remembered.
const MaxPassLifetime = 10 * time.Minute

func (p *Pass) defaults() { p.Lifetime = Duration(time.Minute) }

func (p *Pass) check() error {
	if p.Lifetime.D() < 5*time.Second || p.Lifetime.D() > MaxPassLifetime {
		return errors.New("pass.lifetime must be from 5s to 10m")
	}
	return nil
}
