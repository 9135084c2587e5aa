package oidc

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

func TestCallerOf(t *testing.T) {
	usual, byEmail := config.Claims{Name: "sub", Groups: "groups"}, config.Claims{Name: "email", Groups: "groups"}
	for _, c := range []struct {
		use          config.Claims
		claims, want string
	}{
		{usual, `{"sub":"a","azp":"editor","groups":"one"}`, "user:a a editor  [one]"},
		{usual, `{"sub":"robot","cid":"robot"}`, "client:robot  robot  []"},
		{config.Claims{Name: "oid", Groups: "realm_access.roles", Tenant: "tid"}, `{"oid":"a","tid":"t","realm_access":{"roles":["x","y"]}}`, "user:a a  t [x y]"},
		{config.Claims{Name: "sub", Groups: "https://gate.example/groups"}, `{"sub":"a","https://gate.example/groups":["x"]}`, "user:a a   [x]"},
		{byEmail, `{"email":"a@example.com","email_verified":true}`, "user:a@example.com a@example.com"},
		{byEmail, `{"email":"a@example.com","email_verified":false}`, "not verified"},
		{byEmail, `{"email":"a@example.com","email_verified":"false"}`, "not verified"},
		{byEmail, `{"sub":"a"}`, `no claim "email"`},
		{usual, `{"sub":7}`, `no claim "sub"`},
		{usual, `{"sub":"a\u202eb"}`, "cannot name"},
		{usual, `{"sub":"a\nb"}`, "cannot name"},
		{usual, `{"sub":"client:robot"}`, "cannot name"},
		{usual, `{"sub":"nostr:npub1"}`, "cannot name"},
		{usual, `{"sub":"urn:people:a"}`, "user:urn:people:a urn:people:a"},
	} {
		caller, err := callerOf(rawjson.Value(c.claims), c.use)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintln(caller.Name, caller.Owner, caller.Runtime, caller.Tenant, caller.Groups)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s gives %q, want %q", c.claims, got, c.want)
		}
	}
}
