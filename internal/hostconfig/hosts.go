// Package hostconfig reads and edits the files in which MCP hosts list their
// servers. An edit changes the text of the members that it names and no other.
package hostconfig

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sluice/internal/config"
)

// Host is a program that starts MCP servers.
type Host struct {
	ID, Name string

	// root is the key that holds the servers.
	root    string
	dialect *dialect
	// user holds patterns, the usual file first. project holds paths within a project.
	user, project []string
	// managed holds the files of the machine's administrator.
	managed []string
}

// The hosts that are treated specially.
const (
	ClaudeCode = "claude-code"
	codex      = "codex"
	gemini     = "gemini"
	openCode   = "opencode"
	vsCode     = "vscode"
	zed        = "zed"
)

// Hosts returns the known hosts, with this user's files.
func Hosts() ([]*Host, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	apps, err := os.UserConfigDir()
	if err != nil {
		return nil, err
	}
	in := func(dir string, names ...string) (paths []string) {
		for _, name := range names {
			if path, err := filepath.Abs(filepath.Join(dir, name)); dir != "" && err == nil {
				paths = append(paths, path)
			}
		}
		return paths
	}
	system := func(linux, mac, windows string) string {
		return cmp.Or(map[string]string{"darwin": "/Library/Application Support/" + mac, "windows": windows}[runtime.GOOS], linux)
	}
	xdg := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	dotConfig := xdg
	if runtime.GOOS == "windows" {
		dotConfig = apps
	}
	return []*Host{
		{ID: "claude-desktop", Name: "Claude Desktop", root: "mcpServers", user: slices.Concat(in(apps, "Claude/claude_desktop_config.json"),
			in(os.Getenv("LocalAppData"), "Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json"))},
		{ID: ClaudeCode, Name: "Claude Code", root: "mcpServers", dialect: &claudeDialect,
			user: in(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), home), ".claude.json"), project: []string{".mcp.json"},
			managed: in(system("/etc/claude-code", "ClaudeCode", `C:\Program Files\ClaudeCode`), "managed-mcp.json")},
		{ID: "cursor", Name: "Cursor", root: "mcpServers", dialect: &editorDialect,
			user: in(home, ".cursor/mcp.json"), project: []string{".cursor/mcp.json"}},
		{ID: vsCode, Name: "VS Code", root: "servers", dialect: &editorDialect,
			user:    in(apps, "Code/User/mcp.json", "Code/User/profiles/*/mcp.json", "Code - Insiders/User/mcp.json"),
			project: []string{".vscode/mcp.json"}},
		{ID: codex, Name: "Codex", root: "mcp_servers",
			user: in(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "config.toml"), project: []string{".codex/config.toml"}},
		{ID: gemini, Name: "Gemini CLI", root: "mcpServers", dialect: &geminiDialect,
			user: in(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini/settings.json"), project: []string{".gemini/settings.json"},
			managed: in(system("/etc/gemini-cli", "GeminiCli", `C:\ProgramData\gemini-cli`), "settings.json")},
		{ID: openCode, Name: "OpenCode", root: "mcp", dialect: &openCodeDialect,
			user:    in(xdg, "opencode/opencode.json", "opencode/opencode.jsonc"),
			project: []string{".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"}},
		{ID: "windsurf", Name: "Windsurf", root: "mcpServers", dialect: &editorDialect,
			user: slices.Concat(in(home, ".codeium/windsurf/mcp_config.json"), in(dotConfig, "devin/mcp_config.json"))},
		{ID: zed, Name: "Zed", root: "context_servers", user: in(dotConfig, "zed/settings.json"), project: []string{".zed/settings.json"}},
	}, nil
}

// Named returns the host with an ID.
func Named(hosts []*Host, id string) (*Host, error) {
	var ids []string
	for _, h := range hosts {
		if ids = append(ids, h.ID); h.ID == id {
			return h, nil
		}
	}
	return nil, fmt.Errorf("unknown host %q; %s", id, config.Suggest(id, ids))
}

// Place is a host's file.
type Place struct {
	// Host is nil for a file of no known host.
	Host *Host
	Path string
	// Project is the folder that the file is for, or empty if it is the user's.
	Project string
	managed bool
}

// User returns the file that holds the user's own servers, which may not exist yet.
func (h *Host) User() Place {
	if found := existing(h.user); len(found) > 0 {
		return Place{Host: h, Path: found[0]}
	}
	return Place{Host: h, Path: h.user[0]}
}

func existing(patterns []string) (paths []string) {
	for _, pattern := range patterns {
		if dir, rest, wild := strings.Cut(pattern, "*"); wild {
			found, _ := filepath.Glob(strings.ReplaceAll(dir, "[", "[[]") + "*" + rest) // the pattern is well formed
			paths = append(paths, found...)
		} else if _, err := os.Lstat(pattern); err == nil || os.IsPermission(err) {
			paths = append(paths, pattern)
		}
	}
	return paths
}

// Find returns the user's files, and those of the project that dir is in.
func Find(hosts []*Host, dir string) (places []Place) {
	for _, h := range hosts {
		for _, path := range existing(h.user) {
			places = append(places, Place{Host: h, Path: path})
		}
		for _, path := range existing(h.managed) {
			places = append(places, Place{Host: h, Path: path, managed: true})
		}
	}
	return append(places, InProject(hosts, dir)...)
}

// InProject returns the project files in dir, and above it as far as the top of its repository.
func InProject(hosts []*Host, dir string) (places []Place) {
	for top := cmp.Or(repository(dir), dir); ; dir = filepath.Dir(dir) {
		for _, h := range hosts {
			for _, name := range h.project {
				if path := filepath.Join(dir, name); len(existing([]string{path})) > 0 && !slices.Contains(h.user, path) {
					places = append(places, Place{Host: h, Path: path, Project: dir})
				}
			}
		}
		if dir == top {
			return places
		}
	}
}

// At says whose file an absolute path is, going by its name.
func At(hosts []*Host, path string) Place {
	for _, h := range hosts {
		if managed := slices.Contains(h.managed, path); managed || slices.Contains(existing(h.user), path) {
			return Place{Host: h, Path: path, managed: managed}
		}
		for _, name := range h.project {
			if dir, ok := strings.CutSuffix(path, filepath.FromSlash("/"+name)); ok {
				return Place{Host: h, Path: path, Project: dir}
			}
		}
		if name := filepath.Base(path); name == filepath.Base(h.user[0]) && name != "mcp.json" && name != "settings.json" {
			return Place{Host: h, Path: path}
		}
	}
	return Place{Path: path}
}
