package ledger_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/config"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// outsideCheckpoint reads a checkpoint with none of our code.
func outsideCheckpoint(text, key string) (*note.Note, tlog.Tree) {
	n := must(note.Open([]byte(text), note.VerifierList(must(note.NewVerifier(key)))))
	return n, must(torchwood.ParseCheckpoint(n.Text)).Tree
}

func parseHashes(lines []string) (hashes []tlog.Hash) {
	for _, line := range lines {
		hashes = append(hashes, must(tlog.ParseHash(line)))
	}
	return hashes
}

func TestProofsHoldForAnOutsideVerifier(t *testing.T) {
	l := sluicetest.State(t).Ledger
	for size := range int64(9) {
		fill(t, l, 1)
		for seq := range size + 1 {
			front, checkpoint, _ := strings.Cut(string(must(l.Prove(seq, ledger.ProofOptions{}))), "\n\n")
			lines := strings.Split(front, "\n")
			extra := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
			_, tree := outsideCheckpoint(checkpoint, l.FirstKey())
			leaf := tlog.RecordHash(rawjson.Unquote(rawjson.Get(extra, "entry")))
			check(t, torchwood.CheckHash(parseHashes(lines[3:]), tree.N, tree.Hash, tlog.StoredHashIndex(0, seq), leaf))
			if lines[2] != fmt.Sprint("index ", seq) || rawjson.Get(extra, "salt") != nil {
				t.Fatal(front)
			}
		}
	}
}

func TestDisclosure(t *testing.T) {
	l := sluicetest.State(t).Ledger
	masked := call(`{"token":"hunter2"}`)
	masked.Keep = []byte(`{"token":"***"}`)
	check(t, l.Append(call(`{"n":9007199254740993}`)))
	check(t, l.Append(masked))
	_, err := l.Prove(1, ledger.ProofOptions{Disclose: true})
	wantError(t, err, "byte for byte")
	must(l.Prove(1, ledger.ProofOptions{Disclose: true, Payload: masked.Payload}))

	file := must(l.Prove(0, ledger.ProofOptions{Disclose: true}))
	p := must(ledger.CheckProof(file, l.FirstKey()))
	if string(p.Args) != `{"n":9007199254740993}` || p.Caller != "ann" || p.Size != 2 {
		t.Fatal(p)
	}
	for i := range file {
		changed := bytes.Clone(file)
		changed[i] ^= 0x10
		// Base64 has spare bits, so a change need not fail; it must not prove anything else.
		if got, err := ledger.CheckProof(changed, l.FirstKey()); err == nil && !bytes.Equal(got.JSON(), p.JSON()) {
			t.Errorf("byte %d was changed, and the proof holds:\n%s", i, changed)
		}
	}

	encoded := strings.Fields(string(file))[2]
	extra := rawjson.Value(must(base64.StdEncoding.DecodeString(encoded)))
	extra = rawjson.Set(rawjson.Set(extra, rawjson.From(append(bytes.Clone(p.Salt), p.Args[0])), "salt"), rawjson.From(p.Args[1:]), "payload")
	_, err = ledger.CheckProof(bytes.Replace(file, []byte(encoded), base64.StdEncoding.AppendEncode(nil, extra), 1), l.FirstKey())
	wantError(t, err, "what it discloses")
}

func TestAnOutsideClientReadsTheTiles(t *testing.T) {
	t.Parallel()
	l, dir := sluicetest.State(t).Ledger, t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	for _, more := range []int{0, 3, 253, 300} {
		fill(t, l, more)
		report := verified(t, l)
		check(t, l.WriteTiles(t.Context(), dir, report))
		tiles := must(torchwood.NewTileFetcher(server.URL))
		_, tree := outsideCheckpoint(string(must(tiles.ReadEndpoint(t.Context(), "checkpoint"))), l.FirstKey())
		client, n := must(torchwood.NewClient(tiles)), int64(0)
		for last := int64(-1); n > last && n < tree.N; { // it leaves a partial tile for a second pass
			last = n
			for _, leaf := range client.Entries(t.Context(), tree, n) {
				if n++; rawjson.Text(rawjson.Get(leaf, "caller")) != "ann" {
					t.Fatal(leaf)
				}
			}
			check(t, client.Err())
		}
		if n != report.Entries {
			t.Fatalf("read %d of %d", n, report.Entries)
		}
	}
	other := sluicetest.State(t).Ledger
	wantError(t, other.WriteTiles(t.Context(), dir, verified(t, other)), "is from the ledger")
}

