package console

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"sluice/internal/gate"
	"sluice/internal/policy"
	"sluice/internal/receipt"
	"sluice/internal/source/upstream"
)

const (
	// logLines is how much of a server's log is shown.
	logLines = 200
	// failingStreak is above one, since a sound server also answers errors: a file that is not there, say.
	failingStreak = 3
)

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
	// Streak is how many of the last calls failed, and Held how many definitions wait for review.
	Streak, Held int
	Listed       bool
	// Complaint is Sluice's note about the server, if its log ends in one that no call has followed.
	Complaint string
}

// State sums it up in a word.
func (h *health) State() string {
	switch {
	case h.Kind == "disabled":
		return "disabled"
	case h.Complaint != "", h.Streak >= failingStreak:
		return "failing"
	case h.Held > 0:
		return "drifted"
	case h.Calls > 0:
		return "healthy"
	case !h.Listed:
		return "not started"
	}
	return "idle"
}

func (v *visit) servers() (p serversPage, err error) {
	names, listed, err := v.sources()
	if err != nil {
		return p, err
	}
	byName := map[string]*health{}
	for _, name := range names {
		byName[name] = &health{Name: name, Kind: v.kindOf(name), Listed: slices.Contains(listed, name)}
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
	since := v.now().Add(-24 * time.Hour)
	p.Counting, _, err = v.tally.each(since, func(r *route) bool {
		return byName[r.source] != nil && v.me.seesCall(r.caller, r.owner)
	}, func(r *route, c *counted) {
		if c.result != succeeded && c.result != failed {
			return
		}
		h := byName[r.source]
		if h.Calls, h.Last = h.Calls+1, time.Unix(int64(c.time), 0); c.result == failed {
			h.Failed, h.Streak = h.Failed+1, h.Streak+1
		} else {
			h.Streak = 0
		}
	})
	for _, h := range p.Servers {
		if v.me.Is(Admin) {
			h.Complaint = complaint(upstream.LogPath(v.state.Home, h.Name), h.Last, since)
		}
	}
	return p, err
}

// complaint returns a log's last line, if that is a note of Sluice's about a fault, and newer than both times.
func complaint(path string, lastCall, since time.Time) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close() //nolint:errcheck // it is only read
	info, err := file.Stat()
	if err != nil || info.ModTime().Before(lastCall.Add(time.Second)) || info.ModTime().Before(since) {
		return ""
	}
	tail := make([]byte, min(info.Size(), 2<<10))
	n, _ := file.ReadAt(tail, info.Size()-int64(len(tail)))
	text := strings.TrimSuffix(string(tail[:n]), "\n")
	text = text[strings.LastIndexByte(text, '\n')+1:]
	note, ours := strings.CutPrefix(text[min(len(text), len(time.DateTime)):], " sluice: ")
	if !ours || strings.HasPrefix(note, "stopping:") || strings.HasPrefix(note, "restarting:") {
		return ""
	}
	return note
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
	if names, _, err := v.sources(); err != nil || !slices.Contains(names, p.Name) {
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
	return done("The server answers: %d tools in %s.", len(reports[0].Tools), micros(time.Since(start).Microseconds())), reports[0].Err
}
