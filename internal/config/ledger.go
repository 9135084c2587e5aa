package config

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"net/url"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Ledger configures retention and witnesses.
type Ledger struct {
	Retention Retention `yaml:"retention"`
	Witnesses []Witness `yaml:"witnesses"`
}

func (l *Ledger) defaults() { l.Retention = Retention(30 * 24 * time.Hour) }

// Retention is how long arguments are kept beside their entries.
type Retention Duration

// Forever erases nothing.
const Forever Retention = -1

// UnmarshalYAML implements yaml.Unmarshaler.
func (r *Retention) UnmarshalYAML(n *yaml.Node) error {
	*r = Forever
	// Zero means "never" in some programs and "at once" in others, and erasing cannot be undone.
	if n.Value != "forever" && ((*Duration)(r).Set(n.Value) != nil || *r == 0) {
		return errors.New("write how long arguments are kept, such as 12h or 30d, or forever")
	}
	return nil
}

// Witness is a C2SP tlog-witness that cosigns checkpoints.
type Witness struct {
	URL string `yaml:"url"`
	Key string `yaml:"key"`
}

func (w *Witness) check() error {
	if u, err := url.Parse(w.URL); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil {
		return errors.New("a witness needs a url, such as https://witness.example")
	}
	_, _, err := ParseWitnessKey(w.Key)
	return err
}

// ParseWitnessKey reads the verifier key of an Ed25519 cosigner.
func ParseWitnessKey(text string) (name string, key ed25519.PublicKey, err error) {
	const cosignatureV1 = 4
	if parts := strings.SplitN(strings.TrimSpace(text), "+", 3); len(parts) == 3 {
		key, err := base64.StdEncoding.DecodeString(parts[2])
		if err == nil && len(key) == 1+ed25519.PublicKeySize && key[0] == cosignatureV1 {
			return parts[0], key[1:], nil
		}
	}
	return "", nil, errors.New("a witness needs the Ed25519 cosignature key that its operator publishes, in the form NAME+ID+KEY")
}

// Store is a PostgreSQL URL, or empty for SQLite in the home. It may hold ${VARIABLES}.
type Store string

func (s *Store) check() error {
	if text := string(*s); text != "" && !strings.HasPrefix(text, "${") && !isPostgres(text) {
		return errNotPostgres
	}
	return nil
}

var errNotPostgres = errors.New("the store must be a postgres:// URL; with none, it is SQLite in the home")

func isPostgres(url string) bool {
	return strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://")
}

// URL fills in the variables. One that is empty must not quietly mean SQLite.
func (s Store) URL() (string, error) {
	url, err := Expand(string(s), nil)
	if err == nil && !isPostgres(url) {
		err = errNotPostgres
	}
	return url, err
}