func TestCellsStayText(t *testing.T) {
	l := sluicetest.State(t).Ledger
	for _, name := range []string{"=1+1", " +1", "-1", "@SUM(A1)", "\t=1", "\r=1", "a\n=1", `",=1`} {
		r := call(`-1`)
		r.Tool = name
		check(t, l.Append(r))
	}
	var table, lines bytes.Buffer
	check(t, ledger.WriteCSV(&table, l.Rows(ledger.Query{Oldest: true})))
	var got []string
	for _, row := range must(csv.NewReader(&table).ReadAll()) {
		got = append(got, row[6]+"|"+row[19])
	}
	if want := `tool|arguments '=1+1|'-1 ' +1|'-1 '-1|'-1 '@SUM(A1)|'-1 \u0009=1|'-1 \u000d=1|'-1 a\u000a=1|'-1 ",=1|'-1`; strings.Join(got, " ") != want {
		t.Fatal(got)
	}
	check(t, l.Append(call("{\n\"a\": \"\u202e\"}")))
	check(t, ledger.WriteLines(&lines, l.Rows(ledger.Query{Limit: 1})))
	if line := lines.String(); !strings.Contains(line, `"arguments":{"a":"\u202e"}`) || strings.Count(line, "\n") != 1 {
		t.Fatal(line)
	}
}

// startWitness serves C2SP tlog-witness for one log, with torchwood's cosignatures.
func startWitness(t *testing.T, logKey string) config.Witness {
	_, key, _ := ed25519.GenerateKey(nil)
	signer := must(torchwood.NewCosignatureSigner("witness.example", key))
	var mu sync.Mutex
	var seen tlog.Tree
	mux := http.NewServeMux()
	mux.HandleFunc("POST /add-checkpoint", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		front, checkpoint, _ := strings.Cut(string(must(io.ReadAll(r.Body))), "\n\n")
		lines := strings.Split(front, "\n")
		n, tree := outsideCheckpoint(checkpoint, logKey)
		switch old := must(strconv.ParseInt(strings.TrimPrefix(lines[0], "old "), 10, 64)); {
		case old != seen.N:
			http.Error(w, fmt.Sprint(seen.N), http.StatusConflict)
		case old > 0 && tlog.CheckTree(parseHashes(lines[1:]), tree.N, tree.Hash, seen.N, seen.Hash) != nil:
			w.WriteHeader(http.StatusUnprocessableEntity)
		default:
			seen = tree
			fmt.Fprint(w, strings.TrimPrefix(string(must(note.Sign(&note.Note{Text: n.Text}, signer))), n.Text+"\n"))
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return config.Witness{URL: server.URL, Key: signer.Verifier().String()}
}

func TestWitnesses(t *testing.T) {
	s := sluicetest.State(t)
	l := s.Ledger
	both := []config.Witness{startWitness(t, l.FirstKey()), startWitness(t, l.FirstKey())}
	fill(t, l, 3)
	early := must(l.Cosign(t.Context(), both))
	fill(t, l, 4)
	proof := must(l.Prove(1, ledger.ProofOptions{Checkpoint: must(l.Cosign(t.Context(), both))}))
	must(ledger.CheckProof(proof, l.FirstKey(), both[0].Key, both[1].Key))
	_, err := ledger.CheckProof(must(l.Prove(1, ledger.ProofOptions{})), l.FirstKey(), both[0].Key)
	wantError(t, err, "no valid cosignature")
	_, err = l.Cosign(t.Context(), []config.Witness{{URL: both[0].URL, Key: both[1].Key}})
	wantError(t, err, "no valid cosignature")

	exec(t, s.Store, `DELETE FROM ledger WHERE seq >= 3`)
	exec(t, s.Store, `UPDATE state SET head = $1`, early)
	_, err = l.Cosign(t.Context(), both)
	wantError(t, err, "has seen 7 entries")
	fill(t, another(t, s), 5)
	_, err = l.Cosign(t.Context(), both)
	wantError(t, err, "did not grow from what the witness has seen")
}
