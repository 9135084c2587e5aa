package secret

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Binding lets a reference to one secret be filled in, in one argument of one tool.
type Binding struct {
	Ref    string `json:"ref"`
	Source string `json:"source"`
	Tool   string `json:"tool"`
	// Argument is a name, or a path of them such as headers.Authorization.
	Argument string `json:"argument"`

	tag []byte
}

func (b *Binding) row() []byte {
	return fmt.Appendf(nil, "binding %q %q %q %q", b.Ref, b.Source, b.Tool, b.Argument)
}

// Bindings lists the bindings.
func (v *Vault) Bindings() ([]Binding, error) {
	return store.All(v.store, func(row store.Row) (b Binding, err error) {
		err = row.Scan(&b.Ref, &b.Source, &b.Tool, &b.Argument, &b.tag)
		return b, err
	}, `SELECT ref, source, tool, argument, tag FROM vault_bindings ORDER BY ref, source, tool, argument`)
}

// Bind adds a binding. It is the owner's to do.
func (v *Vault) Bind(by Actor, b Binding) error {
	vault, key := Split(b.Ref)
	if _, _, err := v.Read(Owner, vault, key); err != nil {
		return err
	}
	return v.change(by, func(c *change) error {
		c.record("bound", b.Ref, rawjson.From(b))
		return c.Exec(`INSERT INTO vault_bindings (ref, source, tool, argument, tag) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (ref, source, tool, argument) DO UPDATE SET tag = $5`, b.Ref, b.Source, b.Tool, b.Argument, v.tag(b.row()))
	})
}

// Unbind removes a binding.
func (v *Vault) Unbind(by Actor, b Binding) error {
	return v.change(by, func(c *change) error {
		c.record("unbound", b.Ref, rawjson.From(b))
		n, err := c.Count(`DELETE FROM vault_bindings WHERE ref = $1 AND source = $2 AND tool = $3 AND argument = $4`, b.Ref, b.Source, b.Tool, b.Argument)
		if err == nil && n == 0 {
			return Errorf(ErrNotFound, "there is no such binding; `sluice secret bindings` shows those there are")
		}
		return err
	})
}

// Bound reports whether any binding uses a secret.
func (v *Vault) Bound(ref string) (bool, error) {
	s, err := v.snapshot()
	return err == nil && slices.ContainsFunc(s.bindings, func(b Binding) bool { return b.Ref == ref }), err
}

// Fill replaces each ${secret:VAULT/KEY} in args that is bound to its tool and
// argument. Any other stays as text, and what is filled in is not searched again.
func (v *Vault) Fill(source, tool string, args rawjson.Value) (rawjson.Value, error) {
	s, err := v.snapshot()
	if err != nil {
		return nil, err
	}
	var pairs map[string][]string // references and their values, by argument
	for _, b := range s.bindings {
		if b.Source != source || b.Tool != tool {
			continue
		}
		reference := "${secret:" + b.Ref + "}"
		if !strings.Contains(rawjson.Text(rawjson.Get(args, strings.Split(b.Argument, ".")...)), reference) {
			continue
		}
		if !v.tagged(b.row(), b.tag) {
			return nil, Errorf(keys.ErrDamaged, "the binding of %s to %s/%s is damaged; bind it again", b.Ref, source, tool)
		}
		value, err := v.Value(b.Ref)
		if err != nil {
			return nil, err
		}
		if pairs == nil {
			pairs = map[string][]string{}
		}
		pairs[b.Argument] = append(pairs[b.Argument], reference, value)
	}
	for argument, pair := range pairs {
		path := strings.Split(argument, ".")
		args = rawjson.Set(args, rawjson.Quote(strings.NewReplacer(pair...).Replace(rawjson.Text(rawjson.Get(args, path...)))), path...)
	}
	return args, nil
}
