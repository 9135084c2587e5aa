package gate

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

var listMembers = map[string]string{
	"tools/list": "tools", "prompts/list": "prompts", "resources/list": "resources", "resources/templates/list": "resourceTemplates",
}

// IsList reports whether Gate.List serves a method.
func IsList(method string) bool {
	return strings.HasSuffix(method, "/list") && listMembers[method] != ""
}

// List is what a host gets for a list method.
type List struct {
	// TTL is how long the host may keep it.
	TTL time.Duration
	// Mark differs when the list does.
	Mark uint64

	member string
	items  []rawjson.Value
}

// Result returns the list as a method's result.
func (l *List) Result() rawjson.Value {
	return append(rawjson.AppendArray([]byte(`{"`+l.member+`":`), l.items), '}')
}

func (l *List) add(item rawjson.Value, mark uint64) {
	l.items, l.Mark = append(l.items, item), l.Mark*31+mark
}

// mountsOf returns the sources on a peer's endpoint.
func (s *setup) mountsOf(p *Peer) []*Mount {
	return slices.DeleteFunc(slices.Clone(s.mounts), func(m *Mount) bool {
		return !p.reaches(m.Name) || p.Endpoint != m.Name && (p.Endpoint != "" || m.Apart)
	})
}

// sideBySide calls f for each source at once, so that a slow one holds up no other.
func sideBySide[T any](mounts []*Mount, f func(*Mount) (T, error)) ([]T, []error) {
	results, errs := make([]T, len(mounts)), make([]error, len(mounts))
	var wg sync.WaitGroup
	for i, m := range mounts {
		if i < len(mounts)-1 {
			wg.Go(func() { results[i], errs[i] = f(m) })
		} else {
			results[i], errs[i] = f(m)
		}
	}
	wg.Wait()
	return results, errs
}

// views returns the views of the sources that are up. On a source's own endpoint, its failure is the error.
func (g *Gate) views(ctx context.Context, s *setup, p *Peer, need Need) ([]*view, error) {
	if p.Valid != nil {
		if err := p.Valid(); err != nil {
			return nil, err
		}
	}
	views, errs := sideBySide(s.mountsOf(p), func(m *Mount) (*view, error) { return g.view(ctx, s, m, p, need) })
	if err := errors.Join(errs...); p.Endpoint != "" && err != nil {
		return nil, g.masked(err)
	} else if p.Endpoint != "" && len(views) == 0 {
		return nil, errors.New("the source " + p.Endpoint + " is no longer configured")
	}
	return slices.DeleteFunc(views, func(v *view) bool { return v == nil }), nil
}

// List returns what a host may see of one kind. A quarantined definition is a
// stub, and one that no call could pass is left out.
func (g *Gate) List(ctx context.Context, p *Peer, method string) (*List, error) {
	if strings.HasPrefix(method, "resources/") {
		return g.listResources(ctx, p, method)
	}
	return g.list(ctx, p, method, ToList)
}

// Mark returns what List's Mark would be, from what is at hand.
func (g *Gate) Mark(ctx context.Context, p *Peer, method string) uint64 {
	list, err := g.list(ctx, p, method, ToPeek)
	if err != nil {
		return 0
	}
	return list.Mark
}

