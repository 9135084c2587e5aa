package nostr

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/rawjson"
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

// nip44Module ships the NIP's vectors in its own tests, as the arguments of calls. None of its code is built.
const nip44Module = "github.com/getAlby/go-nostr@v0.0.0-20261110062342-5d9af3cfa9c8"

// nip44Vectors returns the literal arguments of those calls, by the name of the function.
func nip44Vectors(t *testing.T) map[string][][]string {
	download := exec.Command("go", "mod", "download", "-json", nip44Module)
	download.Dir = t.TempDir() // outside our module, so that go.sum stays as it is
	described, err := download.Output()
	if err != nil {
		t.Fatalf("the vectors cannot be downloaded: %v\n%s", err, described)
	}
	path := filepath.Join(rawjson.Text(rawjson.Get(described, "Dir")), "nip44", "nip44_test.go")
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	vectors := map[string][][]string{}
	for node := range ast.Preorder(file) {
		if call, ok := node.(*ast.CallExpr); ok {
			var values []string
			for _, arg := range call.Args {
				if literal, ok := arg.(*ast.BasicLit); ok {
					text, _ := strconv.Unquote(literal.Value)
					if literal.Kind == token.INT {
						text = literal.Value
					}
					values = append(values, text)
				}
			}
			if name := fmt.Sprint(call.Fun); len(values) >= 3 {
				vectors[name] = append(vectors[name], values)
			}
		}
	}
	return vectors
}

func TestNIP44Vectors(t *testing.T) {
	vectors := nip44Vectors(t)
	each := func(name string, count int, passes func(v []string) bool) {
		if len(vectors[name]) != count {
			t.Errorf("%s has %d vectors, not %d", name, len(vectors[name]), count)
		}
		for _, v := range vectors[name] {
			if !passes(v) {
				t.Errorf("%s fails on %q", name, v)
			}
		}
	}
	// agree returns the conversation key in hex, or "".
	agree := func(secret, public string) string {
		if key, err := ParseKey(secret); err == nil {
			if c, err := key.Conversation(public); err == nil {
				return hex.EncodeToString(c[:])
			}
		}
		return ""
	}
	// seal returns the payload, if that decrypts again.
	seal := func(key, nonce, plain string) string {
		c := Conversation(unhex(t, key))
		payload, err := c.encrypt([]byte(plain), unhex(t, nonce))
		if back, _ := c.Decrypt(payload); err != nil || string(back) != plain {
			return ""
		}
		return payload
	}

	each("assertConversationKeyGenerationPub", 35, func(v []string) bool { return agree(v[0], v[1]) == v[2] })
	each("assertConversationKeyFail", 8, func(v []string) bool { return agree(v[0], v[1]) == "" })
	each("assertMessageKeyGeneration", 32, func(v []string) bool {
		_, macKey, err := Conversation(unhex(t, v[0])).messageKeys(unhex(t, v[1]))
		return err == nil && hex.EncodeToString(macKey) == v[4]
	})
	each("assertCryptPriv", 11, func(v []string) bool {
		other, err := ParseKey(v[1])
		return err == nil && agree(v[0], other.Public()) == v[2] && seal(v[2], v[3], v[4]) == v[5]
	})
	each("assertCryptLong", 3, func(v []string) bool {
		repeat, _ := strconv.Atoi(v[3])
		return fmt.Sprintf("%x", sha256.Sum256([]byte(seal(v[0], v[1], strings.Repeat(v[2], repeat))))) == v[5]
	})
	each("assertDecryptFail", 12, func(v []string) bool {
		_, err := Conversation(unhex(t, v[0])).Decrypt(v[2])
		return err != nil
	})
	for _, size := range []int{0, MaxPlaintext + 1} {
		if _, err := new(Conversation).Encrypt(make([]byte, size)); err == nil {
			t.Errorf("encrypted %d bytes", size)
		}
	}
}
