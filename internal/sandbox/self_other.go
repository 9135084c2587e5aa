//go:build !linux

package sandbox

import (
	"os"

	"sluice/internal/config"
)

func self() string {
	path, _ := os.Executable() // if there is none, starting it says so
	return resolve(path)
}

func keyrings() []string { return []string{config.ExpandHome("~/Library/Keychains")} }

func aliases([]string) []string { return nil }
