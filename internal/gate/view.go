package gate

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// view is a catalog checked against the pins, in one epoch and under one setup.
type view struct {
	epoch   int64
	setup   *setup
	mount   *Mount
	catalog *Catalog
	listing *pin.Listing
	// announce says that a host will list this, and so the person may otherwise not hear of what it lacks.
	announce bool

	tools, prompts []*Offer
	instructions   string
	byName         map[offerKey]*Offer
	byMergedName   map[offerKey]*Offer
}

type offerKey struct {
	kind pin.Kind
	name string
}

// Offer is a tool or prompt that a source offers, and where it stands.
type Offer struct {
	*policy.Tool
	State pin.State
	// Reason says why it is held back, unless it is pinned.
	Reason     string
	MergedName string

	kind         pin.Kind
	traits       Traits
	mirrors      []mcp.Mirror
	outputSchema rawjson.Value
	appOnly      bool
	mark         uint64
	// shown holds the definition as listed, by endpoint and era.
	shown [2][2]func() rawjson.Value
}

var markSeed = maphash.MakeSeed()

// view returns what a source offers p, checked against the pins.
func (g *Gate) view(ctx context.Context, s *setup, m *Mount, p *Peer, need Need) (*view, error) {
	catalog, err := m.Tools.Catalog(ctx, p, need)
	if errors.Is(err, ErrNotUp) && need.Lists() {
		catalog, err = g.catalogFromPins(m, p.Client.Profile)
	} else if _, ok := errors.AsType[*SignIn](err); ok && need.Lists() && p.Client != plainClient {
		// A host keeps the tools, so that a call can say how to sign in.
		if pinned, unknown := g.catalogFromPins(m, p.Client.Profile); unknown == nil {
			catalog, err = pinned, nil
		}
	}
	if err != nil {
		return nil, err
	}
	if v := catalog.view.Load(); v != nil && v.epoch == g.store.Epoch() && v.setup == s {
		return v, nil
	} else if v == nil && p.Merged && need.Lists() && catalog.Relist != nil {
		return g.firstView(s, m, p, catalog)
	}
	return g.newView(s, m, catalog, need)
}

// checkWait is how long a merged list waits for a first check, which may start the server again.
const checkWait = 2 * time.Second

// firstView is newView, but lists the source from its pins if that is slow.
func (g *Gate) firstView(s *setup, m *Mount, p *Peer, catalog *Catalog) (*view, error) {
	checked := make(chan struct{})
	go func() {
		defer close(checked)
		if _, err := g.newView(s, m, catalog, ToList); err == nil {
			g.changed()
		}
	}()
	select {
	case <-checked:
	case <-time.After(checkWait):
		var err error
		if catalog, err = g.catalogFromPins(m, p.Client.Profile); err != nil {
			return nil, err
		}
	}
	return g.newView(s, m, catalog, ToList)
}

func (g *Gate) newView(s *setup, m *Mount, catalog *Catalog, need Need) (*view, error) {
	catalog.viewing.Lock()
	defer catalog.viewing.Unlock()
	last, epoch := catalog.view.Load(), g.store.Epoch()
	if last != nil && last.setup != s {
		last = nil
	} else if last != nil && last.epoch == epoch {
		return last, nil
	}
	v := &view{epoch: epoch, setup: s, mount: m, catalog: catalog, announce: need.Lists(), byName: map[offerKey]*Offer{}, byMergedName: map[offerKey]*Offer{}}
	if err := g.check(v, last); err != nil {
		return nil, fmt.Errorf("the pins of %s cannot be checked: %w", m.Name, err)
	}
	catalog.view.Store(v)
	return v, nil
}

