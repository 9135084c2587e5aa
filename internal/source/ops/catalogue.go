package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source"
	"sluice/internal/store"
	"sluice/internal/textfile"
)

const (
	// A listing reads the catalogue again after fresh, or after retry if there is none yet.
	fresh        = 30 * time.Second
	retry        = 2 * time.Second
	maxCatalogue = 16 << 20
)

// shelf holds the catalogue in use.
type shelf struct {
	db      *store.Store
	current atomic.Pointer[offer]
	// stale is set when the node answers with another digest.
	stale   atomic.Bool
	problem atomic.Pointer[string]

	reading sync.Mutex
	read    time.Time
}

// offer is a catalogue and the tools made from it.
type offer struct {
	catalogue *operation.Catalogue
	tools     *source.Set
	listed    *gate.Catalog
}

// Catalog implements gate.Source. A node that cannot be reached leaves its last catalogue, or only mcp_status.
func (s *Source) Catalog(ctx context.Context, _ *gate.Peer, need gate.Need) (*gate.Catalog, error) {
	have := s.shelf.current.Load()
	if have == nil || need != gate.ToPeek && (have.catalogue.Digest == "" || need == gate.ToList || s.shelf.stale.Load()) {
		if err := s.refresh(ctx); err != nil {
			return nil, err
		}
	}
	return s.shelf.current.Load().listed, nil
}

func (s *Source) refresh(ctx context.Context) error {
	sh := &s.shelf
	sh.reading.Lock()
	defer sh.reading.Unlock()
	have, age := sh.current.Load(), time.Since(sh.read)
	if !sh.stale.Swap(false) && have != nil && (age < retry || age < fresh && have.catalogue.Digest != "") {
		return nil
	}
	cat, err := s.read(ctx)
	if sh.read = time.Now(); err == nil {
		sh.problem.Store(nil)
	} else if have == nil && !s.fromNode() || ctx.Err() != nil {
		return err
	} else if last := sh.problem.Swap(new(err.Error())); last == nil {
		slog.Warn("the ops source cannot read its catalogue", "error", err)
	}
	if cat != nil && (have == nil || cat.Digest != have.catalogue.Digest || len(cat.Operations) != len(have.catalogue.Operations)) {
		sh.current.Store(s.newOffer(cat))
	}
	return nil
}

func (s *Source) fromNode() bool {
	return s.settings.Catalogue == "" && len(s.settings.CatalogueCommand) == 0
}

