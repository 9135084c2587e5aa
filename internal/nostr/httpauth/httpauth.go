// Package httpauth tells who signed an HTTP request (NIP-98). A signature is
// good once, across restarts and every process that shares the store.
package httpauth

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"sluice/internal/nostr"
	"sluice/internal/store"
)

const (
	window = time.Minute
	// remembered outlasts the window on a replica whose clock is some minutes off.
	remembered = 5 * time.Minute
)

// Offered reports whether an Authorization header has the scheme Nostr.
func Offered(header string) bool {
	scheme, _, _ := strings.Cut(header, " ")
	return strings.EqualFold(scheme, "Nostr")
}

// Check returns the key that signed exactly this request, under one of its URLs.
func Check(db *store.Store, method string, urls []string, header string, body []byte, now time.Time) (string, error) {
	_, token, _ := strings.Cut(header, " ")
	data, err := base64.StdEncoding.Strict().DecodeString(strings.TrimSpace(token))
	if err != nil || !Offered(header) {
		return "", errors.New("the Authorization header must be Nostr and an event in padded base64")
	}
	e, err := nostr.ParseEvent(data)
	sum := sha256.Sum256(body)
	switch {
	case err != nil || e.Kind != nostr.KindHTTP:
		return "", errors.New("the Authorization header must hold an event of kind 27235")
	case !e.Within(window, now):
		return "", errors.New("the event is dated more than 60 seconds from now; check the clock")
	case !slices.Contains(urls, e.Tag("u")):
		return "", errors.New("the event's u tag must be " + urls[0])
	case !strings.EqualFold(e.Tag("method"), method):
		return "", errors.New("the event's method tag must be " + method)
	case len(body) > 0 && e.Tag("payload") != hex.EncodeToString(sum[:]):
		return "", errors.New("the event's payload tag must be the SHA-256 of the body")
	}
	if err := e.Verify(); err != nil {
		return "", err
	}
	err = db.Write(func(tx *store.Tx) error {
		if err := tx.Exec(`DELETE FROM nostr_seen WHERE created < $1`, now.Add(-remembered).Unix()); err != nil {
			return err
		}
		added, err := tx.Count(`INSERT INTO nostr_seen (id, created) VALUES ($1, $2) ON CONFLICT DO NOTHING`, e.ID, e.CreatedAt)
		if err == nil && added == 0 {
			return errors.New("this event has been used; sign a new one, with a nonce tag")
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return e.PubKey, nil
}
