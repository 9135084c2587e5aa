package e2e

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"sluice/internal/sluicetest"
)

var buildFixture = sync.OnceValue(func() error {
	return build("github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
})

// peer returns the command line of one of the npm peers.
func (h *home) peer(name string, args ...string) *exec.Cmd {
	h.t.Helper()
	cmd := exec.Command(filepath.Join(sluicetest.Peers(h.t), "node_modules", ".bin", name), args...)
	cmd.Env, cmd.Dir = append(h.env, "NO_COLOR=1"), h.work
	return cmd
}

// freeAddress returns a loopback address for a program that cannot choose its own port.
func freeAddress(t *testing.T) string {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer ln.Close()
	return ln.Addr().String()
}

func awaitListening(t *testing.T, address string) {
	t.Helper()
	sluicetest.Eventually(t, "a listener at "+address, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// TestServerConformance runs the official suite against Sluice, with the suite's own fixture behind it.
func TestServerConformance(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		revision  string
		scenarios int
		more      []string
	}{
		{"2025-11-25", 30, nil},
		{"2026-07-28", 37, []string{"http-header-validation", "http-custom-header-server-validation", "json-schema-2020-12"}},
	} {
		t.Run(c.revision, func(t *testing.T) {
			t.Parallel()
			h, address := newHome(t, ""), freeAddress(t)
			scenarios, _ := requiredScenarios(h, c.revision)
			equal(t, "the number of required scenarios", len(scenarios), c.scenarios)

			must(t, buildFixture())
			start(t, exec.Command(filepath.Join(bin, "everything-server"), "-http", address, fmt.Sprint("-stateless=", c.more != nil)))
			awaitListening(t, address)
			h.configure("servers: {fixture: {url: 'http://" + address + "/mcp'}}\npolicy: {default: allow}\nhttp: {anonymous: [fixture]}")
			url, _ := h.serve()
			report, err := h.peer("conformance", "server", "--url", url+"/fixture", "--requirements", c.revision).CombinedOutput()
			for _, name := range append(scenarios, c.more...) {
				if !regexp.MustCompile(`(?m)^✓ ` + regexp.QuoteMeta(name) + `: [1-9]\d* passed, 0 failed`).Match(report) {
					t.Errorf("%s did not pass", name)
				}
			}
			if t.Failed() || err != nil {
				t.Fatalf("%v\n%s", err, report)
			}
		})
	}
}

// TestClientConformance runs the suite's client scenarios against Sluice's upstream side.
func TestClientConformance(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	script, err := filepath.Abs("peers/through-sluice.sh")
	must(t, err)
	sluicetest.Peers(t)
	must(t, build("github.com/modelcontextprotocol/go-sdk/conformance/everything-client"))
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		_, scenarios := requiredScenarios(h, revision)
		for _, scenario := range scenarios {
			if strings.HasPrefix(scenario, "auth/") { // see the sign-in tests
				continue
			}
			report, err := h.peer("conformance", "client", "--command", "sh "+script, "--scenario", scenario, "--spec-version", revision).CombinedOutput()
			if err != nil || !regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed`).Match(report) {
				t.Errorf("%s of %s: %v\n%s", scenario, revision, err, report)
			}
		}
	}
}

// requiredScenarios names what the suite requires of a server and of a client.
func requiredScenarios(h *home, revision string) (server, client []string) {
	listing, err := h.peer("conformance", "list", "--requirements", revision).Output()
	must(h.t, err)
	names := func(section string) (all []string) {
		_, rest, _ := strings.Cut(string(listing), section)
		rest, _, _ = strings.Cut(rest, "\n\n")
		for _, m := range regexp.MustCompile(`(?m)^  - (\S+)`).FindAllStringSubmatch(rest, -1) {
			all = append(all, m[1])
		}
		if len(all) == 0 {
			h.t.Fatalf("no %s in:\n%s", section, listing)
		}
		return all
	}
	return names("Server scenarios"), names("Client scenarios")
}
