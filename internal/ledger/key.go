package ledger

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const (
	keyPurpose     = "ledger"
	handoverHeader = "sluice/ledger-key/v1"
)

// signer is a key that signs checkpoints. All of a ledger's keys have its origin for a name.
type signer struct {
	note.Verifier
	public string
	key    ed25519.PrivateKey
}

// newSigner returns the key of one generation of a ring.
func newSigner(ring, generation *keys.Ring) *signer {
	origin, key := fmt.Sprintf("sluice/%x", ring.Seed("ledger origin")[:8]), generation.Ed25519(keyPurpose)
	public, err := note.NewEd25519VerifierKey(origin, key.Public().(ed25519.PublicKey))
	if err != nil {
		panic(err) // only for a key of the wrong size
	}
	verifier, err := note.NewVerifier(public)
	if err != nil {
		panic(err)
	}
	return &signer{verifier, public, key}
}

// Sign implements note.Signer.
func (s *signer) Sign(msg []byte) ([]byte, error) { return ed25519.Sign(s.key, msg), nil }

// Box returns a Box under the ledger's keys, for state that changes together with its entries.
func (l *Ledger) Box(purpose string) keys.Box { return l.ring.Box(purpose) }

// FirstKey returns the public key that the ledger began with. It verifies
// everything, because each key vouches for the next.
func (l *Ledger) FirstKey() string { return l.first.public }

// PublicKey returns the public key that signs now, as a C2SP verifier key.
func (l *Ledger) PublicKey() (string, error) {
	s, err := l.newestSigner(l.store)
	if err != nil {
		return "", err
	}
	return s.public, nil
}

func (l *Ledger) newestSigner(r store.Reader) (*signer, error) {
	all, err := l.ring.Generations(r, keyPurpose)
	if err != nil {
		return nil, err
	}
	return newSigner(l.ring, all[len(all)-1].Ring), nil
}

// Rotate has a fresh key sign from now on, in every process, and returns its public half.
func (l *Ledger) Rotate(by string) (public string, err error) {
	err = l.store.Write(func(tx *store.Tx) error {
		if err := l.loadHead(tx); err != nil {
			return err
		}
		generation, err := l.ring.Rotate(tx, keyPurpose)
		if err != nil {
			return err
		}
		last, next := l.head.signer, newSigner(l.ring, generation.Ring)
		handover, err := note.Sign(&note.Note{Text: handoverHeader + "\n" + last.public + "\n" + next.public + "\n"}, last, next)
		if err != nil {
			return err
		}
		r := &Record{Entry: Entry{Kind: KindKey, Caller: by, Tool: "ledger", Status: "rotated", Data: rawjson.Set(nil, rawjson.Quote(next.public), "key")}}
		if err := l.encode(r); err != nil {
			return err
		}
		tx.Queue(`INSERT INTO ledger_handovers (seq, note) VALUES ($1, $2)`, l.head.size, handover)
		l.head.signer, public = next, next.public
		return l.write(tx, []*Record{r})
	})
	return public, err
}

// handovers returns the notes of the rotations among the first size entries.
func (l *Ledger) handovers(size int64) ([]string, error) {
	return store.All(l.store, func(row store.Row) (handover string, err error) {
		err = row.Scan(&handover)
		return handover, err
	}, `SELECT note FROM ledger_handovers WHERE seq < $1 ORDER BY seq`, size)
}

// keyChain returns a ledger's keys, oldest first, if trusted is one of them and each handed over to the next.
func keyChain(trusted string, handovers []string) ([]note.Verifier, error) {
	trusted = strings.TrimSpace(trusted)
	key, err := note.NewVerifier(trusted)
	if err != nil {
		return nil, errors.New("that is not a ledger's public key; `sluice ledger key` prints one, in the form sluice/…+…+…")
	}
	if len(handovers) == 0 {
		return []note.Verifier{key}, nil
	}
	var names []string
	var chain []note.Verifier
	for i, handover := range handovers {
		broken := fmt.Errorf("the record of key rotation %d was altered", i+1)
		lines := strings.SplitN(handover, "\n", 4)
		if len(lines) < 3 || lines[0] != handoverHeader || i > 0 && lines[1] != names[i] {
			return nil, broken
		}
		last, lastErr := note.NewVerifier(lines[1])
		next, nextErr := note.NewVerifier(lines[2])
		if lastErr != nil || nextErr != nil {
			return nil, broken
		}
		if n, err := note.Open([]byte(handover), note.VerifierList(last, next)); err != nil || len(n.Sigs) != 2 {
			return nil, broken
		}
		names, chain = append(names[:i], lines[1], lines[2]), append(chain[:i], last, next)
	}
	if !slices.Contains(names, trusted) {
		return nil, fmt.Errorf("the key %s+%08x is not one of this ledger's", key.Name(), key.KeyHash())
	}
	return chain, nil
}