func (s *Source) read(ctx context.Context) (*operation.Catalogue, error) {
	if s.fromNode() {
		return s.ask(ctx)
	}
	var data []byte
	var err error
	origin := string(s.settings.Catalogue)
	if argv := s.settings.CatalogueCommand; len(argv) > 0 {
		origin = "the catalogue command " + argv[0]
		data, err = printed(ctx, argv)
	} else {
		data, err = textfile.Read(origin, maxCatalogue)
	}
	var cat *operation.Catalogue
	if err == nil {
		cat, err = operation.ParseCatalogue(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	if server := s.server(); server != "" && cat.Node != "" && cat.Node != server {
		return nil, fmt.Errorf("%s is the catalogue of the node %s, not of %s", origin, nostr.Npub(cat.Node), nostr.Npub(server))
	}
	return cat, nil
}

// printed returns what a command prints.
func printed(ctx context.Context, argv []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, w := io.Pipe()
	defer out.Close() //nolint:errcheck // a pipe's never fails
	cmd := exec.CommandContext(ctx, config.ExpandHome(argv[0]), argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = w, os.Stderr, time.Second
	go func() { w.CloseWithError(cmd.Run()) }()
	return textfile.ReadFrom(out, "its output", maxCatalogue)
}

// ask gets the catalogue from a Sluice node. With an error, it returns the last one that the node gave, or an empty one.
func (s *Source) ask(ctx context.Context) (*operation.Catalogue, error) {
	var data []byte
	last := &operation.Catalogue{Node: s.server()}
	if s.shelf.db.Row(`SELECT catalogue FROM nostr_catalogues WHERE server = $1`, s.server()).Scan(&data) == nil {
		if cat, err := operation.ParseCatalogue(data); err == nil {
			last = cat
		}
	}
	request, err := s.newRequest(operation.Call{Tool: operation.CatalogueTool, Digest: last.Digest}, string(s.settings.Actor), true)
	if err != nil {
		return last, err
	}
	// The first answer may have to wait for the node's servers to start.
	w := wait{total: min(s.settings.Timeout.D(), 15*time.Second)}
	if last.Digest != "" {
		w.total = min(w.total, 3*time.Second)
	}
	steps, err := s.follow(ctx, request, w)
	if err != nil {
		return last, err
	}
	phase, content := steps.phase()
	switch reason := rawjson.Text(rawjson.Get(content, "reason")); {
	case reason == operation.Unauthorized:
		return last, fmt.Errorf("the node has granted this key nothing; there, run `sluice node grant %s --scopes SOURCE.read`",
			nostr.Npub(operation.Actor(request)))
	case phase == failed:
		return last, errors.New("the node did not give its catalogue: " + cmp.Or(reason, rawjson.Text(rawjson.Get(content, "error"))))
	case phase != succeeded:
		return last, errors.New("no Sluice node answered; check that it runs, or for a NostrHost node set ops.catalogue or --catalogue")
	case rawjson.Text(rawjson.Get(content, "catalog_digest")) == last.Digest:
		return last, nil
	}
	data = rawjson.Get(content, "result")
	cat, err := operation.ParseCatalogue(data)
	if err != nil {
		return last, err
	}
	return cat, s.shelf.db.Write(func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO nostr_catalogues (server, catalogue) VALUES ($1, $2)
			ON CONFLICT (server) DO UPDATE SET catalogue = excluded.catalogue`, s.server(), data)
	})
}

func (s *Source) newOffer(cat *operation.Catalogue) *offer {
	var tools []source.Tool
	for i := range cat.Operations {
		entry := &cat.Operations[i]
		tool := source.Tool{
			Name: entry.Name, Title: entry.Name, Description: entry.Description, Input: string(entry.Input),
			ReadOnly: entry.Reads(), Destructive: entry.Effect == "destructive" || entry.Effect == "power",
			Run: func(ctx context.Context, c *gate.Admitted) (rawjson.Value, error) { return s.run(ctx, c, cat, entry) },
		}
		if tool.Consent = policy.Unasked; !entry.Reads() {
			tool.Consent, tool.Review = s.consent(string(s.settings.Actor)), s.review
		} else if cat.Node != "" || !mentionsSecret(string(entry.Output)) {
			// A concealed value would not fit a schema that names it.
			tool.Output = objectSchema(entry.Output)
		}
		tools = append(tools, tool)
	}
	tools = append(tools, source.Tool{
		Name: "mcp_status", Description: "Show which relay and keys this adapter uses, and whom it acts for. It contacts nothing.",
		Input: `{"type":"object","properties":{},"additionalProperties":false}`, ReadOnly: true, Idempotent: true,
		Traits: gate.Traits{Consent: policy.Unasked}, Run: s.describe,
	})
	const instructions = "These tools run on another machine, which decides each call. " +
		"A change answers approval_required with an operation_id: follow it with op_status, and do not call again."
	o := &offer{catalogue: cat, tools: source.NewSet(instructions, tools)}
	o.listed, _ = o.tools.Catalog(context.Background(), nil, gate.ToPeek) // a Set's never fails
	o.listed.Provisional = cat.Digest == ""
	return o
}

// objectSchema returns a schema that MCP takes for structured content, or "".
func objectSchema(schema rawjson.Value) string {
	if rawjson.Text(rawjson.Get(schema, "type")) != "object" {
		return ""
	}
	return string(schema)
}

// consent leaves a write to the node, unless the node could take it for an admin's and run it unasked.
func (s *Source) consent(actor string) policy.Consent {
	if s.settings.asAdmin(actor) {
		return policy.AskUnlessNamed
	}
	return policy.Unasked
}

// review is consent for one caller. An approval then covers this node and actor only.
func (s *Source) review(_ context.Context, p *gate.Peer, _ rawjson.Value) (gate.Review, error) {
	actor, _ := s.actor(p)
	detail := merge(member("node", s.server()), member("actor", cmp.Or(actor, s.settings.Agent.Public())))
	return gate.Review{Consent: s.consent(actor), Detail: detail}, nil
}
