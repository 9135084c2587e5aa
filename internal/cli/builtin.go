package cli

import (
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"sluice/internal/config"
	"sluice/internal/gate"
)

// builtin wires one built-in source. Its own file adds it to builtins.
type builtin struct {
	// open makes the source. It runs before the gate exists, and again when its
	// section changes. alone means that the command line named the source.
	open func(a *app, cfg *config.Config, alone bool) (gate.Source, error)
	// flags adds flags to `sluice mcp NAME`. It may be nil.
	flags func(*pflag.FlagSet)
	// args, if set, takes the words that follow them.
	args func([]string) error
	// http, if it returns a mode, makes `sluice mcp NAME` serve HTTP in place of stdio. It may be nil.
	http func(a *app) (*httpMode, error)
	// foreign marks definitions that come from outside the binary.
	foreign bool
	// needsOthers mounts the other sources too, for this one to call.
	needsOthers bool
}

var builtins = map[string]builtin{}

// section returns a built-in source's settings as text, and whether it has a section.
func section(cfg *config.Config, name string) (string, bool) {
	text := map[string]string{"vault": asYAML(cfg.Vault), "code": asYAML(cfg.Code), "ops": asYAML(cfg.Ops), "evidence": asYAML(cfg.Evidence)}[name]
	return text, text != ""
}

func asYAML[T any](v *T) string {
	if v == nil {
		return ""
	}
	text, err := yaml.Marshal(v)
	if err != nil {
		panic(err) // it was decoded from YAML
	}
	return string(text)
}
