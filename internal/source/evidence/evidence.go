// Package evidence is the built-in source for a signed notebook, in Sluice's own
// store or at another service: eight tools that read and four that contribute.
package evidence

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"sluice/internal/config"
	"sluice/internal/evidence/client"
	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/notebook"
	"sluice/internal/evidence/reader"
	"sluice/internal/evidence/service"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source"
)

// Name is the source's name.
const Name = "evidence"

// Connection is the way to the service that the settings name.
type Connection struct {
	*client.Client
	Library reader.Library
	// Where names the service for a person.
	Where string

	settings config.Evidence
	state    *home.State
}

// Connect takes settings from Resolve. It sends nothing.
func Connect(settings config.Evidence, state *home.State) *Connection {
	if settings.Origin != "" {
		c := client.New(settings.Origin, settings.Token, nil)
		return &Connection{c, c, settings.Origin, settings, state}
	}
	n := notebook.Open(state.Store, state.Ledger, state.Keys)
	return &Connection{client.New(service.LocalOrigin, "", service.Local(n)), n, "the notebook in Sluice's own store", settings, state}
}

// Author returns who signs for a caller: the configured key, or else one of the caller's own.
func (c *Connection) Author(caller string) (author haidaa.Author, err error) {
	if author.Actor = c.settings.Actor; c.settings.Key == "" {
		author.Key = c.state.Keys.Ed25519("evidence author " + caller)
	} else {
		author.Key, err = readKey(string(c.settings.Key))
	}
	return author, err
}

// Source offers the contribution tools only to callers on this machine's stdio or command line.
type Source struct {
	*source.Set
	all, readOnly *gate.Catalog
	where         string
}

// Destination tells the person who approves a call where it goes.
func (s *Source) Destination() string { return s.where }

// New returns the source. capped bounds each result for anonymous callers over HTTP.
func New(c *Connection, capped bool) (*Source, error) {
	tools := c.readTools(capped)
	reads := len(tools)
	if c.settings.Contribute {
		box := outbox(cmp.Or(string(c.settings.Outbox), filepath.Join(c.state.Home.StateDir, "evidence-outbox")))
		if _, err := c.Author(""); err != nil {
			return nil, err
		} else if err := box.prepare(); err != nil {
			return nil, err
		}
		tools = append(tools, (&contributor{c, drafts{c.state.Store, c.state.Keys.Box("evidence drafts")}, box}).tools()...)
	}
	s := &Source{where: c.Where, Set: source.NewSet("A notebook of signed claims, methods and observations. Search it before you repeat work, and cite records by event_id."+reader.Warning, tools)}
	s.all, _ = s.Set.Catalog(context.Background(), nil, gate.ToList) // a Set never fails
	for i := range s.all.Tools {
		if t := &s.all.Tools[i]; slices.Contains(t.Labels, config.Untrusted) {
			t.Definition = rawjson.Set(t.Definition, rawjson.Value("true"), "annotations", "untrustedContentHint")
		}
	}
	s.readOnly = &gate.Catalog{Tools: s.all.Tools[:reads], Instructions: s.all.Instructions, Capabilities: s.all.Capabilities}
	return s, nil
}

// Catalog implements gate.Source. The gate admits no call to a tool outside the peer's catalog.
func (s *Source) Catalog(_ context.Context, p *gate.Peer, _ gate.Need) (*gate.Catalog, error) {
	if p.Caller != nil && (p.Caller.Front == "stdio" || p.Caller.Front == "cli") {
		return s.all, nil
	}
	return s.readOnly, nil
}

