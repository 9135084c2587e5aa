// Package seed makes property tests repeatable.
package seed

import (
	"flag"
	"testing"

	_ "pgregory.net/rapid" // for its flags
)

// Main runs a package's tests with a fixed seed. -rapid.seed=0 picks a new one.
func Main(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}
