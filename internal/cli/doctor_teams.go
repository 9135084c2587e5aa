package cli

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/oidc"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// checkManaged reports the administrator's files, with what a fleet's tools can compare, and whether they can be applied.
func (d *doctor) checkManaged() bool {
	const mend = "ask this machine's administrator; no call runs until then"
	m, err := config.LoadManaged()
	if err != nil {
		d.fault("managed", config.ManagedDir, err.Error(), mend)
		return false
	}
	if m.Policy != nil {
		rules, err := policy.Compile(m.Policy)
		if err != nil {
			d.fault("managed", "policy", err.Error(), mend)
			return false
		}
		d.ok("managed", "policy", rules.Version())
		if m.Lock == "" && slices.ContainsFunc(m.Policy.Rules, func(r config.Rule) bool { return r.Tools != nil }) {
			d.warn("managed", "lock", "there is none, so a server under another name escapes the rules that name it",
				"have the administrator put the output of `sluice pins export` in "+filepath.Join(config.ManagedDir, config.ManagedLock))
		}
	}
	if m.Lock != "" {
		lock, err := pin.ReadLock(m.Lock)
		if err != nil {
			d.fault("managed", "lock", err.Error(), mend)
			return false
		}
		d.ok("managed", "lock", fmt.Sprintf("%s; sources: %s", rawjson.Digest("sluice/lock/v1", rawjson.From(lock)), strings.Join(slices.Sorted(maps.Keys(lock.Sources)), ", ")))
	}
	return true
}

func (d *doctor) checkProvider() {
	o := d.config.OIDC
	if o == nil {
		return
	}
	if keys, err := oidc.Check(o.Issuer); err != nil {
		d.fault("oidc", o.Issuer, err.Error(), "correct oidc.issuer, or let this machine reach it")
	} else if keys == 0 {
		d.fault("oidc", o.Issuer, "it publishes no key for signatures", "have it sign tokens with RS256, ES256 or EdDSA")
	} else {
		d.ok("oidc", o.Issuer, fmt.Sprintf("signing keys: %d", keys))
	}
}
