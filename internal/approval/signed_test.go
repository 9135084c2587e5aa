package approval

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/pem"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// holder is a person with an SSH key.
type holder struct {
	name   string
	signer ssh.Signer
}

func newHolder(name string) holder {
	_, key, _ := ed25519.GenerateKey(nil)
	return holder{name, must(ssh.NewSignerFromKey(key))}
}

func (h holder) key() Key { return sshKey{h.signer.PublicKey()} }

func (h holder) sign(s *Statement) (Word, error) {
	sig := sshsig{Version: 1, PublicKey: h.signer.PublicKey().Marshal(), Namespace: SSHNamespace, Hash: "sha512"}
	sig.Signature = ssh.Marshal(must(h.signer.Sign(rand.Reader, sig.signed(s.Bytes()))))
	return Word{Via: "cli", Key: h.key().String(), Signature: sig.armored()}, nil
}

func (b *bench) enrol(people ...holder) {
	b.t.Helper()
	sign := unsigned
	for _, p := range people {
		wantErr(b.t, b.Enrol(p.name, p.key(), sign), nil)
		sign = people[0].sign
	}
}

func (b *bench) signYes(h holder, r *Request) error {
	_, err := b.Decide(r.ID, yes, must(h.sign(r.Statement(yes))))
	return err
}

func TestOnceEnrolledOnlySignaturesCount(t *testing.T) {
	b, ada, eve := newBench(t), newHolder("ada"), newHolder("eve")
	r := b.hold(ask(`{}`, firm))
	must(b.Decide(r.ID, yes, local))
	g := b.wantCover(ask(`{}`, firm), true)
	wantErr(t, b.Allow(refunds(), unsigned), nil)

	b.another().enrol(ada)
	wantErr(t, b.spend(g), ErrSpent)
	b.wantState(r.ID, Pending)
	b.wantCover(ask(`{"n":1}`), false)
	if must(b.Get(r.ID)).Form() != nil || b.Answer(r.ID, rawjson.Value(ticked)) == nil {
		t.Fatal("the host's form still counts")
	}
	_, err := b.Decide(r.ID, yes, local)
	wantErr(t, err, ErrUnsigned)
	wantErr(t, b.Allow(refunds(), unsigned), ErrUnsigned)
	wantErr(t, b.Enrol("eve", eve.key(), unsigned), ErrUnsigned)
	wantErr(t, b.Remove(must(b.Approvers())[0], unsigned), ErrUnsigned)
	if b.signYes(eve, r) == nil || b.Enrol("eve", eve.key(), eve.sign) == nil {
		t.Fatal("a stranger's signature counts")
	}

	wantErr(t, b.signYes(ada, r), nil)
	wantErr(t, b.spend(b.wantCover(ask(`{}`, firm), true)), nil)
	wantErr(t, b.Allow(refunds(), ada.sign), nil)
	b.wantCover(ask(`{"n":1}`), true)
}

func TestASignatureSaysOneThing(t *testing.T) {
	b, ada := newBench(t), newHolder("ada")
	b.enrol(ada)
	one, two := b.hold(ask(`{"n":1}`)), b.hold(ask(`{"n":2}`))
	for name, s := range map[string]*Statement{
		"another request":     two.Statement(yes),
		"a no":                one.Statement(Decision{}),
		"a standing approval": one.Statement(Decision{Approve: true, Standing: true}),
	} {
		if _, err := b.Decide(one.ID, yes, must(ada.sign(s))); err == nil {
			t.Errorf("the signature of %s approved it", name)
		}
	}
	s := b.Propose("pins accept", rawjson.Value(`{}`))
	b.ahead = time.Hour
	if b.change(s, ada.sign, "", nil) == nil {
		t.Error("an old proposal went through")
	}
}

func TestRemovingAnApproverVoidsWhatTheySigned(t *testing.T) {
	b, ada := newBench(t), newHolder("ada")
	b.enrol(ada)
	r := b.hold(ask(`{}`))
	wantErr(t, b.signYes(ada, r), nil)
	wantErr(t, b.Allow(refunds(), ada.sign), nil)
	wantErr(t, b.Remove(must(b.Approvers())[0], ada.sign), nil)
	b.wantCover(ask(`{}`), false)
}

