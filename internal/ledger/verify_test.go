package ledger_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

func TestVerifyNamesTheFirstBadEntry(t *testing.T) {
	t.Parallel()
	const size = 7
	s := sluicetest.State(t)
	fill(t, s.Ledger, size)
	check(t, s.Store.Write(func(tx *store.Tx) error { return tx.Exec(`CREATE TABLE good AS SELECT * FROM ledger`) }))
	for seq := range int64(size - 1) {
		forged := bytes.Replace(must(s.Ledger.Get(seq)).Leaf, []byte("ann"), []byte("bob"), 1)
		hash := tlog.RecordHash(forged)
		for name, change := range map[string][]any{
			"changed":           {`UPDATE ledger SET entry = $2 WHERE seq = $1`, forged},
			"changed, rehashed": {`UPDATE ledger SET entry = $2, hashes = $3 WHERE seq = $1`, forged, hash[:]},
			"dropped":           {`DELETE FROM ledger WHERE seq = $1`},
			"cut off":           {`DELETE FROM ledger WHERE seq >= $1`},
			"reordered":         {`UPDATE ledger SET (entry, hashes, detail) = (SELECT entry, hashes, detail FROM good WHERE good.seq = 1 - ledger.seq + $1 + $1) WHERE seq >= $1 AND seq - $1 < 2`},
			"other arguments":   {`UPDATE ledger SET detail = (SELECT detail FROM good WHERE good.seq = (ledger.seq + 1) % 7) WHERE seq = $1`},
			"no arguments":      {`UPDATE ledger SET detail = NULL WHERE seq >= $1`},
		} {
			exec(t, s.Store, change[0].(string), append([]any{seq}, change[1:]...)...)
			_, err := s.Ledger.Verify(t.Context(), ledger.VerifyOptions{})
			if bad, ok := errors.AsType[*ledger.BadEntry](err); !ok || bad.Seq != seq {
				t.Errorf("entry %d %s: %v", seq, name, err)
			}
			exec(t, s.Store, `DELETE FROM ledger`)
			exec(t, s.Store, `INSERT INTO ledger SELECT * FROM good`)
		}
	}
	verified(t, s.Ledger)
	exec(t, s.Store, `INSERT INTO ledger SELECT 7, entry, hashes, detail FROM good WHERE seq = 0`)
	_, err := s.Ledger.Verify(t.Context(), ledger.VerifyOptions{})
	wantError(t, err, "entry 7 is not covered")
}

func TestVerifyWithThePublicKeyAlone(t *testing.T) {
	s := sluicetest.State(t)
	fill(t, s.Ledger, 3)
	verify := func(key string) error {
		_, err := ledger.Open(s.Store, nil).Verify(t.Context(), ledger.VerifyOptions{Key: key})
		return err
	}
	check(t, verify(s.Ledger.FirstKey()))
	wantError(t, verify(""), "not a ledger's public key")
	wantError(t, verify(sluicetest.State(t).Ledger.FirstKey()), "the key is for")

	forged := bytes.Replace(must(s.Ledger.Get(2)).Leaf, []byte("ann"), []byte("bob"), 1)
	hash := tlog.RecordHash(forged)
	exec(t, s.Store, `UPDATE ledger SET entry = $1, hashes = $2 WHERE seq = 2`, forged, hash[:])
	wantError(t, verify(s.Ledger.FirstKey()), "do not add up")
}

func TestSinceShowsRollback(t *testing.T) {
	s := sluicetest.State(t)
	empty := must(s.Ledger.Checkpoint())
	fill(t, s.Ledger, 3)
	early := must(s.Ledger.Checkpoint())
	fill(t, s.Ledger, 2)
	late, proof := must(s.Ledger.Checkpoint()), must(s.Ledger.Prove(4, ledger.ProofOptions{}))
	since := func(checkpoint []byte) error {
		_, err := s.Ledger.Verify(t.Context(), ledger.VerifyOptions{Since: map[string][]byte{"saved": checkpoint}})
		return err
	}
	check(t, errors.Join(since(empty), since(early), since(late), since(proof), since(bytes.ReplaceAll(late, []byte("\n"), []byte(" \r\n")))))
	wantError(t, since(bytes.Replace(late, []byte("\n5\n"), []byte("\n3\n"), 1)), "no valid signature")
	wantError(t, since(nil), "not a checkpoint")

	exec(t, s.Store, `DELETE FROM ledger WHERE seq >= 3`)
	exec(t, s.Store, `UPDATE state SET head = $1`, early)
	check(t, since(early))
	wantError(t, since(late), "entry 3 is missing, but saved has 5")
	fill(t, another(t, s), 4)
	wantError(t, since(proof), "its first 5 entries are not those of saved")
}

