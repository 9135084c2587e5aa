package console

import (
	"bytes"
	"errors"
	"io/fs"
	"net/url"
	"slices"
	"time"

	"sluice/internal/gate"
	"sluice/internal/policy"
	"sluice/internal/receipt"
	"sluice/internal/source/upstream"
)

// logLines is how much of a server's log is shown.
const logLines = 200

type serversPage struct {
	Servers []*health
	// Counting is set until the ledger has been read.
	Counting *progress
}

// health is what the last day of the ledger says of a source. Servers run in
// their hosts' processes, and the ledger is where all of those meet.
type health struct {
	Name, Kind    string
	Calls, Failed int
	Last          time.Time
	LastResult    result
	Held          int
}

// State sums it up in a word.
func (h *health) State() string {
	switch {
	case h.Kind == "disabled":
		return "disabled"
	case h.Held > 0:
		return "drifted"
	case h.LastResult == failed:
		return "failing"
	case h.LastResult == succeeded:
		return "healthy"
	}
	return "idle"
}

func (v *visit) servers() (p serversPage, err error) {
	names, err := v.sources()
	if err != nil {
		return p, err
	}
	byName := map[string]*health{}
	for _, name := range names {
		byName[name] = &health{Name: name, Kind: v.kindOf(name)}
		p.Servers = append(p.Servers, byName[name])
	}
	inbox, err := v.waiting()
	if err != nil {
		return p, err
	}
	for _, held := range inbox.Drift {
		if h := byName[held.Source]; h != nil {
			h.Held++
		}
	}
	p.Counting, _, err = v.tally.each(v.now().Add(-24*time.Hour), func(r *route) bool {
		return byName[r.source] != nil && v.me.seesCall(r.caller, r.owner)
	}, func(r *route, c *counted) {
		if c.result != succeeded && c.result != failed {
			return
		}
		h := byName[r.source]
		h.Calls, h.Last, h.LastResult = h.Calls+1, time.Unix(int64(c.time), 0), c.result
		if c.result == failed {
			h.Failed++
		}
	})
	return p, err
}

func (v *visit) kindOf(source string) string {
	switch server := v.gate.Config().Servers[source]; {
	case server == nil && v.gate.Has(source):
		return "built in"
	case server == nil:
		return "not in sluice.yaml"
	case server.Disabled:
		return "disabled"
	case server.URL != "":
		return "remote"
	}
	return "local"
}

type serverPage struct {
	Name, Kind string
	Mounted    bool
	Log        string
	Receipt    *receipt.Verified
	// ReceiptFile is the receipt as kept, and Problem why one does not verify.
	ReceiptFile, Problem string
}

func (v *visit) server() (p serverPage, err error) {
	p.Name = v.field("source")
	if names, err := v.sources(); err != nil || !slices.Contains(names, p.Name) {
		return p, errors.Join(err, errAbsent)
	}
	p.Kind, p.Mounted = v.kindOf(p.Name), v.gate.Has(p.Name)
	log, err := upstream.ReadLog(v.state.Home, p.Name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return p, err
	}
	lines := slices.Collect(bytes.Lines(log))
	p.Log = string(bytes.Join(lines[max(0, len(lines)-logLines):], nil))

	receipts, err := receipt.List(v.store, v.ledger.FirstKey())
	if err != nil {
		p.Problem = err.Error()
	}
	i := slices.IndexFunc(receipts, func(r *receipt.Verified) bool { return r.Source == p.Name })
	if i < 0 {
		return p, nil
	}
	file, err := receipt.Kept(v.store, p.Name)
	p.Receipt, p.ReceiptFile = receipts[i], string(file)
	return p, err
}

// check starts a server and lists it, as `sluice tools` does.
func (v *visit) check() (reply, error) {
	source, start := v.field("source"), time.Now()
	reports := v.gate.Survey(v.r.Context(), &gate.Peer{Caller: &policy.Caller{Name: "local", Front: "cli"}, Sources: []string{source}})
	if len(reports) == 0 {
		return reply{}, errAbsent
	}
	out := done("The server answers: %d tools in %s.", len(reports[0].Tools), micros(time.Since(start).Microseconds()))
	out.Next = "/servers/detail?source=" + url.QueryEscape(source)
	return out, reports[0].Err
}
