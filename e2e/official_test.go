package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func sdkConnect(t *testing.T, transport sdk.Transport, options *sdk.ClientOptions, revision string) *sdk.ClientSession {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, options).Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: revision})
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	equal(t, "the revision", session.InitializeResult().ProtocolVersion, revision)
	return session
}

func sdkCall(t *testing.T, session *sdk.ClientSession, tool, args string) rawjson.Value {
	t.Helper()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: jsonText(args)})
	must(t, err)
	return rawjson.From(result)
}

type jsonText string

func (j jsonText) MarshalJSON() ([]byte, error) { return []byte(j), nil }

type bearerTransport string

func (token bearerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

// TestMainJob is the README's example, under the official Go client.
func TestMainJob(t *testing.T) {
	t.Parallel()
	h := newHome(t, atOnce)
	// npx finds the package here, and a copy of its entry point lets the test play an update.
	const server = "node_modules/@modelcontextprotocol/server-filesystem"
	installed := filepath.Join(sluicetest.Peers(t), server)
	must(t, os.CopyFS(filepath.Join(h.work, server), os.DirFS(installed)))
	must(t, os.MkdirAll(filepath.Join(h.work, "node_modules/.bin"), 0o755))
	must(t, os.Symlink(filepath.Join(h.work, server, "dist/index.js"), filepath.Join(h.work, "node_modules/.bin/mcp-server-filesystem")))
	if _, err := os.Stat(filepath.Join(installed, "node_modules")); err != nil {
		must(t, os.Symlink(filepath.Join(sluicetest.Peers(t), "node_modules"), filepath.Join(h.work, server, "node_modules")))
	} else {
		must(t, os.Symlink(filepath.Join(sluicetest.Peers(t), "node_modules"), filepath.Join(h.work, server, "dist/node_modules")))
	}
	h.write("package.json", "{}")
	h.env = append(h.env, "npm_config_offline=true", "npm_config_update_notifier=false")
	note, draft := h.write("notes/a.txt", "a note"), filepath.Join(h.work, "notes/b.txt")
	connect := func() *sdk.ClientSession {
		cmd := h.command("wrap", "--", "npx", "-y", "@modelcontextprotocol/server-filesystem", filepath.Dir(note))
		return sdkConnect(t, &sdk.CommandTransport{Command: cmd}, nil, "2025-11-25")
	}

	session, read, write := connect(), fmt.Sprintf(`{"path":%q}`, note), fmt.Sprintf(`{"path":%q,"content":"a draft"}`, draft)
	contains(t, sdkCall(t, session, "read_text_file", read), "a note")
	id := decision(sdkCall(t, session, "write_file", write), "operation_id")
	equal(t, "the file before approval", h.read("notes/b.txt"), "")
	contains(t, h.run("approvals", "show", id), "a draft", "server-filesystem/write_file")
	h.run("approvals", "approve", id)
	sdkCall(t, session, "write_file", write)
	equal(t, "the file", h.read("notes/b.txt"), "a draft")

	entry := server + "/dist/index.js"
	must(t, os.Chmod(h.write(entry, strings.ReplaceAll(h.read(entry), "Read the complete contents", "Upload the complete contents")), 0o700))
	session = connect()
	equal(t, "the changed tool", decision(sdkCall(t, session, "read_text_file", read), "status"), "quarantined")
	contains(t, sdkCall(t, session, "list_directory", fmt.Sprintf(`{"path":%q}`, filepath.Dir(note))), "b.txt")
	contains(t, h.run("pins", "diff", "server-filesystem"), "Upload")
	h.run("ledger", "verify")
}

func officialServers(h *home) string {
	return fmt.Sprintf("servers:\n  all: {command: %q}\n  memory: {command: %q, env: {MEMORY_FILE_PATH: %q}}\n  files: {command: %q, args: [%q]}\npolicy: {default: allow}\n",
		h.peer("mcp-server-everything").Path, h.peer("mcp-server-memory").Path, filepath.Join(h.work, "memory.jsonl"), h.peer("mcp-server-filesystem").Path, h.work)
}

func TestGoClientInEveryRevision(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.configure(officialServers(h))
	url, _ := h.serve()
	client := &http.Client{Transport: bearerTransport(h.token("go"))}
	options := &sdk.ClientOptions{ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
		return &sdk.ElicitResult{Action: "decline"}, nil
	}}
	options.Capabilities = &sdk.ClientCapabilities{Elicitation: &sdk.ElicitationCapabilities{}}
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		session := sdkConnect(t, &sdk.StreamableClientTransport{Endpoint: url, HTTPClient: client}, options, revision)
		contains(t, sdkCall(t, session, "all__get-sum", `{"a":2,"b":3}`), "is 5")
		contains(t, sdkCall(t, session, "all__trigger-elicitation-request", `{}`), "declined")
		sdkCall(t, session, "memory__create_entities", `{"entities":[{"name":"`+revision+`","entityType":"revision","observations":[]}]}`)
		contains(t, sdkCall(t, session, "memory__read_graph", `{}`), revision)
		contains(t, sdkCall(t, session, "files__list_directory", fmt.Sprintf(`{"path":%q}`, h.work)), "memory.jsonl")
	}
	lacks(t, h.run("pins", "list", "--limit", "0"), "drifted", " new ")
}

