package config

// Auth configures signing in to a remote server.
type Auth struct{}
