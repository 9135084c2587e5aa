//go:build race

package e2e

// The binary under test gets the race detector too, and room for its shadow memory.
func init() { buildFlags, memoryCap = []string{"-race"}, 3*memoryCap }
