package config

import (
	"errors"
	"net"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"sluice/internal/nostr"
)

// Ops configures the ops source.
type Ops struct {
	Relay  Relay     `yaml:"relay"`
	Server NostrID   `yaml:"server"`
	Key    NostrKey  `yaml:"key"`
	Actor  NostrID   `yaml:"actor"`
	Admins []NostrID `yaml:"admins"`
	// With neither of these, the catalogue comes from the node.
	Catalogue        Path     `yaml:"catalogue"`
	CatalogueCommand []string `yaml:"catalogue_command"`
	Timeout          Duration `yaml:"timeout"`
	// Plaintext lets arguments and results travel in the clear to a relay that is not on loopback.
	Plaintext bool `yaml:"plaintext"`
}

func (o *Ops) check() error {
	if o.Catalogue != "" && len(o.CatalogueCommand) > 0 {
		return errors.New("ops takes a catalogue or a catalogue_command, not both")
	}
	return nil
}

// Node configures sluice node.
type Node struct {
	// Listen and Hosts are for the node's own relay, which Relay replaces.
	Listen string   `yaml:"listen"`
	Hosts  []string `yaml:"hosts"`
	Relay  Relay    `yaml:"relay"`

	Key     NostrKey  `yaml:"key"`
	Admins  []NostrID `yaml:"admins"`
	Brokers []NostrID `yaml:"brokers"`
	// Signers are bunker:// addresses, or references to them.
	Signers   []string `yaml:"signers"`
	Plaintext bool     `yaml:"plaintext"`
	Keep      Duration `yaml:"keep"`
	// MaxResult is 0 when not given, which leaves it to the kind of relay.
	MaxResult Size `yaml:"max_result"`
}

func (n *Node) defaults() { n.Keep = Duration(7 * 24 * time.Hour) }

func (n *Node) check() error {
	if _, _, err := net.SplitHostPort(n.Listen); err != nil && n.Listen != "" {
		return errors.New("node.listen is a host and a port, such as 127.0.0.1:4848")
	}
	if n.Relay != "" && (n.Listen != "" || len(n.Hosts) > 0) {
		return errors.New("node.listen and node.hosts are for the node's own relay, which node.relay replaces")
	}
	if n.Keep.D() < time.Hour {
		return errors.New("node.keep must be at least 1h: the kept events are what stops a replay")
	}
	if n.MaxResult > 1<<20 {
		return errors.New("node.max_result must be at most 1MiB")
	}
	for _, signer := range n.Signers {
		if !strings.Contains(signer, "${") && (!strings.HasPrefix(signer, "bunker://") || strings.Contains(signer, "secret=")) {
			return errors.New("node.signers holds bunker:// addresses; keep one that has a secret in the vault, and write ${secret:VAULT/KEY}")
		}
	}
	return nil
}

// NostrID is a public key, written in hex or as npub and kept in hex. It also serves as a flag.
type NostrID string

// Set parses text.
func (id *NostrID) Set(text string) error {
	key, err := nostr.ParsePublic(text)
	*id = NostrID(key)
	return err
}

func (id NostrID) String() string { return string(id) }

// Type names the flag's value in help.
func (NostrID) Type() string { return "key" }

// UnmarshalYAML implements yaml.Unmarshaler.
func (id *NostrID) UnmarshalYAML(n *yaml.Node) error { return id.Set(n.Value) }

// Hex returns the keys as plain strings.
func Hex(ids []NostrID) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = string(id)
	}
	return keys
}

// NostrKey is a reference to a secret key.
type NostrKey string

func (k *NostrKey) check() error {
	if *k != "" && !strings.HasPrefix(string(*k), "${") {
		return errors.New("a secret key does not belong in this file; store it with `sluice secret set`, and write ${secret:VAULT/KEY}")
	}
	return nil
}

// Open returns the key that k refers to or, if k is empty, the one made from seed.
func (k NostrKey) Open(seed []byte, expand func(string) (string, error)) (*nostr.Key, error) {
	if k == "" {
		return nostr.NewKey(seed)
	}
	text, err := expand(string(k))
	if err != nil {
		return nil, err
	}
	return nostr.ParseKey(text)
}

// Relay is a Nostr relay's URL.
type Relay string

func (r *Relay) check() error { return nostr.CheckURL(string(*r)) }
