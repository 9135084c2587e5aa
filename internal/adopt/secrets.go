package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/conceal"
	"sluice/internal/config"
	"sluice/internal/secret"
)

// Vault holds the secrets of imported servers, each as SOURCE.NAME.
const Vault = "servers"

// conceal sets a source's server, with references in place of the secrets.
func (p *Plan) conceal(s *Source, server *config.Server) (failure error) {
	mine := map[string]string{}
	s.Server = conceal.Server(server, func(name, value string) string {
		base := s.Name + "." + strings.Map(func(r rune) rune {
			if strings.ContainsRune("/{}= ", r) {
				return '_'
			}
			return r
		}, name)
		for key, n := base, 2; ; key, n = fmt.Sprintf("%s-%d", base, n), n+1 { // another value is never replaced
			ref := Vault + "/" + key
			have, err := p.held(ref)
			if have = cmp.Or(mine[ref], p.pending[ref], have); have == "" && errors.Is(err, secret.ErrNotFound) {
				mine[ref], s.Secrets = value, append(s.Secrets, secret.Item{Vault: Vault, Name: key, Value: value, Plain: conceal.Doubtful(name, value), Revision: new(int64)})
			} else if err != nil && !errors.Is(err, secret.ErrNotFound) {
				failure = err
			} else if have != value {
				continue
			}
			return "${secret:" + ref + "}"
		}
	})
	return failure
}

// Script returns, with its secrets masked, a script that goes to the vault whole. Nobody should agree to run it unread.
func (s *Source) Script() string {
	args := s.Server.Args
	for _, item := range s.Secrets {
		i := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, "${secret:"+Vault+"/"+item.Name+"}") })
		if i > 0 && slices.Contains([]string{"-c", "-lc", "-ic", "/c", "-command", "-e"}, strings.ToLower(args[i-1])) {
			if script := conceal.Script(item.Value); script != "" {
				return script
			}
		}
	}
	return ""
}

// StoreSecrets puts the sources' secrets in the vault.
func (p *Plan) StoreSecrets(v *secret.Vault, by secret.Actor) error {
	var items []secret.Item
	for _, s := range p.Sources {
		items = append(items, s.Secrets...)
	}
	if len(items) == 0 {
		return nil
	}
	// An agent that may make vaults could have made this one first.
	shares, err := v.Shares()
	if i := slices.IndexFunc(shares, func(s *secret.Share) bool { return s.Vault == Vault && s.Key == "" }); i >= 0 {
		return fmt.Errorf("%s can read the whole vault %q, where these secrets would go; end that with `sluice secret revoke %[2]s %[1]s`", shares[i].Holder, Vault)
	}
	if err == nil {
		_, err = v.Set(by, items...)
	}
	return err
}

// DropSecrets takes those of the sources that failed out again.
func (p *Plan) DropSecrets(v *secret.Vault, by secret.Actor) (err error) {
	for _, s := range p.Sources {
		for _, item := range s.Secrets {
			if s.New && !s.kept() {
				err = errors.Join(err, v.Remove(by, item.Vault+"/"+item.Name))
			}
		}
	}
	return err
}
