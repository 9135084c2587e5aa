package hostconfig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sluice/internal/rawjson"
)

// Change is a file's new text, and the edits that lead to it. A file that is Sluice's alone has none.
type Change struct {
	Path  string
	File  *File
	Text  []byte
	Edits []Edit
}

// Prepare reads a file afresh, and works out its text after some edits.
func Prepare(path string, edits ...Edit) (*Change, error) {
	f, err := Read(path)
	if err != nil {
		return nil, err
	}
	text, err := f.Edited(edits...)
	return &Change{path, f, text, edits}, err
}

const ruleReason = "Only a person runs Sluice's commands."

// ShellRules returns the change that makes a host refuse its agent's shell commands
// that start with one of programs. It is nil if the host has no such rules, or has them already.
func (h *Host) ShellRules(programs []string) (*Change, error) {
	if h.user == nil { // a file of no known host
		return nil, nil
	}
	user := h.User().Path
	dir := filepath.Dir(user)
	switch list := inline(rawjson.From(programs)); h.ID {
	case codex:
		return ownFile(filepath.Join(dir, "rules", "sluice.rules"),
			fmt.Sprintf("prefix_rule(pattern = [%s], decision = \"forbidden\", justification = %q)\n", list, ruleReason))
	case gemini:
		return ownFile(filepath.Join(dir, "policies", "sluice.toml"),
			fmt.Sprintf("[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = %s\ndecision = \"deny\"\npriority = 999\ndenyMessage = %q\n", list, ruleReason))
	case ClaudeCode:
		if os.Getenv("CLAUDE_CONFIG_DIR") == "" {
			dir = filepath.Join(dir, ".claude")
		}
		return amend(filepath.Join(dir, "settings.json"), []string{"permissions", "deny"}, func(deny rawjson.Value) rawjson.Value {
			rules := slices.Collect(rawjson.Elements(deny))
			for _, program := range programs {
				if rule := "Bash(" + program + ":*)"; !slices.Contains(texts(deny), rule) {
					rules = append(rules, rawjson.Quote(rule))
				}
			}
			return rawjson.Array(rules)
		})
	case openCode:
		return amend(user, []string{"permission"}, func(permission rawjson.Value) rawjson.Value {
			rules := func(v rawjson.Value) rawjson.Value { // one word stands for a rule on everything
				if v != nil && !isObject(v) {
					return rawjson.Set(nil, v, "*")
				}
				return v
			}
			bash := rules(rawjson.Get(permission, "bash"))
			for _, program := range programs {
				bash = rawjson.Set(bash, rawjson.Quote("deny"), program+" *")
			}
			return rawjson.Set(rules(permission), bash, "bash")
		})
	}
	return nil, nil
}

func ownFile(path, text string) (*Change, error) {
	f, err := Load(path)
	if err != nil || len(bytes.TrimSpace(f.Raw)) > 0 {
		return nil, err
	}
	return &Change{Path: path, File: f, Text: []byte(text)}, nil
}

func amend(path string, keys []string, change func(rawjson.Value) rawjson.Value) (*Change, error) {
	f, err := Read(path)
	if err != nil {
		return nil, err
	}
	before := f.At(keys)
	if after := change(before); !same(before, after) {
		return Prepare(path, Edit{keys, before, after})
	}
	return nil, nil
}
