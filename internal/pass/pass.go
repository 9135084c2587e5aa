// Package pass issues ActionPasses. Every allowed call gets an id; only a call
// to a server that checks passes pays for signatures. Package actionpass has
// the format and the verifier.
package pass

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base32"
	"net/url"
	"strings"
	"time"

	"sluice/actionpass"
	"sluice/internal/config"
	"sluice/internal/jws"
	"sluice/internal/keys"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

const idPrefix = "ap_"

// NewID returns the id of a new pass.
func NewID() string {
	var random [17]byte
	rand.Read(random[:])
	id := base32.StdEncoding.AppendEncode(append(make([]byte, 0, 40), idPrefix...), random[:])
	return string(id[:len(idPrefix)+26])
}

// Issuer signs passes. It is safe for concurrent use.
type Issuer struct {
	store   *store.Store
	ring    *keys.Ring
	signers *store.Cache[*signers]
}

type signers struct {
	keySet
	holder   *ecdsa.PrivateKey // signs the proofs
	holderID string
}

// NewIssuer returns an Issuer. It does no work until a pass is issued.
func NewIssuer(s *store.Store, ring *keys.Ring) *Issuer {
	i := &Issuer{store: s, ring: ring}
	i.signers = store.NewCache(s, i.loadSigners)
	return i
}

func (i *Issuer) loadSigners() (*signers, error) {
	set, err := i.keys(i.store)
	if err != nil {
		return nil, err
	}
	// The holder's key never leaves this process, so a token is of no use to whoever copies it.
	holder, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return &signers{set, holder, jws.Thumbprint(holder.Public())}, nil
}

// Admission is what the gate knows of a call that it has recorded.
type Admission struct {
	ID     string
	Action *policy.Action
	// Detail is what was shown with the call, as for Action.Digest.
	Detail   rawjson.Value
	Policy   string
	Approval string
}

// Issue returns params with the call's pass in their _meta. They must be the
// params as they go out: with the server's own tool name, and secrets filled in.
func (i *Issuer) Issue(server *config.Server, call Admission, params rawjson.Value) (rawjson.Value, error) {
	s, err := i.signers.Get()
	if err != nil {
		return nil, err
	}
	a, now := call.Action, time.Now()
	sent := actionpass.NewCall(a.Method, params)
	p := actionpass.Pass{
		ID: call.ID, Issuer: "sluice", Audience: Audience(a.Tool.Source.Name, server),
		IssuedAt: now.Unix(), Expires: now.Add(server.Pass.Lifetime.D()).Unix(),
		Caller: a.Caller.Name, Owner: a.Caller.Owner, Tenant: a.Caller.Tenant,
		Method: a.Method, Source: a.Tool.Source.Name, Name: sent.Name,
		Action: a.Digest(call.Detail), Definition: a.Tool.Hash, Provenance: a.Tool.Provenance,
		Policy: call.Policy, Approval: call.Approval,
	}
	p.Holder.Thumbprint = s.holderID
	if p.Payload, err = sent.Digest(); err != nil {
		return nil, err
	}
	token, err := jws.Sign(s.signing, jws.Header{Type: actionpass.TokenType, KeyID: s.signingID}, p)
	if err != nil {
		return nil, err
	}
	proof, err := jws.Sign(s.holder, jws.Header{Type: actionpass.ProofType, WithKey: true}, actionpass.Proof{
		ID: rand.Text(), Method: actionpass.ProofMethod, URI: p.Audience, IssuedAt: p.IssuedAt, TokenHash: actionpass.TokenHash(token),
	})
	if err != nil {
		return nil, err
	}
	return rawjson.Set(params, rawjson.From(map[string]string{"token": token, "proof": proof}), "_meta", actionpass.MetaKey), nil
}

// Audience returns the URI that a server's passes are made out to: the one it
// is given, else its URL, else a URN with its name. A URL that holds a
// reference is not used, because the reference may be to a secret.
func Audience(name string, server *config.Server) string {
	audience := "urn:sluice:source:" + url.PathEscape(name)
	if u, err := url.Parse(server.URL); err == nil && u.Host != "" {
		u.User, u.RawQuery, u.ForceQuery, u.Fragment = nil, "", false, ""
		if !strings.Contains(u.Host+u.Path, "${") {
			audience = u.String()
		}
	}
	return cmp.Or(server.Pass.Audience, audience)
}
