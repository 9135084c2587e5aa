package ledger_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
)

// The vector in the docs pins the formats: a change to any of them fails here.
func TestTheDocumentedProofHolds(t *testing.T) {
	page := string(must(os.ReadFile(filepath.Join(sluicetest.Root(), "docs", "ledger-format.md"))))
	key := regexp.MustCompile(`(?m)^sluice/\w+\+\S+$`).FindString(page)
	proof := regexp.MustCompile("(?s)c2sp.org/tlog-proof@v1\nextra ey[^`]+").FindString(page)
	p := must(ledger.CheckProof([]byte(proof), key))
	if string(p.Args) != `{"path":"notes.txt"}` || !strings.Contains(page, string(p.Leaf)) {
		t.Fatalf("%s, with %s", p.Leaf, p.Args)
	}
}
