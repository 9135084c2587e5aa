package console

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// How many definitions one page lists, and how many it puts up for review.
const toolsPage, changesPage = 100, 20

type toolList struct {
	Sources []string
	// Held counts what waits for review, by source.
	Held    map[string]int
	Source  string
	Changes []change
	// MoreChanges wait behind these.
	MoreChanges int
	Items       []item
	// Total is the number of items, and Next where the next page starts, or 0.
	Total, Next int
}

type change struct {
	pin.Change
	Passages []passage
}

type item struct {
	pin.Summary
	Description string
	ReadOnly    bool
	Labels      []config.Label
}

// sources are those that are configured, and those that were wrapped or are built in.
// listed are the ones that have ever offered anything.
func (v *visit) sources() (all, listed []string, err error) {
	listed, err = v.pins.Sources()
	all = slices.AppendSeq(slices.Clone(listed), maps.Keys(v.gate.Config().Servers))
	slices.Sort(all)
	return slices.Compact(all), listed, err
}

func (v *visit) tools() (p toolList, err error) {
	inbox, err := v.waiting()
	if err != nil {
		return p, err
	}
	var listed []string
	if p.Sources, listed, err = v.sources(); err != nil || len(p.Sources) == 0 {
		return p, err
	}
	p.Source, p.Held = p.Sources[0], map[string]int{}
	for _, held := range slices.Backward(inbox.Drift) {
		p.Source = held.Source
		p.Held[held.Source]++
	}
	if name := v.field("source"); slices.Contains(p.Sources, name) {
		p.Source = name
	} else if name != "" {
		return p, errAbsent
	}
	if !slices.Contains(listed, p.Source) {
		return p, nil
	}
	if p.Held[p.Source] > 0 {
		changes, err := v.pins.Changes(p.Source)
		if err != nil {
			return p, err
		}
		p.MoreChanges = max(0, len(changes)-changesPage)
		for _, c := range changes[:len(changes)-p.MoreChanges] {
			c.Pinned.Definition, c.Offered.Definition = v.gate.Redact(c.Pinned.Definition), v.gate.Redact(c.Offered.Definition)
			p.Changes = append(p.Changes, review(c))
		}
	}
	all, err := v.pins.List(p.Source)
	from, _ := strconv.Atoi(v.field("from"))
	from, p.Total = min(max(from, 0), len(all)), len(all)
	if from+toolsPage < len(all) {
		p.Next = from + toolsPage
	}
	for _, s := range all[from:min(len(all), from+toolsPage)] {
		it := item{Summary: s, ReadOnly: rawjson.IsTrue(rawjson.Get(s.Definition, "annotations", "readOnlyHint"))}
		it.Description, _, _ = strings.Cut(strings.TrimSpace(rawjson.Text(v.gate.Redact(rawjson.Get(s.Definition, "description")))), "\n")
		if server := v.gate.Config().Servers[p.Source]; server != nil && s.Kind == pin.Tool {
			it.Labels = policy.Labels(server, s.Name, s.Definition)
		}
		p.Items = append(p.Items, it)
	}
	return p, err
}

func review(c pin.Change) change {
	out := change{Change: c}
	for _, e := range c.Edits() {
		out.Passages = append(out.Passages, passage{e.Path, diff(e.Old.String(), e.New.String())})
	}
	return out
}

// accept pins the definition whose hash the page showed, or nothing.
func (v *visit) accept() (reply, error) {
	source := v.field("source")
	if source == "" {
		return reply{}, errAbsent
	}
	changes, err := v.pins.Changes(source)
	if err != nil {
		return reply{}, err
	}
	if changes = slices.DeleteFunc(changes, func(c pin.Change) bool { return c.Offered.Hash != v.field("hash") }); len(changes) == 0 {
		return reply{}, pin.ErrMoved
	}
	s := v.desk.Propose("pins accept", pin.Subject(changes))
	word, err := v.signer("sluice pins accept " + gate.ShellWord(source))(s)
	if err != nil {
		return reply{}, err
	}
	if err := v.pins.Accept(changes, v.me.Name, func(tx *store.Tx) (rawjson.Value, error) {
		proof, err := v.desk.Authorize(tx, s, word)
		return rawjson.From(proof), err
	}); err != nil {
		return reply{}, err
	}
	ended, err := v.desk.Repinned(v.me.Name, changes)
	if len(ended) > 0 {
		return done("Pinned. The old definition's standing approval has ended, so its calls ask again."), err
	}
	return done("Pinned."), err
}
