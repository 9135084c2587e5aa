package config

// Evidence configures the evidence source.
type Evidence struct{}
