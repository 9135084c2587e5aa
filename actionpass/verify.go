package actionpass

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"sluice/internal/jws"
	"sluice/internal/textfile"
)

// Leeway is how far the clocks of Sluice and a server may differ.
const Leeway = 30 * time.Second

// Why a call is refused. Verify wraps them.
var (
	ErrMissing  = errors.New("the call carries no pass")
	ErrInvalid  = errors.New("the pass is not valid")
	ErrMismatch = errors.New("the pass is for another call")
	ErrExpired  = errors.New("the pass has expired")
	ErrRevoked  = errors.New("the pass is revoked")
	ErrReplayed = errors.New("the pass has been used already")
)

// Trust is what `sluice pass keys` prints: a JSON Web Key Set, and the ids of revoked passes.
type Trust struct {
	Keys    []jose.JSONWebKey `json:"keys"`
	Revoked []string          `json:"revoked"`
}

// TrustFile reads a Trust from a file for each call, so that replacing the
// file rotates keys and revokes passes at once.
func TrustFile(path string) func() (*Trust, error) {
	return func() (*Trust, error) {
		data, err := textfile.Read(path, 16<<20)
		if err != nil {
			return nil, err
		}
		trust := new(Trust)
		if err := json.Unmarshal(data, trust); err != nil || len(trust.Keys) == 0 {
			return nil, fmt.Errorf("%s is not a key set; save the output of `sluice pass keys` to it", path)
		}
		return trust, nil
	}
}

// Verifier checks passes. It is safe for concurrent use.
type Verifier struct {
	// Audience is this server's URI, as `sluice.yaml` gives it.
	Audience string
	Trust    func() (*Trust, error)
	// Spend records a pass's id until a time, and returns ErrReplayed if it
	// already has. If nil, ids are kept in memory; replicas must share one.
	Spend func(id string, until time.Time) error
	// Now is the clock, or time.Now if nil.
	Now func() time.Time

	mu      sync.Mutex
	spent   map[string]time.Time
	sweepAt int
}

// Verify returns the pass of a call that Sluice admitted, and spends it.
func (v *Verifier) Verify(c Call) (*Pass, error) {
	if v.Audience == "" || v.Trust == nil {
		return nil, errors.New("actionpass: a Verifier needs an Audience and a Trust")
	}
	if c.Token == "" || c.Proof == "" {
		return nil, ErrMissing
	}
	trust, err := v.Trust()
	if err != nil {
		return nil, err
	}
	pass, proof, err := trust.open(c)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	digest, err := c.Digest()
	now := time.Now()
	if v.Now != nil {
		now = v.Now()
	}
	until := time.Unix(pass.Expires, 0).Add(Leeway)
	switch {
	case err != nil:
		return nil, err
	case pass.Audience != v.Audience:
		return nil, fmt.Errorf("%w: its audience is %q", ErrMismatch, pass.Audience)
	case pass.Method != c.Method || pass.Name != c.Name:
		return nil, fmt.Errorf("%w: it names %s %q", ErrMismatch, pass.Method, pass.Name)
	case pass.Payload != digest:
		return nil, fmt.Errorf("%w: the arguments differ", ErrMismatch)
	case proof.ID == "" || proof.Method != ProofMethod || proof.URI != v.Audience || proof.TokenHash != TokenHash(c.Token):
		return nil, fmt.Errorf("%w: its proof is for another request", ErrInvalid)
	case proof.IssuedAt < pass.IssuedAt || proof.IssuedAt > now.Add(Leeway).Unix():
		return nil, fmt.Errorf("%w: its time is off; check both clocks", ErrInvalid)
	case !now.Before(until):
		return nil, ErrExpired
	case slices.Contains(trust.Revoked, pass.ID):
		return nil, ErrRevoked
	}
	// Spending the pass also refuses any proof that is replayed, since a proof fits one pass.
	if v.Spend != nil {
		err = v.Spend(pass.ID, until)
	} else {
		err = v.remember(pass.ID, until, now)
	}
	if err != nil {
		return nil, err
	}
	return pass, nil
}

// open checks the signatures of a call's token and proof, and returns their claims.
func (t *Trust) open(c Call) (*Pass, *Proof, error) {
	token, err := jws.Parse[Pass](c.Token, TokenType)
	if err != nil {
		return nil, nil, fmt.Errorf("its token %w", err)
	}
	proof, err := jws.Parse[Proof](c.Proof, ProofType)
	if err != nil {
		return nil, nil, fmt.Errorf("its proof %w", err)
	}
	switch i, holder := slices.IndexFunc(t.Keys, func(k jose.JSONWebKey) bool { return k.KeyID == token.KeyID }), token.Claims.Holder.Thumbprint; {
	case i < 0:
		return nil, nil, errors.New("its token is signed by a key that is not trusted")
	case !token.By(t.Keys[i].Key):
		return nil, nil, errors.New("its token has a bad signature")
	case holder == "" || jws.Thumbprint(proof.Key) != holder:
		return nil, nil, errors.New("its proof is signed by a key that is not trusted")
	case !proof.By(proof.Key):
		return nil, nil, errors.New("its proof has a bad signature")
	}
	return &token.Claims, &proof.Claims, nil
}

func (v *Verifier) remember(id string, until, now time.Time) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, spent := v.spent[id]; spent {
		return ErrReplayed
	}
	if v.spent == nil {
		v.spent = map[string]time.Time{}
	}
	if len(v.spent) >= v.sweepAt {
		// The extra leeway covers a call that read the clock earlier and arrives here later.
		maps.DeleteFunc(v.spent, func(_ string, end time.Time) bool { return now.After(end.Add(Leeway)) })
		v.sweepAt = max(1024, 2*len(v.spent))
	}
	v.spent[id] = until
	return nil
}