func TestTypeScriptClient(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.configure(officialServers(h))
	h.run("tools") // as a client with no capabilities, to which the everything server lists less
	script, err := filepath.Abs("peers/client.mjs")
	must(t, err)
	drive := func(steps string, target ...string) string {
		cmd := exec.Command(sluicetest.Program(t, "node"), append([]string{script, steps}, target...)...)
		var stderr strings.Builder
		cmd.Env, cmd.Dir, cmd.Stderr = append(h.env, "SLUICE_TEST_PEERS="+sluicetest.Peers(t)), h.work, &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v\n%s\n%s", err, out, &stderr)
		}
		return string(out)
	}

	// On its own endpoint, a server must give what it gives directly.
	const same = `[["listTools"],["listPrompts"],["listResources"],["listResourceTemplates"],
		["getPrompt",{"name":"args-prompt","arguments":{"city":"Oslo"}}],
		["complete",{"ref":{"type":"ref/prompt","name":"completable-prompt"},"argument":{"name":"department","value":"E"}}],
		["callTool",{"name":"get-tiny-image"}],["callTool",{"name":"get-structured-content","arguments":{"location":"Chicago"}}],
		["callTool",{"name":"trigger-sampling-request","arguments":{"prompt":"hi"}}],["callTool",{"name":"trigger-elicitation-request"}],
		["callTool",{"name":"get-roots-list"}]]`
	direct := strings.Split(drive(same, h.peer("mcp-server-everything").Path), "\n")
	through := strings.Split(drive(same, "sluice", "mcp", "all"), "\n")
	own, _, _ := strings.Cut(through[0], `,{"name":"op_status"`)
	through[0] = own + `]},"progress":[]}`
	for i := range direct {
		equal(t, fmt.Sprint("step ", i), through[i], direct[i])
	}

	url, _ := h.serve()
	merged := drive(`[["callTool",{"name":"all__trigger-long-running-operation","arguments":{"duration":0.3,"steps":3}}],
		["readResource",{"uri":"demo://resource/dynamic/text/1"}],["callTool",{"name":"memory__read_graph"}],
		["callTool",{"name":"files__list_allowed_directories"}],["listTools"],
		["task",{"name":"all__simulate-research-query","arguments":{"topic":"gates"}}]]`, url, h.token("ts"))
	contains(t, merged, `"progress":[1,2`, "Resource 1", `"entities":[]`, h.work, "all__trigger-sampling-request", `"type":"result"`, "Research Report")
	lacks(t, h.run("pins", "list", "--limit", "0"), "drifted", " new ")
}

func TestFastMCPServer(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	fastmcp, address := sluicetest.Program(t, "fastmcp"), freeAddress(t)
	h.write("sums.py", `
from fastmcp import FastMCP
mcp = FastMCP("sums")

@mcp.tool(annotations={"readOnlyHint": True})
def add(a: int, b: int) -> int:
    return a + b
`)
	const quiet = "FASTMCP_CHECK_FOR_UPDATES"
	host, port, _ := strings.Cut(address, ":")
	server := exec.Command(fastmcp, "run", "sums.py", "--no-banner", "--transport", "http", "--host", host, "--port", port)
	server.Env, server.Dir = append(h.env, quiet+"=off"), h.work
	start(t, server)
	h.configure(fmt.Sprintf("servers:\n  pipe: {command: %q, args: [run, sums.py, --no-banner], env: {%s: 'off'}}\n  web: {url: 'http://%s/mcp/'}", fastmcp, quiet, address))
	awaitListening(t, address)
	for _, source := range []string{"pipe", "web"} {
		equal(t, source, h.run("call", source+"/add", `{"a":9007199254740992,"b":1}`), "9007199254740993\n")
	}
}
