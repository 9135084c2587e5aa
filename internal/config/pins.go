package config

// Pins configures how definitions are trusted.
type Pins struct{}

// Signing names the publisher expected of a source.
type Signing struct{}

// Pass sends a server the ActionPass of each call.
type Pass struct{}