func TestQuorumOfNamedApprovers(t *testing.T) {
	b := newBench(t)
	ada, spare, bob, cy, dee := newHolder("ada"), newHolder("ada"), newHolder("bob"), newHolder("cy"), newHolder("dee")
	b.enrol(ada, spare, bob, cy, dee)
	two := func(a *Ask) {
		a.Action.Caller.Owner = "user:cy"
		a.Verdict.Approvers, a.Verdict.Quorum, a.Verdict.NotOwn = []string{"ada", "bob", "cy"}, 2, true
	}
	r := b.hold(ask(`{}`, two))
	wantErr(t, b.signYes(ada, r), nil)
	for why, h := range map[string]holder{"twice": ada, "with a second key": spare, "as the owner": cy, "unnamed": dee} {
		if b.signYes(h, r) == nil {
			t.Errorf("%s signed %s", h.name, why)
		}
	}
	b.wantCover(ask(`{}`, two), false)
	wantErr(t, b.signYes(bob, r), nil)
	b.wantCover(ask(`{}`, two), true)
}

func TestStricterTermsApplyToAnEarlierYes(t *testing.T) {
	b, ada := newBench(t), newHolder("ada")
	r := b.hold(ask(`{}`))
	must(b.Decide(r.ID, yes, local))
	byKey := func(a *Ask) { a.Verdict.Approvers = []string{ada.key().String()} }
	b.wantCover(ask(`{}`, byKey), false)
	if joined := b.hold(ask(`{}`, byKey)); joined.ID != r.ID || joined.State != Pending || joined.Form() != nil {
		t.Fatalf("got %+v", joined)
	}
	wantErr(t, b.signYes(ada, r), nil)
	b.wantCover(ask(`{}`, byKey), true)
}

func TestLedgerEntriesVerifyOffline(t *testing.T) {
	b, ada, bob := newBench(t), newHolder("ada"), newHolder("bob")
	b.enrol(ada, bob)
	wantErr(t, b.signYes(bob, b.hold(ask(`{}`))), nil)
	wantErr(t, b.Allow(refunds(), ada.sign), nil)
	var rows []rawjson.Value
	for _, row := range must(b.ledger.List(ledger.Query{Kind: ledger.KindApproval})) {
		rows = append(rows, row.JSON())
	}
	entries, trusted := rawjson.Array(rows), must(b.Approvers())
	if signed, none, err := VerifyEntries(bytes.NewReader(entries), trusted); err != nil || len(signed) != 3 || none != 1 {
		t.Fatalf("%d signed, %d unsigned, %v", len(signed), none, err)
	}
	if _, _, err := VerifyEntries(bytes.NewReader(entries), trusted[:1]); err == nil {
		t.Error("an untrusted key verified")
	}
	for _, edit := range [][2]string{{"refund", "charge"}, {`"tool":"refund"`, `"tool":"charge"`}, {`"status":"approved"`, `"status":"denied"`}} {
		if _, _, err := VerifyEntries(strings.NewReader(strings.ReplaceAll(string(entries), edit[0], edit[1])), trusted); err == nil {
			t.Errorf("verified with %s for %s", edit[1], edit[0])
		}
	}
}

// serveAgent runs an ssh-agent of the test's own that holds one key.
func serveAgent(t *testing.T, private any) {
	ring := agent.NewKeyring()
	wantErr(t, ring.Add(agent.AddedKey{PrivateKey: private}), nil)
	dir := must(os.MkdirTemp("", "agent")) // short enough for a socket
	ln := must(net.Listen("unix", filepath.Join(dir, "s")))
	t.Cleanup(func() { ln.Close(); _ = os.RemoveAll(dir) })
	t.Setenv("SSH_AUTH_SOCK", ln.Addr().String())
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			_ = agent.ServeAgent(ring, conn)
		}
	}()
}

