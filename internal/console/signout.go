package console

import (
	"github.com/go-json-experiment/json"

	"sluice/internal/store"
)

// EndAll ends a person's sessions, and the links that would start one.
func (s *Sessions) EndAll(tx *store.Tx, name string) error {
	var theirs []string
	err := tx.Each(func(row store.Row) error {
		var hash string
		var sealed []byte
		var k kept[session]
		err := row.Scan(&hash, &sealed)
		if plain, err := s.box.Open(sealed, []byte(hash)); err == nil && json.Unmarshal(plain, &k) == nil && k.Value.Person.Name == name {
			theirs = append(theirs, hash)
		}
		return err
	}, `SELECT hash, sealed FROM console_tickets`)
	for _, hash := range theirs {
		if err == nil {
			err = tx.Exec(`DELETE FROM console_tickets WHERE hash = $1`, hash)
		}
	}
	return err
}
