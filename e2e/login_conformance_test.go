package e2e

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sluice/internal/sluicetest"
)

// TestLoginConformance runs the suite's required auth scenarios, and those of the client credentials extension.
func TestLoginConformance(t *testing.T) {
	t.Parallel()
	sluicetest.Program(t, "curl")
	script, err := filepath.Abs("peers/sign-in.sh")
	must(t, err)
	for revision, count := range map[string]int{"2025-11-25": 14, "2026-07-28": 25} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			h := newHome(t, "")
			_, scenarios := requiredScenarios(h, revision)
			scenarios = slices.DeleteFunc(scenarios, func(name string) bool { return !strings.HasPrefix(name, "auth/") })
			equal(t, "the number of required scenarios", len(scenarios), count)
			// One run takes the scenarios side by side. Its exit status also counts those that other tests run.
			report, _ := h.peer("conformance", "client", "--command", "sh "+script, "--requirements", revision, "--timeout", "120000").CombinedOutput()
			for _, name := range append(scenarios, "auth/client-credentials-basic", "auth/client-credentials-jwt") {
				if !regexp.MustCompile(`(?m)^✓ ` + regexp.QuoteMeta(name) + `: [1-9]\d* passed, 0 failed$`).Match(report) {
					t.Errorf("%s did not pass", name)
				}
			}
			if t.Failed() {
				t.Logf("%s", report)
			}
		})
	}
}
