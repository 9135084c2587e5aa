package config

import (
	"errors"
	"strings"
)

// Evidence configures the evidence source.
type Evidence struct {
	// Origin is the service's address. Without one, the notebook is in Sluice's own store.
	Origin string `yaml:"origin"`
	// Contribute turns on the tools that draft, submit, retract and list.
	Contribute bool `yaml:"contribute"`
	// Token is a reference, such as ${secret:VAULT/KEY}.
	Token string `yaml:"token"`
	// Key is a PEM file, and Actor the id to assert. Without them, each caller gets its own.
	Key       Path   `yaml:"key"`
	Actor     string `yaml:"actor"`
	Namespace string `yaml:"namespace"`
	Outbox    Path   `yaml:"outbox"`
	// Schema is the digest of the service's schema, where a person has accepted one that differs from Sluice's.
	Schema string `yaml:"schema"`
}

func (e *Evidence) check() error {
	switch {
	case e.Token != "" && !strings.HasPrefix(e.Token, "${"):
		return errors.New("keep evidence.token out of this file: write ${secret:VAULT/KEY} or ${VARIABLE}")
	case e.Token != "" && e.Origin == "":
		return errors.New("evidence.token needs evidence.origin, or contributions would go to the local notebook instead of the service")
	}
	return nil
}
