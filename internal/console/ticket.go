package console

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// tickets keeps values for browsers. The store alone neither gives a ticket away nor makes one.
type tickets struct {
	store *store.Store
	box   keys.Box
	now   func() time.Time
}

// purpose keeps one kind of ticket from passing for another.
type purpose string

const (
	forLink     purpose = "sluice/console/link/v1"
	forSession  purpose = "sluice/console/session/v1"
	forProposal purpose = "sluice/console/proposal/v1"
)

func (p purpose) hash(ticket string) string { return rawjson.Digest(string(p), rawjson.Quote(ticket)) }

var errNoTicket = errors.New("it has expired or was already used")

type kept[T any] struct {
	Value   T         `json:"value"`
	Expires time.Time `json:"expires"`
}

func (t tickets) issue(tx *store.Tx, p purpose, value rawjson.Value, life time.Duration) (string, error) {
	ticket, now := rand.Text(), t.now()
	hash, expires := p.hash(ticket), now.Add(life)
	if err := tx.Exec(`DELETE FROM console_tickets WHERE expires < $1`, now.Unix()); err != nil {
		return "", err
	}
	sealed := t.box.Seal(rawjson.From(kept[rawjson.Value]{value, expires}), []byte(hash))
	return ticket, tx.Exec(`INSERT INTO console_tickets (hash, expires, sealed) VALUES ($1, $2, $3)`, hash, expires.Unix(), sealed)
}

// look returns a ticket's value, or errNoTicket.
func look[T any](t tickets, p purpose, ticket string) (*T, error) {
	hash := p.hash(ticket)
	var sealed []byte
	if err := t.store.Row(`SELECT sealed FROM console_tickets WHERE hash = $1`, hash).Scan(&sealed); errors.Is(err, store.ErrNoRows) {
		return nil, errNoTicket
	} else if err != nil {
		return nil, err
	}
	return unseal[T](t, hash, sealed)
}

func unseal[T any](t tickets, hash string, sealed []byte) (*T, error) {
	var k kept[T]
	if plain, err := t.box.Open(sealed, []byte(hash)); err != nil || json.Unmarshal(plain, &k) != nil || !t.now().Before(k.Expires) {
		return nil, errNoTicket
	}
	return &k.Value, nil
}

// drop deletes the tickets whose values match.
func drop[T any](t tickets, tx *store.Tx, match func(*T) bool) error {
	var hashes []string
	err := tx.Each(func(row store.Row) error {
		var hash string
		var sealed []byte
		err := row.Scan(&hash, &sealed)
		if value, _ := unseal[T](t, hash, sealed); value != nil && match(value) {
			hashes = append(hashes, hash)
		}
		return err
	}, `SELECT hash, sealed FROM console_tickets`)
	for _, hash := range hashes {
		err = errors.Join(err, tx.Exec(`DELETE FROM console_tickets WHERE hash = $1`, hash))
	}
	return err
}

// take is look for the first to ask, in any process. It looks first, so that a guess costs no write.
func take[T any](t tickets, p purpose, ticket string) (*T, error) {
	value, err := look[T](t, p, ticket)
	if err != nil {
		return nil, err
	}
	return value, t.store.Write(func(tx *store.Tx) error {
		n, err := tx.Count(`DELETE FROM console_tickets WHERE hash = $1`, p.hash(ticket))
		if err == nil && n == 0 {
			return errNoTicket
		}
		return err
	})
}
