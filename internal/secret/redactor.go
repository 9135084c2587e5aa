package secret

import (
	"maps"
	"slices"

	"sluice/internal/keys"
	"sluice/internal/redact"
	"sluice/internal/store"
)

// snapshot is what every call needs of the vault. It never changes once in use.
type snapshot struct {
	epoch, version, removed int64
	redactor                *redact.Redactor
	bindings                []Binding
}

// Redactor returns a redactor for the vault's secrets and whatever Watch was given.
func (v *Vault) Redactor() (*redact.Redactor, error) {
	s, err := v.snapshot()
	if err != nil {
		return nil, err
	}
	return s.redactor, nil
}

// Watch has the redactor mask a variable or header that Sluice passes on, unless it is a plain setting.
func (v *Vault) Watch(name, value string) {
	if redact.Searchable(value) && redact.Secret(name, value) {
		v.watch(value)
	}
}

func (v *Vault) watch(value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.watched[value] {
		return
	}
	v.watched[value] = true
	if s := v.current.Load(); s != nil {
		next := *s
		next.redactor = s.redactor.With([]string{value})
		v.current.Store(&next)
	}
}

// snapshot reads only what has changed: at most epochs, one row that says nothing has.
func (v *Vault) snapshot() (*snapshot, error) {
	if s := v.current.Load(); s != nil && s.epoch == v.store.Epoch() {
		return s, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	old, next := v.current.Load(), &snapshot{epoch: v.store.Epoch()}
	if old != nil && old.epoch == next.epoch {
		return old, nil
	}
	err := v.store.Row(`SELECT version, removed FROM vault_state`).Scan(&next.version, &next.removed)
	if err != nil {
		return nil, err
	}
	if old == nil || old.removed != next.removed {
		old = &snapshot{redactor: redact.New(slices.Collect(maps.Keys(v.watched)))}
	}
	next.redactor, next.bindings = old.redactor, old.bindings
	if next.version != old.version {
		values, err := v.valuesSince(old.version)
		if err != nil {
			return nil, err
		}
		next.redactor = old.redactor.With(values)
		if next.bindings, err = v.Bindings(); err != nil {
			return nil, err
		}
	}
	v.current.Store(next)
	return next, nil
}

// valuesSince fails on a damaged secret, since nothing could be masked of it.
func (v *Vault) valuesSince(version int64) ([]string, error) {
	changed, err := store.All(v.store, scanKey, selectKey+`WHERE version > $1`, version)
	if err != nil {
		return nil, err
	}
	var values []string
	shares := map[string]*Share{}
	for _, k := range changed {
		if shares[k.vaultID] == nil {
			shares[k.vaultID], err = scanShare(v.store.Row(selectShare+`WHERE s.holder = $1 AND s.vault = $2 AND s.key_id = ''`, Owner, k.vaultID))
			if err != nil {
				return nil, Errorf(keys.ErrDamaged, "the vault of the secret %s cannot be opened: %v", k.Name, err)
			}
		}
		content, err := v.unseal(shares[k.vaultID], k)
		if err != nil {
			return nil, err
		}
		if !k.Plain {
			values = append(values, content.Value)
		}
	}
	return values, nil
}
