package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"
)

// Operations are the commands of a command source, by name.
type Operations map[string]*Operation

func (Operations) checkKey(name string) error {
	if ok, _ := regexp.MatchString(`^\w[\w.-]{0,63}$`, name); !ok {
		return fmt.Errorf("%q cannot name an operation: use up to 64 letters, digits and _.-", name)
	}
	return nil
}

// Operation is one command that may be run as a tool.
type Operation struct {
	Pos `json:"-"`

	Description string   `yaml:"description"`
	Effect      string   `yaml:"effect"`
	Input       Schema   `yaml:"input"`
	Argv        []string `yaml:"argv"`
	// Success lists the exit statuses that are not errors.
	Success   []int    `yaml:"success"`
	Timeout   Duration `yaml:"timeout"`
	MaxOutput Size     `yaml:"max_output"`
}

func (o *Operation) defaults() {
	o.Input, o.Success, o.Timeout, o.MaxOutput = "{}", []int{0}, Duration(time.Minute), 256<<10
}

func (o *Operation) check() error {
	switch {
	case o.Description == "" || o.Effect == "" || len(o.Argv) == 0:
		return errors.New("an operation needs a description, an effect and an argv")
	case o.Timeout == 0 || o.MaxOutput == 0:
		return errors.New("timeout and max_output must be more than zero")
	case strings.Contains(strings.Join(o.Argv, " "), "${secret:"):
		return errors.New("a secret in argv would show in the process list; pass it in the server's env")
	}
	return oneOf("effect", o.Effect, "read", "local_change", "external_change", "destructive", "power")
}

// Schema is a JSON Schema, written in YAML and kept as JSON.
type Schema string

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Schema) UnmarshalYAML(n *yaml.Node) error {
	var schema map[string]any
	if n.Decode(&schema) != nil {
		return errors.New("write a JSON Schema with each key once, such as {properties: {name: {type: string}}, required: [name]}")
	}
	text, err := json.Marshal(schema, json.Deterministic(true))
	*s = Schema(text)
	return err
}
