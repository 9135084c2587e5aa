// Package keeper is the small process that stands between Sluice and a server.
// It confines the server, starts it, and kills all that descends from it when
// the server ends or Sluice's end of their socket closes, however that happens.
// No message passes through it.
//
// A keeper is Sluice's own binary, entered from init. Go initialises packages in
// order of import path, so a package that does not need "unicode" runs before
// nearly all others, and the keeper pays for none of them. That rules out fmt,
// strings, bytes and x/sys here.
package keeper

import (
	"errors"
	"strconv"
)

// Name is the argv[0] that makes the binary a keeper. It leaves out "sluice",
// so that killing Sluice by name spares the keepers that clean up after it.
const Name = "server-keeper"

// The files that a keeper inherits, after the server's three.
const (
	controlFD = 3 + iota
	planFD
	rulesetFD
)

// What a keeper says on the control socket: one of these bytes, then a line.
const (
	Started     = 's' // the server's process id; the proxy's listener rides along
	Forbidden   = 'n' // why the namespaces are of no use
	Failed      = 'f' // why the server did not start
	Ended       = 'e' // its wait status, once the whole tree is gone
	OutOfMemory = 'm' // in place of Ended
)

// ProxyPort is where the egress proxy listens in a server's own network.
const ProxyPort = 3128

// Plan tells a keeper what to do.
type Plan struct {
	// Path is the program. With none, the keeper only tries the confinement.
	Path, Dir string
	Argv, Env []string

	// Namespaces says that the keeper has user and mount namespaces of its own,
	// OwnPIDs and OwnNetwork that it has those as well.
	Namespaces, OwnPIDs, OwnNetwork bool
	// Hide starts with a folder. Pin lists what must keep its name, children first.
	Hide, ReadOnly, Pin []string
	// With Freeze, every mount is read-only but for the paths in Writable.
	Freeze   bool
	Writable []string
	// These give it its own /proc to read, an empty /dev/shm, and a listener for the egress proxy.
	ReadProc, OwnShm, Proxy bool

	// Landlock says that a ruleset is inherited.
	Landlock bool
	// Seccomp is a BPF program.
	Seccomp           string
	Memory, Processes int64
}

func (p *Plan) fields() []any {
	return []any{
		&p.Path, &p.Dir, &p.Argv, &p.Env, &p.Namespaces, &p.OwnPIDs, &p.OwnNetwork, &p.Hide, &p.ReadOnly, &p.Pin,
		&p.Freeze, &p.Writable, &p.ReadProc, &p.OwnShm, &p.Proxy, &p.Landlock, &p.Seccomp, &p.Memory, &p.Processes,
	}
}

// Encode writes each value as its field's number and a quoted string.
func (p *Plan) Encode() (data []byte) {
	for i, field := range p.fields() {
		put := func(value string) { data = strconv.AppendQuote(append(data, byte(i)), value) }
		switch field := field.(type) {
		case *string:
			put(*field)
		case *bool:
			put(strconv.FormatBool(*field))
		case *int64:
			put(strconv.FormatInt(*field, 10))
		case *[]string:
			for _, value := range *field {
				put(value)
			}
		}
	}
	return append(data, end)
}

// end closes a plan, so that half of one is never taken for a laxer one.
const end = 0xff

// Decode reverses Encode.
func (p *Plan) Decode(data string) error {
	for fields := p.fields(); data != "" && int(data[0]) < len(fields); {
		quoted, err := strconv.QuotedPrefix(data[1:])
		if err != nil {
			break
		}
		value, _ := strconv.Unquote(quoted)
		switch field := fields[data[0]].(type) {
		case *string:
			*field = value
		case *bool:
			*field = value == "true"
		case *int64:
			*field, _ = strconv.ParseInt(value, 10, 64)
		case *[]string:
			*field = append(*field, value)
		}
		data = data[1+len(quoted):]
	}
	if len(data) != 1 || data[0] != end {
		return errors.New("the plan is incomplete")
	}
	return nil
}