func (g *Gate) list(ctx context.Context, p *Peer, method string, need Need) (*List, error) {
	s := g.setup.Load()
	views, err := g.views(ctx, s, p, need)
	if err != nil {
		return nil, err
	}
	list := &List{member: listMembers[method]}
	merged, modern := index(p.Endpoint == ""), index(p.Client.Modern)
	compact := p.Endpoint == "" && s.config.Code != nil && s.config.Code.Compact
	apps, canHold := p.Client.Has("extensions", mcp.ExtensionApps), false
	for i, v := range views {
		if i == 0 || v.catalog.TTL < list.TTL {
			list.TTL = v.catalog.TTL
		}
		switch method {
		case "prompts/list":
			for _, o := range v.prompts {
				if o.State == pin.Pinned || o.State == pin.Drifted {
					list.add(o.shown[merged][modern](), o.mark)
				}
			}
		case "tools/list":
			_, decidesElsewhere := v.mount.Tools.(Operations)
			list.items = slices.Grow(list.items, len(v.tools)+len(operationTools))
			for _, o := range v.tools {
				listed, mayAsk := o.listed(s, p.Caller)
				if listed = listed && (apps || !o.appOnly); listed && (!compact || o.traits.Compact) {
					list.add(o.shown[merged][modern](), o.mark)
				}
				canHold = canHold || listed && (mayAsk || decidesElsewhere)
			}
		default: // resources are not pinned, so only which sources are up can change them here
			if rawjson.Get(v.catalog.Capabilities, "resources") != nil {
				list.Mark += maphash.String(markSeed, v.mount.Name)
			}
		}
	}
	for _, t := range operationTools {
		if canHold && (p.Endpoint == "" || views[0].byName[offerKey{pin.Tool, t.name}] == nil) {
			list.add(rawjson.Value(t.definition), 1)
		}
	}
	return list, nil
}

// listed reports whether a caller sees a tool. Even the name of one that was never trusted is the server's text.
func (o *Offer) listed(s *setup, caller *policy.Caller) (listed, mayAsk bool) {
	if o.State != pin.Pinned {
		return o.State == pin.Drifted, false
	}
	return s.policy.Listing(caller, o.Tool)
}

func index(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Tools returns the pinned tools that p can see, on whichever endpoint. They
// are the same pointers while nothing changes. With no Caller, policy hides none.
func (g *Gate) Tools(ctx context.Context, p *Peer) ([]*policy.Tool, error) {
	s, all := g.setup.Load(), *p.complete()
	all.Endpoint = ""
	views, err := g.views(ctx, s, &all, ToRecall)
	var tools []*policy.Tool
	for _, v := range views {
		for _, o := range v.tools {
			if listed, _ := o.listed(s, all.Caller); o.State == pin.Pinned && !o.appOnly && (listed || p.Caller == nil) {
				tools = append(tools, o.Tool)
			}
		}
	}
	return tools, err
}

// Report is how one source stands, for a person.
type Report struct {
	Source policy.Source
	// Err says why it offers nothing.
	Err   error
	Tools []*Offer
}

// Survey starts every source that p reaches, and reports on each.
func (g *Gate) Survey(ctx context.Context, p *Peer) []Report {
	s, p := g.setup.Load(), p.complete()
	mounts := slices.DeleteFunc(slices.Clone(s.mounts), func(m *Mount) bool { return !p.reaches(m.Name) })
	reports, errs := sideBySide(mounts, func(m *Mount) (Report, error) {
		v, err := g.view(ctx, s, m, p, ToCall)
		if err != nil {
			return Report{Source: m.Source}, err
		}
		return Report{Source: m.Source, Tools: v.tools}, nil
	})
	for i, err := range errs {
		if _, signIn := errors.AsType[*SignIn](err); signIn {
			reports[i].Err = &SignIn{Message: g.masked(err).Error()}
		} else if err != nil {
			reports[i].Err = g.masked(err)
		}
	}
	return reports
}

// Outlook says what would become of a caller's calls to a tool: "allow",
// "ask", "deny", "quarantined", or "depends" on the arguments.
func (g *Gate) Outlook(caller *policy.Caller, o *Offer) string {
	s := g.setup.Load()
	verdict := s.policy.Decide(&policy.Action{Caller: caller, Method: toolsCall, Tool: o.Tool, Args: mcp.Empty, Time: time.Now()})
	switch listed, _ := o.listed(s, caller); {
	case o.State != pin.Pinned:
		return "quarantined"
	case !listed:
		return "deny"
	case verdict.Effect == policy.Deny:
		return "depends"
	case verdict.Effect == policy.Allow:
		return "allow"
	}
	a := g.newAdmitted(ToolCall(&Peer{Caller: caller}, o.Source.Name, o.Name, mcp.Empty))
	a.offer, a.action.Tool, a.verdict = o, o.Tool, verdict
	if a.findApproval() == nil && a.grant != nil && a.grant.Spend == nil {
		return "allow"
	}
	return "ask"
}