// Items returns the part of a catalog that is pinned. Of two with one name, the first counts.
func (c *Catalog) Items() []pin.Item {
	var items []pin.Item
	seen := map[offerKey]bool{}
	add := func(kind pin.Kind, definition rawjson.Value) {
		if key := (offerKey{kind, rawjson.Text(rawjson.Get(definition, "name"))}); key.name != "" && !seen[key] {
			seen[key], items = true, append(items, pin.NewItem(kind, key.name, definition))
		}
	}
	for _, t := range c.Tools {
		add(pin.Tool, t.Definition)
	}
	for _, definition := range c.Prompts {
		add(pin.Prompt, definition)
	}
	if c.Instructions != "" {
		items = append(items, pin.NewItem(pin.Instructions, "", rawjson.Quote(c.Instructions)))
	}
	return items
}

// ownText reports whether the source's definitions come from the binary or sluice.yaml, and so need no review.
func (m *Mount) ownText() bool {
	return m.Builtin && !m.Foreign || m.Server != nil && len(m.Server.Operations) > 0
}

func (v *view) newListing() *pin.Listing {
	m, c := v.mount, v.catalog
	l := &pin.Listing{Source: m.Name, Items: c.Items(), Builtin: m.ownText(), Profile: c.Profile, Partial: c.fromPins}
	if m.Server != nil {
		l.Signing = m.Server.Signing
	}
	if c.Relist != nil {
		l.Relist = func(profile string) ([]pin.Item, error) {
			other, err := c.Relist(profile)
			if err != nil {
				return nil, err
			}
			return other.Items(), nil
		}
	}
	return l
}

// check fills in v. It keeps those offers of the last view that still stand, with what they have cached.
func (g *Gate) check(v, last *view) error {
	m := v.mount
	if last != nil {
		v.listing = last.listing
	} else if v.listing = v.newListing(); !v.catalog.fromPins {
		if err := g.desk.Seen(m.Name, m.Target); err != nil {
			return err
		}
	}
	statuses, err := g.statuses(v)
	if err != nil {
		return err
	}
	traits := map[string]Traits{}
	if m.Builtin || m.ownText() {
		for _, t := range v.catalog.Tools {
			traits[rawjson.Text(rawjson.Get(t.Definition, "name"))] = t.Traits
		}
	}
	heldBack := 0
	for i, item := range v.listing.Items {
		status, key := statuses[i], offerKey{item.Kind, item.Name}
		if item.Kind == pin.Instructions {
			v.instructions = rawjson.Text(status.Definition)
			continue
		}
		if item.Kind == pin.Tool && m.Server != nil && !m.Server.Offers(item.Name) {
			continue
		}
		var o *Offer
		if last != nil {
			o = last.byName[key]
		}
		if o == nil || o.State != status.State || o.Reason != status.Reason || string(o.Provenance) != string(status.Provenance) {
			if o = g.newOffer(m, item, status, traits[item.Name]); status.State != pin.Pinned {
				heldBack++
			}
		}
		if v.byName[key] = o; item.Kind == pin.Tool {
			v.tools = append(v.tools, o)
		} else {
			v.prompts = append(v.prompts, o)
		}
		if merged := (offerKey{item.Kind, o.MergedName}); v.byMergedName[merged] == nil {
			v.byMergedName[merged] = o
		}
	}
	if heldBack > 0 && v.announce {
		slog.Warn("definitions are held back for review", "source", m.Name, "count", heldBack, "review", g.command("pins", "diff", m.Name))
	}
	return nil
}

func (g *Gate) statuses(v *view) (statuses []pin.Status, err error) {
	if !v.catalog.Provisional {
		if statuses, err = g.pins.Reconcile(v.setup.config.Pins, v.listing); err == nil {
			v.holdToLock(statuses)
		}
		return statuses, err
	}
	for _, item := range v.listing.Items {
		statuses = append(statuses, pin.Status{State: pin.Pinned, Definition: item.Definition})
	}
	return statuses, nil
}

