package ledger

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/rawjson"
)

// FuzzReaders holds the readers of proofs and checkpoints to the one thing that was signed,
// and the quick reader of entries to the writer.
func FuzzReaders(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	public, _ := note.NewEd25519VerifierKey("sluice/test", key.Public().(ed25519.PublicKey))
	verifier, err := note.NewVerifier(public)
	if err != nil {
		f.Fatal(err)
	}
	leaves := []string{`{"v":1,"time":1,"kind":"pin"}`, `{"v":1,"time":2,"kind":"call"}`}
	var both tree
	for _, leaf := range leaves {
		both.add(tlog.RecordHash([]byte(leaf)))
	}
	checkpoint, _ := (&signer{verifier, public, key}).checkpoint(&both)
	proof := fmt.Sprintf("%sextra EXTRA\nindex 0\n%s\n\n%s", proofHeader, tlog.RecordHash([]byte(leaves[1])), checkpoint)
	extra := rawjson.From(proofExtra{Version: 1, Entry: leaves[0]})
	f.Add(proof, []byte(extra))
	f.Add(strings.ReplaceAll(proof, "\n", " \r\n"), []byte(extra))
	f.Add(proof, []byte(rawjson.From(proofExtra{Version: 1, Entry: leaves[0], Handovers: []string{handoverHeader + "\n" + public + "\n" + public + "\n"}})))

	f.Fuzz(func(t *testing.T, text string, data []byte) {
		p, err := CheckProof([]byte(strings.Replace(text, "EXTRA", base64.StdEncoding.EncodeToString(data), 1)), public)
		if err == nil && (p.Size != 2 || string(p.Leaf) != leaves[p.Seq] || p.Args != nil) {
			t.Fatalf("it proves %s, with %q, as entry %d of %d", p.Leaf, p.Args, p.Seq, p.Size)
		} else if err != nil && text == proof && string(data) == string(extra) {
			t.Fatal(err)
		}

		skim(data)
		names := append(strings.SplitN(strings.ToValidUTF8(text, "?"), "\n", 6), "", "", "", "", "")
		e := Entry{Time: int64(len(data)), Kind: KindCall, Caller: names[0], Method: names[1], Source: names[2], Tool: names[3], Status: names[4], Rule: names[5]}
		if len(data)%2 == 0 {
			e.Kind, e.Call = KindOutcome, new(int64(len(text)))
		}
		if leaf, err := e.appendJSON(nil); err != nil || skim(leaf) != e.brief() {
			t.Fatalf("%s (%v) is read as %+v", leaf, err, skim(leaf))
		}
	})
}
