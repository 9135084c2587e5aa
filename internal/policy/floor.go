package policy

// ManagedPrefix begins Verdict.Rule where the administrator's policy decided.
const ManagedPrefix = "managed:"

// raise makes the user's verdict as strict as the administrator's. The user
// gives standing approvals, so none lifts what the administrator holds.
func raise(v, floor Verdict) Verdict {
	if floor.Effect == Allow || floor.Rule == RuleConsent { // a tool's own demand is in v, where the user's rules may meet it
		return v
	}
	floor.Rule, floor.Firm = ManagedPrefix+floor.Rule, floor.Effect == Ask
	return Stricter(floor, v)
}
