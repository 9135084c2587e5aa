package console

import (
	"fmt"
	"net"
	"slices"

	"sluice/internal/approval"
	"sluice/internal/gate"
)

type approversPage struct {
	Approvers []approval.Approver
	Standing  []approval.Standing
	// ByAddress says that the console was opened at an IP address, where browsers offer no passkeys.
	ByAddress bool
}

func (v *visit) approvers() (p approversPage, err error) {
	p.ByAddress = net.ParseIP(hostOf(v.r)) != nil
	if p.Approvers, err = v.desk.Approvers(); err == nil {
		p.Standing, err = v.desk.Standing()
	}
	p.Standing = slices.DeleteFunc(p.Standing, func(s approval.Standing) bool { return !v.me.seesStanding(s) })
	return p, err
}

// enrol takes a passkey that the browser has just made.
func (v *visit) enrol() (reply, error) {
	key, err := parsePasskey("passkey:" + hostOf(v.r) + ":" + v.field("new_credential") + ":" + v.field("new_key"))
	if err != nil {
		return reply{}, err
	}
	name := v.field("name")
	command := fmt.Sprintf("sluice approver add %s %s", gate.ShellWord(name), key)
	if !v.me.Is(Admin) {
		return reply{}, fmt.Errorf("your passkey is made, but only an admin can enrol it. Have one run: %s", command)
	}
	return done("Enrolled a passkey for %s.", name), v.desk.Enrol(name, key, v.signer(command))
}

func (v *visit) unenrol() (reply, error) {
	all, err := v.desk.Approvers()
	if err != nil {
		return reply{}, err
	}
	short := v.field("key")
	i := slices.IndexFunc(all, func(a approval.Approver) bool { return approval.Fingerprint(a.Key) == short })
	if i < 0 {
		return reply{}, errAbsent
	}
	return done("Removed a key of %s.", all[i].Name), v.desk.Remove(all[i], v.signer("sluice approver remove "+gate.ShellWord(short)))
}

func (v *visit) revoke() (reply, error) {
	ended, err := v.desk.Revoke(v.me.Name, "", func(s approval.Standing) bool {
		return v.me.seesStanding(s) && s.ID == v.field("id") && s.Definition == v.field("definition")
	})
	if err == nil && len(ended) == 0 {
		err = errAbsent
	}
	return done("Revoked. These calls ask again."), err
}
