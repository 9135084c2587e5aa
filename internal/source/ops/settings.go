package ops

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"sluice/internal/config"
	"sluice/internal/keys"
	"sluice/internal/nostr"
	"sluice/internal/textfile"
)

// DefaultRelay is where a node on this machine listens.
const DefaultRelay = "ws://127.0.0.1:4848"

// Settings say which node the source talks to, and as whom.
type Settings struct {
	config.Ops
	// Agent signs the requests.
	Agent *nostr.Key
	// Dedicated says that Agent was given for this purpose, and is not the operator's or Sluice's own.
	Dedicated bool
}

// Resolve settles the settings. Each layer fills in what those before it leave
// open. With nostrHost, its variables come after the first, and operator.toml last.
func Resolve(flags config.Ops, section *config.Ops, nostrHost bool, ring *keys.Ring, expand func(string) (string, error)) (*Settings, error) {
	s := &Settings{Ops: flags}
	var variables, operator config.Ops
	var err error
	if nostrHost {
		if variables, err = fromVariables(); err != nil {
			return nil, err
		}
		if operator, err = fromOperatorFile(); err != nil {
			return nil, err
		}
	}
	s.fill(&variables)
	s.fill(cmp.Or(section, &config.Ops{}))
	s.Dedicated = s.Key != ""
	if text := os.Getenv("NOSTRHOST_OPERATOR_SK"); nostrHost && text != "" {
		id, err := publicOf(text)
		if err != nil {
			return nil, fmt.Errorf("NOSTRHOST_OPERATOR_SK: %w", err)
		}
		s.fill(&config.Ops{Key: config.NostrKey(text), Admins: []config.NostrID{id}})
	}
	s.fill(&operator)
	s.fill(&config.Ops{Relay: DefaultRelay, Timeout: config.Duration(90 * time.Second)})
	s.Timeout = max(s.Timeout, config.Duration(time.Second))
	if err := nostr.CheckURL(string(s.Relay)); err != nil {
		return nil, err
	}
	if s.Agent, err = s.Key.Open(ring.Seed("nostr agent"), expand); err != nil {
		return nil, fmt.Errorf("the agent's key: %w", err)
	}
	return s, nil
}

func (s *Settings) fill(from *config.Ops) {
	s.Relay, s.Server, s.Key = cmp.Or(s.Relay, from.Relay), cmp.Or(s.Server, from.Server), cmp.Or(s.Key, from.Key)
	s.Actor, s.Timeout = cmp.Or(s.Actor, from.Actor), cmp.Or(s.Timeout, from.Timeout)
	s.Admins, s.Plaintext = slices.Concat(s.Admins, from.Admins), s.Plaintext || from.Plaintext
	if s.Catalogue == "" && len(s.CatalogueCommand) == 0 {
		s.Catalogue, s.CatalogueCommand = from.Catalogue, from.CatalogueCommand
	}
}

// asAdmin reports whether a request for actor is signed by or for an admin.
// The server's key counts: on a small NostrHost node it is the operator's.
func (s *Settings) asAdmin(actor string) bool {
	return slices.ContainsFunc(append(config.Hex(s.Admins), string(s.Server)), func(admin string) bool {
		return admin != "" && (admin == actor || admin == s.Agent.Public())
	})
}

func fromVariables() (config.Ops, error) {
	o := config.Ops{Key: config.NostrKey(os.Getenv("NOSTRHOST_AGENT_SK")), Relay: config.Relay(os.Getenv("NOSTRHOST_CONTROL_RELAY"))}
	if text := os.Getenv("NOSTRHOST_SERVER_PUBKEY"); text != "" {
		if err := o.Server.Set(text); err != nil {
			return o, fmt.Errorf("NOSTRHOST_SERVER_PUBKEY: %w", err)
		}
	}
	if err := addAdmins(&o, Split(os.Getenv("NOSTRHOST_ADMIN_PUBKEYS"))); err != nil {
		return o, fmt.Errorf("NOSTRHOST_ADMIN_PUBKEYS: %w", err)
	}
	return o, nil
}

// Split divides a variable's value at spaces and commas.
func Split(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func addAdmins(o *config.Ops, texts []string) error {
	for _, text := range texts {
		var id config.NostrID
		if err := id.Set(text); err != nil {
			return err
		}
		o.Admins = append(o.Admins, id)
	}
	return nil
}

func publicOf(secret string) (config.NostrID, error) {
	key, err := nostr.ParseKey(secret)
	if err != nil {
		return "", err
	}
	return config.NostrID(key.Public()), nil
}

func fromOperatorFile() (o config.Ops, err error) {
	named := os.Getenv("NOSTRHOST_OPERATOR_CONFIG")
	path := cmp.Or(named, "/etc/nostrhost/operator.toml")
	data, err := textfile.Read(path, 1<<20)
	if named == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return o, nil // only a node has one, and only its operator may read it
	} else if err != nil {
		return o, err
	}
	var file struct {
		Operator string   `toml:"operator_sk"`
		Server   string   `toml:"server_sk"`
		Relay    string   `toml:"control_relay"`
		Admins   []string `toml:"admins"`
	}
	if err := toml.Unmarshal(data, &file); err != nil {
		line := 1 // the parser's own message could quote a key
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = at.Position()
		}
		return o, fmt.Errorf("%s:%d: this is not valid TOML in UTF-8, or a value is of the wrong type", path, line)
	}
	o.Key, o.Relay = config.NostrKey(file.Operator), config.Relay(file.Relay)
	if file.Operator != "" {
		if o.Server, err = publicOf(file.Operator); err != nil {
			return o, fmt.Errorf("%s: operator_sk: %w", path, err)
		}
		o.Admins = append(o.Admins, o.Server)
	}
	if file.Server != "" {
		if o.Server, err = publicOf(file.Server); err != nil {
			return o, fmt.Errorf("%s: server_sk: %w", path, err)
		}
	}
	if err := addAdmins(&o, file.Admins); err != nil {
		return o, fmt.Errorf("%s: admins: %w", path, err)
	}
	return o, nil
}
