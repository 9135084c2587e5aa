package gate

import (
	"crypto/rand"
	"encoding/base64"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/approval"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// StateLifetime is how long a modern host has to come back with its answers.
const StateLifetime = 15 * time.Minute

// state is the requestState that a modern host carries between the rounds of a
// call. It is sealed to one action, so it serves no other caller, tool,
// definition or arguments.
type state struct {
	Expires int64 `json:"expires"`
	// Upstream is the server's own state.
	Upstream rawjson.Value `json:"upstream,omitzero"`
	// Approval is the one that the first round spent. With Nonce, it lets one more round run.
	Approval string `json:"approval,omitzero"`
	Nonce    string `json:"nonce,omitzero"`
	// Form is the request that we asked the host about.
	Form string `json:"form,omitzero"`
}

func (a *Admitted) seal(s state) string {
	if s.Expires = time.Now().Add(StateLifetime).Unix(); s.Approval != "" {
		s.Nonce = rand.Text()
	}
	return a.gate.sealState(rawjson.From(s), a.action.Digest(a.review.Detail))
}

// sealState returns a requestState that opens only with the same binding.
func (g *Gate) sealState(content []byte, binding string) string {
	return base64.RawURLEncoding.EncodeToString(g.states.Seal(content, []byte(binding)))
}

func (g *Gate) unsealState(requestState rawjson.Value, binding string) ([]byte, error) {
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(rawjson.Text(requestState))
	if err != nil {
		return nil, err
	}
	return g.states.Open(sealed, []byte(binding))
}

var errState = mcp.Errorf(mcp.InvalidParams, "the requestState is altered, expired, or belongs to another call; make the call again without it")

func (a *Admitted) openState() error {
	if rawjson.IsNull(a.sealed) {
		return nil
	}
	content, err := a.gate.unsealState(a.sealed, a.action.Digest(a.review.Detail))
	a.state = new(state)
	if err != nil || json.Unmarshal(content, a.state) != nil || time.Now().Unix() > a.state.Expires {
		return errState
	}
	return nil
}

func (s *state) grant() *approval.Grant {
	return &approval.Grant{ID: s.Approval, Spend: func(tx *store.Tx) error {
		if err := tx.Exec(`DELETE FROM spent_states WHERE expires < $1`, time.Now().Add(-time.Hour).Unix()); err != nil {
			return err
		}
		fresh, err := tx.Count(`INSERT INTO spent_states (nonce, expires) VALUES ($1, $2) ON CONFLICT DO NOTHING`, s.Nonce, s.Expires)
		if err == nil && fresh == 0 {
			return deny(RulePerson, "this requestState has been used, and its approval with it")
		}
		return err
	}}
}
