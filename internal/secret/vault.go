// Package secret is the vault: named secrets, who may use them, and the
// redactor that keeps them from coming back out.
//
// Each vault has a random key, which is kept only as age files, one for each
// identity that it is shared with. Each secret is sealed under a key derived
// from its vault's, so a share of one secret opens nothing else, and reading
// ten thousand takes one age decryption.
package secret

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Kind is that of the vault's ledger entries.
const Kind ledger.Kind = "secret"

// The errors that callers tell apart. None quotes a secret.
var (
	ErrNotFound  = errors.New("not found")
	ErrConflict  = errors.New("conflict")
	ErrForbidden = errors.New("forbidden")
	ErrInvalid   = errors.New("invalid")
)

type failure struct {
	kind    error
	message string
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.kind }

// Errorf returns an error of a kind, such as ErrNotFound, with its own message.
func Errorf(kind error, format string, args ...any) error {
	return &failure{kind, fmt.Sprintf(format, args...)}
}

// Vault holds all the vaults of a store. It is safe for concurrent use, also with other processes.
type Vault struct {
	store  *store.Store
	ledger *ledger.Ledger
	ring   *keys.Ring

	identities sync.Map // *Identity by name
	opened     sync.Map // *keys.Ring by the age file that it came from

	current atomic.Pointer[snapshot]
	mu      sync.Mutex // for changing current and watched
	watched map[string]bool
}

// Open returns the vault in a store. It reads nothing yet.
func Open(s *store.Store, l *ledger.Ledger, ring *keys.Ring) *Vault {
	return &Vault{store: s, ledger: l, ring: ring, watched: map[string]bool{}}
}

// Actor is who does something.
type Actor struct {
	// Identity is Owner, or a caller's name.
	Identity string
	// Person is the name in the ledger, if that is not Identity.
	Person string
	// Authorize, if set, runs in a change's transaction and returns the proof to record.
	Authorize func(*store.Tx) (rawjson.Value, error)
}

// Name is what the ledger calls the actor.
func (a Actor) Name() string { return cmp.Or(a.Person, a.Identity) }

// AsOwner returns the owner as an Actor, whom the ledger calls person.
func AsOwner(person string) Actor { return Actor{Identity: Owner, Person: person} }

// change is a write to the vault in progress.
type change struct {
	*store.Tx
	version int64
	entries []ledger.Entry
}

// record notes what was done to what, for the ledger. data holds names and numbers only.
func (c *change) record(status, subject string, data rawjson.Value) {
	c.entries = append(c.entries, ledger.Entry{Kind: Kind, Source: "vault", Tool: subject, Status: status, Data: data})
}

// change runs f in one transaction with its ledger entries. If f records nothing, the epoch stays.
func (v *Vault) change(by Actor, f func(*change) error) error {
	_, err := v.ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		c := &change{Tx: tx}
		if err := tx.Row(`SELECT version + 1 FROM vault_state`).Scan(&c.version); err != nil {
			return nil, err
		}
		if err := f(c); err != nil || len(c.entries) == 0 {
			return nil, err
		}
		if by.Authorize != nil {
			proof, err := by.Authorize(tx)
			if err != nil {
				return nil, err
			}
			if proof != nil {
				c.entries[0].Data = rawjson.Set(c.entries[0].Data, proof, "proof")
			}
		}
		for i := range c.entries {
			c.entries[i].Caller = by.Name()
		}
		if err := tx.Exec(`UPDATE vault_state SET version = $1`, c.version); err != nil {
			return nil, err
		}
		return c.entries, tx.Touch()
	})
	return err
}

// tag authenticates a row that grants something, so that writing to the store cannot make one.
func (v *Vault) tag(row []byte) []byte { return v.ring.Box("vault rows").Seal(nil, row) }

func (v *Vault) tagged(row, tag []byte) bool {
	_, err := v.ring.Box("vault rows").Open(tag, row)
	return err == nil
}

// NewID returns a random identifier with a prefix.
func NewID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:16]) }

// Split reads VAULT/KEY, or VAULT alone.
func Split(ref string) (vault, key string) {
	vault, key, _ = strings.Cut(ref, "/")
	return vault, key
}

// CheckName reports why name cannot be that of a vault, key or chat. It does
// not quote the name, which may be a secret typed in the wrong place.
func CheckName(what, name string) error {
	if name == "" || len(name) > 200 || name != strings.TrimSpace(name) || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, func(r rune) bool { return strings.ContainsRune("/{}=", r) || !unicode.IsPrint(r) }) {
		return Errorf(ErrInvalid, "a %s's name is 1 to 200 bytes of printable text, without / { } = or spaces at the ends", what)
	}
	return nil
}
