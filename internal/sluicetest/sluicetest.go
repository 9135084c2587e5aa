// Package sluicetest holds what tests in many packages need.
package sluicetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
)

// State opens keys, store and ledger in a throwaway home.
func State(t testing.TB) *home.State {
	t.Helper()
	return Reopen(t, NewHome(t))
}

// Reopen opens a home once more, as another process would.
func Reopen(t testing.TB, h home.Home) *home.State {
	t.Helper()
	cfg, err := config.Load(h.Config())
	if err != nil {
		t.Fatal(err)
	}
	state, err := h.Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := state.Close(); err != nil {
			t.Error(err)
		}
	})
	return state
}

// Missing skips a test for want of something outside Go. In CI it fails instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("SLUICE_TEST_ALL") != "" {
		t.Fatalf("%s is missing", what)
	}
	t.Skipf("needs %s; .ci/run installs it", what)
}

// Program returns the path of an installed program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Peers returns the folder in which e2e/peers/package.json is installed, and its programs are in node_modules/.bin.
func Peers(t testing.TB) string {
	t.Helper()
	Program(t, "node")
	dir := os.Getenv("SLUICE_TEST_PEERS")
	if dir == "" {
		Missing(t, "the npm peers in SLUICE_TEST_PEERS")
	}
	return dir
}

// Root returns the folder that holds go.mod.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Shared returns the path of a file of outside test data in ../shared.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "../shared/"+name)
	}
	return path
}

// Eventually waits for done, and fails the test if it takes far longer than it could need.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
