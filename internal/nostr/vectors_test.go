package nostr

import (
	"bytes"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// The BIP's vectors ship in btcec's own tests, as Go literals. Here they go through our signing and verifying.
func TestBIP340Vectors(t *testing.T) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/btcsuite/btcd/btcec/v2/schnorr").Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "signature_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(source), "bip340TestVectors = ")
	table, _, _ = strings.Cut(table, "\n}")
	verdicts := map[bool]int{}
	for literal := range strings.SplitSeq(table, "\n\t},") {
		v := map[string]string{}
		for _, m := range regexp.MustCompile(`(\w+):\s+"?(\w*)`).FindAllStringSubmatch(literal, -1) {
			v[m[1]] = strings.ToLower(m[2])
		}
		if len(v) == 0 || v["rfc6979"] == "true" {
			continue
		}
		message, signature := unhex(t, v["message"]), unhex(t, v["signature"])
		verdict := verify(v["publicKey"], message, signature)
		if verdicts[verdict]++; verdict != (v["verifyResult"] == "true") {
			t.Errorf("the wrong verdict on %v", v)
		}
		if v["secretKey"] != "" {
			key, err := ParseKey(v["secretKey"])
			if err != nil || key.Public() != v["publicKey"] || !bytes.Equal(key.sign(message, [32]byte(unhex(t, v["auxRand"]))), signature) {
				t.Errorf("the wrong signature for %v: %v", v, err)
			}
		}
	}
	if t.Logf("%d valid and %d invalid", verdicts[true], verdicts[false]); verdicts[true] < 5 || verdicts[false] < 5 {
		t.Error("too few vectors were found")
	}
}
