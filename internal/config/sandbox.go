package config

// Sandbox narrows what a server's process can do.
type Sandbox struct{}
