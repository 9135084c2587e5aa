package config

// Ops configures the ops source.
type Ops struct{}

// Node configures sluice node.
type Node struct{}

// Operations are the commands of a command source, by name.
type Operations map[string]struct{}
