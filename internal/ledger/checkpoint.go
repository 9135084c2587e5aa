package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// checkpoint returns a C2SP signed note that commits to t.
func (s *signer) checkpoint(t *tree) ([]byte, error) {
	text := s.Name() + "\n" + strconv.FormatInt(t.size, 10) + "\n" + t.root().String() + "\n"
	return note.Sign(&note.Note{Text: text}, s)
}

var errMalformed = errors.New("it is not a checkpoint, which starts with three lines: origin, size and root")

// parseCheckpoint checks no signature.
func parseCheckpoint(checkpoint []byte) (origin string, t tlog.Tree, err error) {
	lines := strings.SplitN(string(checkpoint), "\n", 4)
	if len(lines) < 4 {
		return "", t, errMalformed
	}
	size, sizeErr := strconv.ParseUint(lines[1], 10, 62)
	root, rootErr := tlog.ParseHash(lines[2])
	if sizeErr != nil || rootErr != nil {
		return "", t, errMalformed
	}
	return lines[0], tlog.Tree{N: int64(size), Hash: root}, nil
}

// openCheckpoint returns the tree that one of keys has signed.
func openCheckpoint(checkpoint []byte, keys ...note.Verifier) (tlog.Tree, error) {
	origin, t, err := parseCheckpoint(checkpoint)
	if err != nil {
		return t, err
	}
	key := keys[len(keys)-1]
	if origin != key.Name() {
		return t, fmt.Errorf("it is from the ledger %.80q, and the key is for %q", origin, key.Name())
	}
	if _, err := note.Open(checkpoint, note.VerifierList(keys...)); err != nil {
		return t, fmt.Errorf("it has no valid signature by the key %s+%08x", key.Name(), key.KeyHash())
	}
	return t, nil
}

// Checkpoint returns the newest signed checkpoint.
func (l *Ledger) Checkpoint() ([]byte, error) { return l.store.Head() }

// Size is the number of entries.
func (l *Ledger) Size() (int64, error) {
	_, t, err := l.tip()
	return t.N, err
}

// tip returns the newest checkpoint and what it says, unverified.
func (l *Ledger) tip() ([]byte, tlog.Tree, error) {
	checkpoint, err := l.store.Head()
	if err != nil {
		return nil, tlog.Tree{}, err
	}
	_, t, err := parseCheckpoint(checkpoint)
	if err != nil {
		err = errors.New("the ledger's checkpoint is missing or damaged; restore the store from a backup")
	}
	return checkpoint, t, err
}

// tidy undoes what mail, editors and shells do to the line ends of a note.
func tidy(text []byte) []byte {
	tidied := make([]byte, 0, len(text)+1)
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		tidied = append(append(tidied, bytes.TrimSpace(line)...), '\n')
	}
	return tidied
}
