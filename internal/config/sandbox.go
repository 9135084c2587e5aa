package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Sandbox narrows what a server's process can do. Each key narrows its own thing.
type Sandbox struct {
	// Read and Write are nil when not given. Either one, even empty, limits files to the two lists.
	Read    Folders `yaml:"read"`
	Write   Folders `yaml:"write"`
	Network Network `yaml:"network"`
	// Memory and Processes are for the whole tree, and unlimited when nil.
	Memory    *Size `yaml:"memory"`
	Processes *int  `yaml:"processes"`
	// Unconfined lifts even the default, for a server that needs sudo or mounts.
	Unconfined bool `yaml:"unconfined"`
}

// LimitsFiles reports whether only the listed folders may be used.
func (s *Sandbox) LimitsFiles() bool { return s.Read != nil || s.Write != nil }

// Narrows reports whether anything beyond the default is asked for.
func (s *Sandbox) Narrows() bool {
	return s.LimitsFiles() || s.Network.Limited || s.Memory != nil || s.Processes != nil
}

func (s *Sandbox) check() error {
	switch {
	case s.Unconfined && s.Narrows():
		return errors.New("sandbox.unconfined cannot go with a limit; remove one of them")
	case s.Memory != nil && *s.Memory < 1<<20:
		return errors.New("sandbox.memory must be at least 1MiB; write it with its unit, such as 512MiB")
	case s.Processes != nil && (*s.Processes < 1 || *s.Processes > 1_000_000):
		return errors.New("sandbox.processes must be from 1 to 1000000")
	}
	return nil
}

// Folders lists folders and files.
type Folders []Path

// A key left blank must not pass for no limit.
func (f *Folders) check() error {
	if *f == nil || slices.Contains(*f, "") {
		return errors.New("sandbox.read and sandbox.write take a list of paths, such as [~/src], or [] for none")
	}
	return nil
}

// Network is `none` or a list of hosts. The zero Network limits nothing.
type Network struct {
	Limited bool
	Hosts   []Host
}

// Host is a name, *.name or IP address, in lower case. An empty Port stands for any.
type Host struct{ Name, Port string }

func (n *Network) check() error {
	if !n.Limited {
		return errors.New("sandbox.network has no value; write none, or a list of hosts")
	}
	return nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (n *Network) UnmarshalYAML(node *yaml.Node) error {
	n.Limited = true
	if node.Kind == yaml.ScalarNode && node.Value == "none" {
		return nil
	}
	var list []string
	if node.Kind != yaml.SequenceNode || node.Decode(&list) != nil {
		return errors.New("write none, or a list of hosts such as [api.example.com]")
	}
	if slices.Contains(list, "none") {
		return errors.New("write none without the brackets")
	}
	for i, text := range list {
		host := ParseHost(text)
		_, notIP := netip.ParseAddr(host.Name)
		port, _ := strconv.ParseUint(host.Port, 10, 16)
		if notIP != nil && !hostName().MatchString(strings.TrimPrefix(host.Name, "*.")) || host.Port != "" && (port == 0 || fmt.Sprint(port) != host.Port) {
			// It is not quoted, because a pasted URL may hold a key.
			return fmt.Errorf(`item %d is not a host; write api.example.com, "*.example.com" or localhost:8080, with no scheme or path`, i+1)
		}
		n.Hosts = append(n.Hosts, host)
	}
	return nil
}

var hostName = pattern(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// ParseHost splits host or host:port, and gives each spelling of a name one form.
func ParseHost(text string) Host {
	name, port, err := net.SplitHostPort(text)
	if err != nil {
		if name, _, err = net.SplitHostPort(text + ":"); err != nil {
			name = text // an IPv6 address without its brackets, or no host at all
		}
	}
	if ip, err := netip.ParseAddr(name); err == nil {
		return Host{ip.Unmap().String(), port}
	}
	// İ has the lower case i, yet a name with it is another domain.
	if !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		name = strings.ToLower(name)
	}
	return Host{strings.TrimSuffix(name, "."), port}
}

// Allows reports whether the list holds a host. Only a name fits a pattern: an
// IPv6 address could end in any text, as its zone.
func (n Network) Allows(to Host) bool {
	_, notIP := netip.ParseAddr(to.Name)
	named := notIP != nil && hostName().MatchString(to.Name)
	return slices.ContainsFunc(n.Hosts, func(h Host) bool {
		return (named && Match(h.Name, to.Name) || notIP == nil && h.Name == to.Name) && (h.Port == "" || h.Port == to.Port)
	})
}
