package config

// Pass sends a server the ActionPass of each call.
type Pass struct{}
