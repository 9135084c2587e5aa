package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/sluicetest"
)

// Each run has a network of its own, so these ports are always free.
const (
	agentModelURL  = "http://127.0.0.1:7000"
	agentSluiceURL = "http://127.0.0.1:7345/mcp"
)

// agentHost is a real host, set up to run unattended against e2e/model and to let Sluice decide on calls.
type agentHost struct {
	program   string
	args, env []string
	// settings is the text of file. Its %s is stdio, or http, whose own %s are the URL and the token.
	file, settings, stdio, http string
	// first are the calls that a model must make before it sees any MCP tool.
	first []string
}

var agentHosts = []agentHost{{
	program: "claude",
	args:    []string{"-p", "go", "--allowedTools", "mcp__sluice"},
	env:     []string{"ANTHROPIC_BASE_URL=" + agentModelURL, "ANTHROPIC_API_KEY=mock", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
	file:    ".claude.json", settings: `{"mcpServers": {"sluice": {%s}}}`,
	stdio: `"command": "sluice", "args": ["mcp"]`,
	http:  `"type": "http", "url": %q, "headers": {"Authorization": "Bearer %s"}`,
	first: []string{`ToolSearch={"query":"select:mcp__sluice__m__env,mcp__sluice__m__write"}`},
}, {
	program: "codex",
	args:    []string{"exec", "--skip-git-repo-check", "go"},
	file:    ".codex/config.toml", settings: `model = "mock"
model_provider = "mock"
model_providers.mock = {name = "mock", base_url = "` + agentModelURL + `/v1"}
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
mcp_servers.sluice = {required = true, default_tools_approval_mode = "approve", %s}`,
	stdio: `command = "sluice", args = ["mcp"], env_vars = ["SLUICE_HOME", "SLUICE_NOTIFY"]`,
	http:  `url = %q, http_headers = {Authorization = "Bearer %s"}`,
}, {
	program: "gemini",
	args:    []string{"-m", "mock", "-p", "go"},
	env:     []string{"GOOGLE_GEMINI_BASE_URL=" + agentModelURL, "GEMINI_API_KEY=mock", "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true"},
	file:    ".gemini/settings.json", settings: `{"mcpServers": {"sluice": {"trust": true, %s}},
		"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false},
		"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`,
	stdio: `"command": "sluice", "args": ["mcp"]`,
	http:  `"httpUrl": %q, "headers": {"Authorization": "Bearer %s"}`,
}, {
	program: "opencode",
	args:    []string{"run", "--title", "test", "go"},
	env:     []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1", "npm_config_offline=true"},
	file:    ".config/opencode/opencode.json", settings: `{"mcp": {"sluice": {%s}}, "autoupdate": false, "share": "disabled", "model": "anthropic/mock",
		"provider": {"anthropic": {"options": {"baseURL": "` + agentModelURL + `/v1", "apiKey": "mock"}, "models": {"mock": {}}}}}`,
	stdio: `"type": "local", "command": ["sluice", "mcp"]`,
	http:  `"type": "remote", "url": %q, "headers": {"Authorization": "Bearer %s"}`,
}}

var buildModel = sync.OnceValue(func() error { return build("./model") })

// isolated runs a script with only loopback, in a process namespace that ends with it.
func isolated(ctx context.Context, script string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "unshare", append([]string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child",
		"sh", "-ec", "ip link set lo up\n" + script, "sh"}, args...)...)
}

// run has the host make calls, over HTTP if there is a token, and returns the last request that the model got.
func (a agentHost) run(h *home, token string, calls ...string) string {
	h.t.Helper()
	script, entry := `exec model "$@"`, a.stdio
	if token != "" {
		script = "sluice serve 2>serve.log & until grep -qs serving serve.log; do sleep 0.05; done\n" + script
		entry = fmt.Sprintf(a.http, agentSluiceURL, token)
	}
	h.write(a.file, fmt.Sprintf(a.settings, entry))
	return a.runAsSet(h, script, calls...)
}

// runAsSet is run with the host's settings as they stand, under a script that ends by running the model.
func (a agentHost) runAsSet(h *home, script string, calls ...string) string {
	h.t.Helper()
	var flags []string
	for _, call := range slices.Concat(a.first, calls) {
		flags = append(flags, "-call", call)
	}
	ctx, cancel := context.WithTimeout(h.t.Context(), 3*time.Minute)
	defer cancel()
	host := h.peer(a.program, a.args...)
	cmd := isolated(ctx, script, append(flags, host.Args...)...)
	cmd.Dir, cmd.Env = host.Dir, slices.Concat(host.Env, a.env)
	out, err := cmd.CombinedOutput()
	requests := strings.Split(strings.TrimSpace(h.read("requests")), "\n")
	if err != nil || len(requests) <= len(a.first)+len(calls) {
		h.t.Fatalf("%s ended after %d requests (%v):\n%s\n%s", a.program, len(requests), err, out, h.read("serve.log"))
	}
	return requests[len(requests)-1]
}

func needHosts(t *testing.T) {
	t.Helper()
	sluicetest.Peers(t)
	if isolated(t.Context(), "").Run() != nil {
		sluicetest.Missing(t, "unshare, ip and the right to make namespaces")
	}
	must(t, buildModel())
}

// TestRealHosts has each host read and be held on a write over stdio, and then,
// once a person has approved that write, repeat it over HTTP. Claude Code and
// Codex are sent the approval form, and cancel it.
func TestRealHosts(t *testing.T) {
	t.Parallel()
	needHosts(t)
	for _, a := range agentHosts {
		t.Run(a.program, func(t *testing.T) {
			t.Parallel()
			const read, write, word = `m__env={"Text":"WORD"}`, `m__write={"Text":"a draft"}`, "known-only-to-the-server"
			h := newHome(t, "")
			h.configure(fmt.Sprintf("servers: {m: {command: mock, args: [-record, %q], env: {WORD: %s}}}\napprovals: {wait: 1s}", h.write("record", ""), word))
			writes := func() int { return strings.Count(h.read("record"), "a draft") }

			told := a.run(h, "", read, write)
			held := h.rows("approvals", "list")
			equal(t, "the number of held calls", len(held), 1)
			id := text(held[0], "id")
			equal(t, "whether the model got the result", strings.Contains(told, word), true)
			equal(t, "whether the model was told how to get approval", strings.Contains(told, "approvals approve "+id), true)
			equal(t, "the writes before approval", writes(), 0)

			h.run("approvals", "approve", id)
			told = a.run(h, h.token("local"), write, read)
			equal(t, "whether the model got the result over HTTP", strings.Contains(told, word), true)
			equal(t, "the writes after approval", writes(), 1)
			h.run("ledger", "verify")
		})
	}
}
