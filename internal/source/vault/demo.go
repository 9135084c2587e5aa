package vault

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"sluice/internal/chat"
	"sluice/internal/gate"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/secret"
	"sluice/internal/store"
)

const (
	demoPrefix = "demo_"

	maya, alex = "maya@example.com", "alex@example.com"
)

// demo is a store of sample data, whose keys are only ever in memory.
type demo struct {
	dir        string
	store      *store.Store
	firstEntry int64 // in the gate's ledger

	mu       sync.Mutex
	welcomed map[string]bool
}

// NewDemo is New with sample data in place of o.Vault and o.Chats. Close deletes it.
func NewDemo(o Options) (_ gate.Source, err error) {
	d := &demo{welcomed: map[string]bool{}}
	if d.firstEntry, err = o.Ledger.Size(); err != nil {
		return nil, err
	}
	if d.dir, err = os.MkdirTemp("", "sluice-vault-demo-"); err != nil {
		return nil, err
	}
	if d.store, err = store.Open(filepath.Join(d.dir, "demo.db")); err != nil {
		return nil, errors.Join(err, os.RemoveAll(d.dir))
	}
	ring := keys.New()
	if err := ledger.Create(d.store, ring); err != nil {
		return nil, errors.Join(err, d.close())
	}
	changes := ledger.Open(d.store, ring)
	o.Vault = secret.Open(d.store, changes, ring)
	o.Chats, o.Refers = chat.Open(d.store, changes, o.Vault), func(string) (bool, error) { return false, nil }
	s := New(o)
	s.demo = d
	return s, nil
}

func (d *demo) close() error { return errors.Join(d.store.Close(), os.RemoveAll(d.dir)) }

// welcome gives a new caller the sample vaults, and chats of its own.
func (d *demo) welcome(s *Source, caller string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.welcomed[caller] {
		return nil
	}
	d.welcomed[caller] = true
	owner := secret.AsOwner("demo")
	if len(d.welcomed) == 1 {
		sample := func(vault, name string, rotation time.Duration) secret.Item {
			return secret.Item{Vault: vault, Name: name, Value: secret.NewID("demo"), Rotation: rotation}
		}
		_, err := s.Vault.Set(owner, sample("staging", "DATABASE_PASSWORD", 0), sample("staging", "DEPLOY_TOKEN", 48*time.Hour),
			sample("staging", "LEGACY_API_KEY", time.Nanosecond), sample("billing", "PAYMENTS_KEY", 0))
		if err := errors.Join(err, s.Vault.Introduce(owner, maya, alex)); err != nil {
			return err
		}
	}
	for _, share := range []secret.Share{{Vault: "staging", Holder: caller, Writable: true}, {Vault: "billing", Holder: caller}} {
		if _, err := s.Vault.Share(owner, share); err != nil {
			return err
		}
	}
	for _, sample := range []struct {
		name     string
		members  []string
		messages [][2]string
	}{
		{"", []string{caller}, [][2]string{{maya, "Which of the staging keys are due for rotation?"}}},
		{"release", []string{caller, alex}, [][2]string{
			{maya, "The release is on Thursday."}, {alex, "The deploy token runs out in two days."}, {maya, "I will rotate it first."},
		}},
	} {
		created, err := s.Chats.Create(secret.Actor{Identity: maya}, "", sample.name, sample.members)
		for _, m := range sample.messages {
			if err == nil {
				_, err = s.Chats.Send(m[0], created.ID, m[1])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
