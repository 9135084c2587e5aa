package oauth

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// maxChallenge bounds, in bytes, both a WWW-Authenticate header that is read and the scopes that are remembered.
const maxChallenge = 16 << 10

// challenge is what a server asked for when it refused a request.
type challenge struct {
	// Metadata is where its protected resource metadata is, or "".
	Metadata string `json:"metadata,omitzero"`
	// Scopes came with a 401, and More with a 403.
	Scopes []string `json:"scopes,omitzero"`
	More   []string `json:"more,omitzero"`
	// Refused tells a token that is missing or bad from one with too little scope.
	Refused bool `json:"refused,omitzero"`
	// Revision is that of the login which it answered.
	Revision int64 `json:"revision,omitzero"`

	bearer bool
}

// parseChallenge reads WWW-Authenticate values. One that it cannot read leaves discovery to the well-known addresses.
func parseChallenge(status int, values []string) challenge {
	c := challenge{Refused: status == http.StatusUnauthorized}
	for _, value := range values {
		if len(value) > maxChallenge {
			continue
		}
		all, _ := oauthex.ParseWWWAuthenticate([]string{strings.ToValidUTF8(value, "")})
		if i := slices.IndexFunc(all, func(c oauthex.Challenge) bool { return c.Scheme == "bearer" }); i >= 0 {
			c.Metadata, c.More, c.bearer = all[i].Params["resource_metadata"], strings.Fields(all[i].Params["scope"]), true
			break
		}
	}
	if c.Refused {
		c.Scopes, c.More = c.More, nil
	}
	return c
}

// and returns what two challenges ask for together.
func (c challenge) and(later challenge) challenge {
	c.Metadata, c.Refused, c.Revision = cmp.Or(later.Metadata, c.Metadata), later.Refused, later.Revision
	if len(strings.Join(slices.Concat(c.Scopes, c.More), " ")) <= maxChallenge {
		c.Scopes, c.More = union(c.Scopes, later.Scopes), union(c.More, later.More)
	}
	return c
}

func storedChallenge(text string) (c challenge) {
	_ = json.Unmarshal([]byte(text), &c) // it is empty when nothing has been asked for
	return c
}

// asked returns what the server has asked for since the last sign-in.
func (a *account) asked(db store.Reader) (challenge, error) {
	var text string
	err := db.Row(`SELECT challenge FROM logins WHERE id = $1`, a.id).Scan(&text)
	if errors.Is(err, store.ErrNoRows) {
		err = nil
	}
	return storedChallenge(text), err
}

// remember keeps a challenge for the next sign-in, which another process may run.
func (a *account) remember(c challenge) error {
	merged := func(db store.Reader) (text string, changed bool, err error) {
		old, err := a.asked(db)
		text = string(rawjson.From(old.and(c)))
		return text, text != string(rawjson.From(old)), err
	}
	s := a.source.logins.store
	if _, changed, err := merged(s); err != nil || !changed {
		return err
	}
	return s.Write(func(tx *store.Tx) error {
		text, _, err := merged(tx)
		if err != nil {
			return err
		}
		return tx.Exec(`INSERT INTO logins (id, source, person, challenge, lease) VALUES ($1, $2, $3, $4, 0)
			ON CONFLICT (id) DO UPDATE SET challenge = $4`, a.id, a.source.Name, a.person, text)
	})
}