func keygenVerifies(t *testing.T, key, signature string, s *Statement) bool {
	dir := t.TempDir()
	wantErr(t, os.WriteFile(filepath.Join(dir, "signers"), []byte("ada "+key+"\n"), 0o600), nil)
	wantErr(t, os.WriteFile(filepath.Join(dir, "sig"), []byte(signature), 0o600), nil)
	cmd := exec.Command(sluicetest.Program(t, "ssh-keygen"), "-Y", "verify", "-f", "signers", "-I", "ada", "-n", SSHNamespace, "-s", "sig")
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(s.Bytes())
	return cmd.Run() == nil
}

func TestSignaturesAgreeWithOpenSSH(t *testing.T) {
	sluicetest.Program(t, "ssh-keygen")
	_, edKey, _ := ed25519.GenerateKey(nil)
	s, other := &Statement{Type: statementType, What: Approve, ID: "a"}, &Statement{Type: statementType, What: Approve, ID: "b"}
	for name, private := range map[string]any{
		"ed25519": edKey,
		"ecdsa":   must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"rsa":     must(rsa.GenerateKey(rand.Reader, 2048)),
	} {
		t.Run(name, func(t *testing.T) {
			serveAgent(t, private)
			key := sshKey{must(ssh.NewSignerFromKey(private)).PublicKey()}
			_, _, err := SignWithAgent(t.Context(), []Approver{{Key: newHolder("bob").key().String()}}, s)
			wantErr(t, err, ErrNoSSHKey)
			_, ours, err := SignWithAgent(t.Context(), []Approver{{Key: key.String()}}, s)
			wantErr(t, err, nil)
			if !keygenVerifies(t, key.String(), ours, s) || keygenVerifies(t, key.String(), ours, other) {
				t.Error("ssh-keygen disagrees about our signature")
			}

			file := filepath.Join(t.TempDir(), "key")
			wantErr(t, os.WriteFile(file, pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, ""))), 0o600), nil)
			text, theirs, err := SignWithFile(t.Context(), file, s, io.Discard)
			wantErr(t, err, nil)
			if text != key.String() || key.Verify(s, theirs) != nil || key.Verify(other, theirs) == nil {
				t.Error("we disagree about ssh-keygen's signature")
			}
		})
	}
}

// No security key is attached, so this builds what one would send (OpenSSH's PROTOCOL.u2f), and has ssh-keygen confirm it.
func TestASecurityKeyMustBeTouched(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	blob := ssh.Marshal(struct{ Type, Key, App string }{ssh.KeyAlgoSKED25519, string(public), "ssh:"})
	key := must(ParseKey(sshKey{must(ssh.ParsePublicKey(blob))}.String()))
	s := &Statement{Type: statementType, What: Approve, ID: "a"}
	sign := func(flags byte) string {
		sig := sshsig{Version: 1, PublicKey: blob, Namespace: SSHNamespace, Hash: "sha512"}
		app, message, rest := sha256.Sum256([]byte("ssh:")), sha256.Sum256(sig.signed(s.Bytes())), []byte{flags, 0, 0, 0, 1}
		sig.Signature = ssh.Marshal(ssh.Signature{Format: ssh.KeyAlgoSKED25519, Blob: ed25519.Sign(private, slices.Concat(app[:], rest, message[:])), Rest: rest})
		return sig.armored()
	}
	wantErr(t, key.Verify(s, sign(1)), nil)
	if key.Verify(s, sign(0)) == nil {
		t.Error("verified without a touch")
	}
	if !keygenVerifies(t, key.String(), sign(1), s) {
		t.Error("ssh-keygen refuses the fixture")
	}
}

func TestKeysThatCannotBeEnrolled(t *testing.T) {
	good := newHolder("ada").key().String()
	for text, want := range map[string]string{
		"-----BEGIN OPENSSH PRIVATE KEY-----": "private key",
		good + "\n" + good:                    "one public key",
		"cert-authority " + good:              "no options",
		"hello":                               "not a public key",
	} {
		if _, err := ParseKey(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseKey(%.30q) = %v, want %q", text, err, want)
		}
	}
}
