//go:build race

package e2e

// The binary under test gets the race detector too.
func init() { buildFlags = []string{"-race"} }
