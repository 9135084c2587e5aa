package config

// Code configures the code source.
type Code struct{}