func (c *Connection) readTools(capped bool) []source.Tool {
	none := reader.Object(nil)
	tools := []source.Tool{
		{
			Name: "haidaa_status", Title: "Evidence service status", Input: none, Run: answering(capped, c.status),
			Description: "Report the evidence service's health and capabilities, and whether enrollment is open. Enrolling cannot be done through these tools." + reader.Warning,
		},
		{
			Name: "haidaa_scan_public_graph", Title: "Load the published records",
			Description: "Load one whole snapshot of the published records and count them. It fails rather than return a part." + reader.Warning,
			Input:       reader.Object(nil, fmt.Sprintf(`"page_budget":{"type":"integer","minimum":1,"maximum":%d,"description":"The most pages to ask a remote service for."}`, client.MaxPages)),
			Run: answering(capped, func(ctx context.Context, a struct {
				Pages int `json:"page_budget"`
			}) (reader.Answer, error) {
				return reader.Scan(ctx, c.Library, a.Pages)
			}),
		},
	}
	for _, k := range reader.Contracts() {
		tools = append(tools, source.Tool{
			Name: k.Name, Title: k.Title, Description: k.Description, Input: string(k.Input),
			OpenWorld: k.Name == reader.SearchProjects && c.settings.Origin != "", // the only read that sends the caller's words out
			Run:       answering(capped, func(ctx context.Context, a reader.Args) (reader.Answer, error) { return k.Run(ctx, c.Library, a) }),
		})
	}
	tools = append(tools,
		source.Tool{
			Name: "haidaa_verify_receipt", Title: "Verify a receipt", Run: answering(capped, verifyReceipt),
			Description: "Run the seven checks on an admission receipt, offline. It cannot pass without a trusted_context, which must not come from the receipt itself. " +
				"A pass shows admission only, and does not cover the author's signature." + reader.Warning,
			Input: reader.Object([]string{"receipt_json"}, `"receipt_json":{"type":"string","description":"The receipt's envelope as raw JSON text."}`,
				`"trusted_context":`+reader.Object([]string{"server_key_id", "namespace_id"}, `"server_key_id":{"type":"string"},"namespace_id":{"type":"string"}`,
					`"predecessor":`+reader.Object([]string{"sequence", "receipt_hash"},
						`"sequence":{"type":"string","description":"Leave predecessor out to expect sequence 1."},"receipt_hash":{"type":"string"}`))),
		},
		source.Tool{
			Name: "haidaa_network_summary", Title: "Evidence summary", Input: none, Run: answering(capped, c.network),
			Description: "Show the service's public counts and most recent records." + reader.Warning,
		})
	for i := range tools {
		t := &tools[i]
		t.ReadOnly, t.Idempotent = true, true
		t.Traits = gate.Traits{Labels: []config.Label{config.Untrusted}, Consent: policy.Unasked, Signed: t.Name == reader.GetEvent}
	}
	return tools
}

func answering[Args any](capped bool, read func(context.Context, Args) (reader.Answer, error)) source.Func {
	return source.With(func(ctx context.Context, _ *gate.Admitted, a Args) (rawjson.Value, error) {
		answer, err := read(ctx, a)
		if err != nil {
			return nil, err
		}
		result := mcp.JSONResult(answer.JSON())
		if capped && len(result) > reader.MaxResult {
			return nil, reader.ErrTooLarge
		}
		return result, nil
	})
}

// contributed presents a reply whose layout is the service's own choice.
func contributed(reply rawjson.Value) rawjson.Value {
	clipped, cut := reader.Clip(reply, reader.ShortText)
	return fmt.Appendf(nil, `{"contributed":%s,"truncated":%s}`, clipped, rawjson.From(cut))
}

func (c *Connection) status(ctx context.Context, _ struct{}) (reader.Answer, error) {
	var replies rawjson.Value
	for _, route := range [][2]string{{"health", "/health"}, {"capabilities", "/v0/capabilities"}, {"enrollment", "/v0/enrollment"}} {
		reply, err := c.Public(ctx, route[1])
		if err != nil {
			return reader.Answer{}, err
		}
		replies = rawjson.Set(replies, reply, route[0])
	}
	enrollment := rawjson.Get(replies, "enrollment")
	open := rawjson.IsTrue(rawjson.Get(enrollment, "enrollment", "enabled")) || rawjson.IsTrue(rawjson.Get(enrollment, "enabled"))
	return reader.Answer{Data: rawjson.Set(rawjson.Set(contributed(replies), rawjson.Quote(c.Where), "service"), rawjson.From(open), "enrollment_open")}, nil
}

func (c *Connection) network(ctx context.Context, _ struct{}) (reader.Answer, error) {
	reply, err := c.Public(ctx, "/public/network")
	return reader.Answer{Data: contributed(reply), Snapshot: client.SnapshotIn(reply)}, err
}

func verifyReceipt(_ context.Context, a struct {
	Receipt string          `json:"receipt_json"`
	Trusted *haidaa.Context `json:"trusted_context"`
}) (reader.Answer, error) {
	origin := "none"
	if a.Trusted != nil {
		if err := a.Trusted.Check(); err != nil {
			return reader.Answer{}, err
		}
		origin = "caller_supplied"
	}
	verification := rawjson.From(haidaa.VerifyReceipt([]byte(a.Receipt), a.Trusted))
	return reader.Answer{Data: rawjson.Set(verification, rawjson.Quote(origin), "trusted_context_source")}, nil
}