func TestRotation(t *testing.T) {
	s := sluicetest.State(t)
	l, other := s.Ledger, another(t, s)
	fill(t, other, 2)
	old, oldProof := must(l.Checkpoint()), must(l.Prove(0, ledger.ProofOptions{}))
	keys := []string{l.FirstKey(), must(l.Rotate("ann")), must(other.Rotate("bob"))}
	fill(t, l, 2)
	if keys[0] == keys[1] || keys[1] == keys[2] || must(l.PublicKey()) != keys[2] {
		t.Fatal(keys)
	}
	for _, key := range keys {
		must(l.Verify(t.Context(), ledger.VerifyOptions{Key: key, Since: map[string][]byte{"old": old}}))
		must(ledger.CheckProof(must(l.Prove(0, ledger.ProofOptions{})), key))
	}
	must(ledger.CheckProof(oldProof, keys[0]))
	_, err := ledger.CheckProof(oldProof, keys[2]) // or a retired key could go on making proofs
	wantError(t, err, "no valid signature")

	exec(t, s.Store, `DELETE FROM ledger_handovers WHERE seq = 3`)
	_, err = l.Verify(t.Context(), ledger.VerifyOptions{})
	wantError(t, err, "no valid signature")
	var handover []byte
	check(t, s.Store.Row(`SELECT note FROM ledger_handovers`).Scan(&handover))
	exec(t, s.Store, `UPDATE ledger_handovers SET note = $1`, bytes.Replace(handover, []byte(keys[1]), []byte(keys[2]), 1))
	_, err = l.Verify(t.Context(), ledger.VerifyOptions{})
	wantError(t, err, "rotation 1 was altered")
}

func TestErasedArgumentsLeaveNoTrace(t *testing.T) {
	s := sluicetest.Reopen(t, home.At(t.TempDir())) // the files of SQLite
	l := s.Ledger
	for i := range 60 {
		r := call(`"` + strings.Repeat("x", i*i*5) + `"`) // up to several overflow pages
		check(t, l.Append(r))
	}
	proof := must(l.Prove(30, ledger.ProofOptions{}))
	sealed := must(store.All(s.Store, func(r store.Row) (b []byte, err error) { err = r.Scan(&b); return b, err }, `SELECT detail FROM ledger ORDER BY seq`))
	onDisk := func() (found []int) {
		var disk []byte
		for _, name := range must(filepath.Glob(s.Home.Store() + "*")) {
			disk = append(disk, must(os.ReadFile(name))...)
		}
		for seq, b := range sealed {
			if bytes.Contains(disk, b[:16]) || bytes.Contains(disk, b[len(b)/2:][:16]) || bytes.Contains(disk, b[len(b)-16:]) {
				found = append(found, seq)
			}
		}
		return found
	}

	check(t, l.Expire(t.Context(), "retention", time.Hour, 0))
	check(t, l.Expire(t.Context(), "retention", 0, time.Hour))
	if check(t, l.Erase("ann", 59)); len(onDisk()) != 59 || verified(t, l).Erased != 1 {
		t.Fatal(onDisk())
	}
	cutoff := time.Now()
	time.Sleep(200 * time.Millisecond)
	young := call(`"young"`)
	check(t, l.Append(young))
	for range 2 {
		check(t, l.Expire(t.Context(), "retention", time.Since(cutoff), 0))
	}
	if report := verified(t, l); onDisk() != nil || report.Erased != 60 || report.Entries != 63 {
		t.Fatal(onDisk(), report)
	}
	if old, kept := must(l.Get(30)), must(l.Get(young.Seq)); old.Kept != ledger.Erased || old.Salt != nil || string(kept.Args) != `"young"` {
		t.Fatal(old, kept)
	}
	must(l.Verify(t.Context(), ledger.VerifyOptions{Since: map[string][]byte{"proof": proof}}))
	_, err := l.Prove(30, ledger.ProofOptions{Disclose: true})
	wantError(t, err, "are erased")
}

func TestAnInterruptedErasureIsTakenUp(t *testing.T) {
	l := sluicetest.State(t).Ledger
	fill(t, l, 600)
	ended, end := context.WithCancel(t.Context())
	end()
	check(t, l.Expire(ended, "retention", 0, 0))
	if n := verified(t, l).Erased; n == 0 || n == 600 {
		t.Fatalf("erased %d", n)
	}
	check(t, l.Expire(t.Context(), "retention", 0, 0))
	if report := verified(t, l); report.Erased != 600 || report.Entries != 601 {
		t.Fatal(report)
	}
}
