package signed

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/jws"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitOfASignature(t *testing.T) {
	signer, key := newKey(t, "acme")
	limit.Holds(t, "A publisher's signature", func() {
		// Base64 skips some lengths, so go up a byte at a time until the limit is passed.
		for n, length := 11_900, 0; length <= 16<<10; n++ {
			c := claims("h", "1.0.0", strings.Repeat("x", n))
			signature, _ := jws.Sign(signer, jws.Header{Type: tokenType, KeyID: key.ID}, c)
			_, signErr := Sign(signer, c)
			_, err := Trust{key}.Verify(signature, Want{Publisher: "acme", Tool: "refund", Hash: "h"})
			length = len(signature)
			if over := length > 16<<10; over != (signErr != nil) || over != errors.Is(err, ErrBadSignature) || over && n == 11_900 {
				t.Fatalf("%d bytes: signing gave %v, and verifying %v", length, signErr, err)
			}
		}
	})
}

func TestLimitOfARegistry(t *testing.T) {
	limit.Refuses(t, "A registry of signatures", 64<<20, "over the limit of 64 MiB", func(n int) error {
		path, text := filepath.Join(t.TempDir(), "signatures.json"), bytes.Repeat([]byte(" "), n)
		copy(text, rawjson.From(NewRegistry()))
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := ReadRegistry(path)
		return err
	})
}