func (g *Gate) newOffer(m *Mount, item pin.Item, status pin.Status, traits Traits) *Offer {
	o := &Offer{
		Tool:  &policy.Tool{Source: m.Source, Name: item.Name, Hash: item.Hash, Definition: status.Definition, Provenance: status.Provenance, Consent: traits.Consent},
		State: status.State, Reason: status.Reason, MergedName: mcp.MergedName(m.prefix, item.Name), kind: item.Kind, traits: traits,
	}
	o.mark = maphash.String(markSeed, o.MergedName+item.Hash+string(o.State))
	if o.State != pin.Pinned {
		o.Definition = g.stub(o)
	}
	// A hint spelled out at its default is no drift, so both spellings count: neither can shed a label.
	o.Labels = slices.Concat(traits.Labels, policy.Labels(m.Server, item.Name, status.Definition), policy.Labels(m.Server, item.Name, item.Definition))
	o.Labels = slices.Compact(slices.Sorted(slices.Values(o.Labels)))
	o.ReadOnly = item.Kind != pin.Tool || rawjson.IsTrue(rawjson.Get(o.Definition, "annotations", "readOnlyHint"))
	o.mirrors, _ = mcp.Mirrors(rawjson.Get(o.Definition, "inputSchema")) // where they matter, a tool with bad ones is not offered
	o.outputSchema = rawjson.Get(o.Definition, "outputSchema")
	visibility := slices.Collect(rawjson.Elements(rawjson.Get(o.Definition, "_meta", "ui", "visibility")))
	o.appOnly = visibility != nil && !slices.ContainsFunc(visibility, func(v rawjson.Value) bool { return rawjson.Text(v) == "model" })
	for merged := range 2 {
		for modern := range 2 {
			o.shown[merged][modern] = sync.OnceValue(func() rawjson.Value { return g.show(o, merged == 1, modern == 1) })
		}
	}
	return o
}

// unreviewed reports whether all that the source offers has yet to be seen by a person, as in strict mode.
func (v *view) unreviewed() bool {
	for _, o := range v.byName {
		if o.State == pin.Pinned || o.State == pin.Drifted {
			return false
		}
	}
	return len(v.byName) > 0
}

// Shown returns the definition as a host on the source's own endpoint gets it.
func (o *Offer) Shown() rawjson.Value { return o.shown[0][1]() }

// stub stands in a list for a definition that has changed. None of the new text is in it.
func (g *Gate) stub(o *Offer) rawjson.Value {
	stub := rawjson.Set(rawjson.Set(nil, rawjson.Quote(o.Name), "name"), rawjson.Quote(g.quarantine(o).Message), "description")
	if o.kind == pin.Tool {
		stub = rawjson.Set(stub, rawjson.Value(`{"type":"object"}`), "inputSchema")
	}
	return stub
}

func (g *Gate) show(o *Offer, merged, modern bool) rawjson.Value {
	definition := o.Definition
	if merged {
		definition = rawjson.Set(definition, rawjson.Quote(o.MergedName), "name")
	}
	if output := rawjson.Get(definition, "outputSchema"); !modern && output != nil && rawjson.Text(rawjson.Get(output, "type")) != "object" {
		definition = rawjson.Delete(definition, "outputSchema") // a legacy host would refuse the whole list
	}
	return g.Redact(definition)
}

// sleeping is a source's catalog as its pins gave it in one epoch.
type sleeping struct {
	epoch   int64
	catalog *Catalog
}

func (g *Gate) catalogFromPins(m *Mount, profile string) (*Catalog, error) {
	epoch := g.store.Epoch()
	if last, ok := m.asleep.Load(profile); ok && last.(sleeping).epoch == epoch {
		return last.(sleeping).catalog, nil
	}
	items, err := g.pins.Pinned(m.Name, profile)
	if err != nil {
		return nil, err
	} else if len(items) == 0 {
		return nil, ErrNotUp
	}
	c := &Catalog{Profile: profile, fromPins: true}
	for _, item := range items {
		switch item.Kind {
		case pin.Tool:
			c.Tools = append(c.Tools, Tool{Definition: item.Definition})
		case pin.Prompt:
			c.Prompts = append(c.Prompts, item.Definition)
		case pin.Instructions:
			c.Instructions = rawjson.Text(item.Definition)
		case pin.App:
		}
	}
	m.asleep.Store(profile, sleeping{epoch, c})
	return c, nil
}
