package ledger

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/keys"
)

// signer makes and reads checkpoints, which are C2SP signed notes.
type signer struct {
	note.Verifier
	key ed25519.PrivateKey
}

func newSigner(ring *keys.Ring) *signer {
	key := ring.Ed25519("ledger")
	origin := fmt.Sprintf("sluice/%x", ring.Seed("ledger origin")[:8])
	public, err := note.NewEd25519VerifierKey(origin, key.Public().(ed25519.PublicKey))
	if err != nil {
		panic(err) // only for a key of the wrong size
	}
	verifier, err := note.NewVerifier(public)
	if err != nil {
		panic(err)
	}
	return &signer{verifier, key}
}

// Sign implements note.Signer.
func (s *signer) Sign(msg []byte) ([]byte, error) { return ed25519.Sign(s.key, msg), nil }

func (s *signer) sign(t *tree) ([]byte, error) {
	text := s.Name() + "\n" + strconv.FormatInt(t.size, 10) + "\n" + t.root().String() + "\n"
	return note.Sign(&note.Note{Text: text}, s)
}

func (s *signer) open(checkpoint []byte) (tlog.Tree, error) {
	n, err := note.Open(checkpoint, note.VerifierList(s.Verifier))
	if err != nil {
		return tlog.Tree{}, errors.New("its checkpoint is not signed by these keys; restore the keys and the store that belong together")
	}
	lines := strings.Split(n.Text, "\n")
	if len(lines) < 4 {
		return tlog.Tree{}, errors.New("its checkpoint is malformed")
	}
	size, sizeErr := strconv.ParseInt(lines[1], 10, 64)
	root, rootErr := tlog.ParseHash(lines[2])
	return tlog.Tree{N: size, Hash: root}, errors.Join(sizeErr, rootErr)
}
