package keys

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"filippo.io/age"

	"sluice/internal/store"
)

// Generation is one of the successive keys of a purpose, as in g.Ed25519(purpose).
type Generation struct {
	*Ring
	// Number counts from 0, which is the ring itself and has no Created.
	Number  int
	Created time.Time
}

// Generations returns a purpose's generations, oldest first. The last is the one in use.
func (r *Ring) Generations(db store.Reader, purpose string) ([]Generation, error) {
	all := []Generation{{Ring: r}}
	err := db.Each(func(row store.Row) error {
		var created int64
		var sealed []byte
		if err := row.Scan(&created, &sealed); err != nil {
			return err
		}
		root, err := r.Box("generations").Open(sealed, generationContext(purpose, len(all), created))
		if err != nil {
			return fmt.Errorf("generation %d of the %s key: %w", len(all), purpose, err)
		}
		all = append(all, Generation{&Ring{root: root}, len(all), time.Unix(created, 0)})
		return nil
	}, `SELECT created, sealed FROM key_generations WHERE purpose = $1 ORDER BY generation`, purpose)
	return all, err
}

// Rotate adds a random generation. It is kept encrypted in the store, so that
// it commits with its ledger entry and reaches every process with the epoch.
func (r *Ring) Rotate(tx *store.Tx, purpose string) (Generation, error) {
	older, err := r.Generations(tx, purpose)
	if err != nil {
		return Generation{}, err
	}
	g := Generation{New(), len(older), time.Now().Truncate(time.Second)}
	sealed := r.Box("generations").Seal(g.root, generationContext(purpose, g.Number, g.Created.Unix()))
	if err := tx.Exec(`INSERT INTO key_generations (purpose, generation, created, sealed) VALUES ($1, $2, $3, $4)`,
		purpose, g.Number, g.Created.Unix(), sealed); err != nil {
		return Generation{}, err
	}
	return g, tx.Touch()
}

func generationContext(purpose string, number int, created int64) []byte {
	return fmt.Appendf(nil, "%q %d %d", purpose, number, created)
}

// NewRecoveryKey returns a key that gets the ring back from the store alone. It replaces any earlier one.
func (r *Ring) NewRecoveryKey(tx *store.Tx) (string, error) {
	key := New().Age("recovery")
	wrapped, err := r.EncryptTo(key.Recipient())
	if err != nil {
		return "", err
	}
	if err := tx.Exec(`DELETE FROM key_recovery`); err != nil {
		return "", err
	}
	return key.String(), tx.Exec(`INSERT INTO key_recovery (wrapped) VALUES ($1)`, wrapped)
}

// HasRecoveryKey reports whether one was made.
func HasRecoveryKey(db store.Reader) (bool, error) {
	var n int
	err := db.Row(`SELECT COUNT(*) FROM key_recovery`).Scan(&n)
	return n > 0, err
}

// Recover returns the ring that a recovery key opens.
func Recover(db store.Reader, recoveryKey string) (*Ring, error) {
	var wrapped []byte
	if err := db.Row(`SELECT wrapped FROM key_recovery`).Scan(&wrapped); errors.Is(err, store.ErrNoRows) {
		return nil, errors.New("no recovery key was made for this store; restore the key file from a backup")
	} else if err != nil {
		return nil, err
	}
	key, err := age.ParseX25519Identity(strings.ToUpper(strings.Join(strings.Fields(recoveryKey), "")))
	if err != nil {
		return nil, errors.New("that is not a recovery key, or has a typing mistake; it starts with AGE-SECRET-KEY-1")
	}
	ring, err := DecryptRing(wrapped, key)
	if errors.Is(err, errOtherKey) {
		return nil, errors.New("that recovery key is for another store, or a newer one has replaced it")
	}
	return ring, err
}
