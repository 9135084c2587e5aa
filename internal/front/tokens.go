package front

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"sluice/internal/policy"
	"sluice/internal/token"
	"sluice/internal/web"
)

// Tokens is the Authenticator for Sluice's own bearer tokens.
type Tokens struct {
	*token.Tokens

	mu    sync.Mutex
	known map[string]*Identity // by token id
}

// Authenticate implements Authenticator.
func (t *Tokens) Authenticate(c Credentials) (*Identity, error) {
	secret := web.Bearer(c.Authorization)
	if !strings.HasPrefix(secret, token.Prefix) {
		return nil, nil
	}
	hash := token.Hash(secret)
	found, err := t.Find(hash)
	if err != nil {
		return nil, &Challenge{Status: http.StatusServiceUnavailable, Err: fmt.Errorf("the store cannot be read, so no call runs: %w", err)}
	} else if found == nil {
		return nil, fmt.Errorf("the token is unknown, or %w", ErrRevoked)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known[found.ID] == nil {
		if t.known == nil {
			t.known = map[string]*Identity{}
		}
		t.known[found.ID] = &Identity{
			Caller:  &policy.Caller{Name: found.Name, Owner: found.Owner, Runtime: found.Runtime, Tenant: found.Tenant},
			Sources: found.Sources,
			Valid: func() error {
				found, err := t.Find(hash)
				if err == nil && found == nil {
					return ErrRevoked
				}
				return err
			},
		}
	}
	return t.known[found.ID], nil
}
