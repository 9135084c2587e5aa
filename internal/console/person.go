package console

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/approval"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
)

// Role says how much of the console a person gets. Each includes the one before.
type Role string

const (
	// Viewer reads what their own agents do.
	Viewer Role = "viewer"
	// Approver also answers calls: those of their own agents, and those that a rule sends to them.
	Approver Role = "approver"
	// Admin sees and answers every call, reviews definitions and reads server logs.
	Admin Role = "admin"
)

var roles = []Role{Viewer, Approver, Admin}

// ParseRole reads the name of a role.
func ParseRole(name string) (Role, error) {
	if !slices.Contains(roles, Role(name)) {
		return "", fmt.Errorf("%q is not a role; use viewer, approver or admin", name)
	}
	return Role(name), nil
}

// Person is who a session belongs to.
type Person struct {
	// Name is what the ledger calls them. A call is theirs if this is its caller's name or owner.
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitzero"`
	Role   Role     `json:"role"`
}

// Is reports whether p has a role, or one that includes it.
func (p *Person) Is(role Role) bool { return slices.Index(roles, p.Role) >= slices.Index(roles, role) }

// Handle is the name as a rule's approvers and a token's owner spell it.
func (p *Person) Handle() string { return strings.TrimPrefix(p.Name, "user:") }

func (p *Person) named(name string) bool { return name == p.Name || name == p.Handle() }

// The rest of this file is all that decides who sees whose calls.

func (p *Person) seesCall(caller, owner string) bool {
	return p.Is(Admin) || caller == p.Name || p.named(owner)
}

func (p *Person) seesEntry(e *ledger.Entry) bool { return p.seesCall(e.Caller, ownerOf(e)) }

func ownerOf(e *ledger.Entry) string {
	if e.Kind != ledger.KindCall {
		return ""
	}
	return rawjson.Text(rawjson.Get(e.Data, "owner"))
}

func (p *Person) seesRequest(r *approval.Request) bool {
	asked := slices.ContainsFunc(r.Approvers, p.named) || len(r.Approvers) == 0 && (r.NotOwn || r.Quorum > 1)
	return p.seesCall(r.Caller, r.Owner) || asked && p.Is(Approver)
}

func (p *Person) seesStanding(s approval.Standing) bool { return p.seesCall(s.Caller, s.By) }

// identity is who p is to the vault and its chats.
func (p *Person) identity() string {
	if p.Is(Admin) {
		return secret.Owner
	}
	return p.Name
}
