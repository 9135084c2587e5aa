package sandbox

import (
	"os/exec"
	"testing"

	"sluice/internal/config"
	"sluice/internal/home"
)

// BenchmarkStart runs `true` to its end, bare and in each kind of sandbox.
func BenchmarkStart(b *testing.B) {
	b.Setenv("HOME", b.TempDir())
	b.Setenv("XDG_CACHE_HOME", b.TempDir())
	h := home.At(b.TempDir())
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			if err := exec.Command("true").Run(); err != nil {
				b.Fatal(err)
			}
		}
	})
	for name, narrow := range map[string]*config.Sandbox{
		"default":  nil,
		"narrowed": {Write: config.Folders{config.Path(b.TempDir())}, Network: config.Network{Limited: true}},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p, err := Start(Spec{Argv: []string{"true"}, Home: h, Narrow: narrow})
				if err != nil || p.Wait() != nil {
					b.Fatal(err)
				}
				p.Kill()
				p.Stdout.Close()
			}
		})
	}
}
