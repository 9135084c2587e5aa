package oidc

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// A caller's name begins with one of these. A token of Sluice's own cannot have a colon in its name.
const (
	UserPrefix   = "user:"
	ClientPrefix = "client:"
)

// claim finds a claim by its whole name, which may be a URL, or else by a dotted path.
func claim(claims rawjson.Value, name string) rawjson.Value {
	if v := rawjson.Get(claims, name); v != nil {
		return v
	}
	return rawjson.Get(claims, strings.Split(name, ".")...)
}

// texts reads a claim that is one string, or a list of them.
func texts(v rawjson.Value) (all []string) {
	if v.Kind() == '"' {
		return []string{rawjson.Text(v)}
	}
	for element := range rawjson.Elements(v) {
		all = append(all, rawjson.Text(element))
	}
	return all
}

func scopesOf(claims rawjson.Value) []string {
	return strings.Fields(strings.Join(append(texts(rawjson.Get(claims, "scope")), texts(rawjson.Get(claims, "scp"))...), " "))
}

// prefixed reports whether a name could be another caller's, as the console, approvals and personal logins spell it.
func prefixed(name string) bool {
	return strings.HasPrefix(name, UserPrefix) || strings.HasPrefix(name, ClientPrefix) || strings.HasPrefix(name, "nostr:")
}

// callerOf returns who verified claims describe.
func callerOf(claims rawjson.Value, use config.Claims) (*policy.Caller, error) {
	text := func(name string) string { return rawjson.Text(claim(claims, name)) }
	c := &policy.Caller{
		Owner: text(use.Name), Runtime: cmp.Or(text("client_id"), text("azp"), text("cid")), Tenant: text(use.Tenant),
		Groups: texts(claim(claims, use.Groups)), Claims: claims,
	}
	name, prefix := c.Owner, UserPrefix
	if c.Runtime != "" && text("sub") == c.Runtime { // RFC 9068: a client that acts for nobody
		name, prefix, c.Owner = c.Runtime, ClientPrefix, ""
	}
	verified := strings.Trim(string(rawjson.Get(claims, "email_verified")), `"`)
	switch c.Name = prefix + name; {
	case name == "":
		return nil, fmt.Errorf("the token has no claim %q to name its caller (oidc.claims.name)", use.Name)
	case len(name) > 255 || name != strings.TrimSpace(name) || strings.ContainsFunc(name, visible.Hidden) || prefixed(name):
		return nil, fmt.Errorf("the claim %q cannot name a caller: it must be up to 255 printable bytes, with no user:, client: or nostr: at its start", use.Name)
	case use.Name == "email" && verified == "false":
		return nil, errors.New("the provider has not verified this email address")
	case rawjson.Get(claims, "_claim_names", use.Groups) != nil: // a rule that denies a group would miss
		return nil, errors.New("the provider left the groups out of the token, because there are too many; have it send only those assigned to this application")
	}
	return c, nil
}
