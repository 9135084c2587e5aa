package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
)

// Namespace returns the one that the service advertises.
func (c *Client) Namespace(ctx context.Context) (string, error) {
	capabilities, err := c.Public(ctx, "/v0/capabilities")
	namespace := Seek(capabilities, haidaa.IsUUID, "namespace_id", "pilot_namespace_id", "pilot_namespace", "namespace")
	if err == nil && namespace == "" {
		err = errors.New("the service advertises no namespace; set evidence.namespace or HAIDAA_NAMESPACE_ID")
	}
	return namespace, err
}

// CheckSchema refuses a service whose schema and constraints are neither Sluice's own nor those with the accepted digest.
func (c *Client) CheckSchema(ctx context.Context, accepted string) error {
	live, err := c.Public(ctx, "/v0/schema")
	if err != nil {
		return err
	}
	const domain = "sluice/evidence-schema/v1"
	if digest := rawjson.Digest(domain, live); digest != cmp.Or(accepted, rawjson.Digest(domain, haidaa.Schema())) {
		return fmt.Errorf("schema_mismatch: the schema at %s/v0/schema differs from the pinned one, so nothing is sent. "+
			"A person who has read it can pin it in sluice.yaml with evidence: {schema: %q}", c.origin, digest)
	}
	return nil
}

// Submit posts a signed event, and returns its receipt.
func (c *Client) Submit(ctx context.Context, namespace string, envelope rawjson.Value) (rawjson.Value, error) {
	reply, err := c.do(ctx, "/v0/namespaces/"+namespace+"/events", envelope, c.bearer)
	if err != nil {
		return nil, err
	}
	receipt := rawjson.Get(reply, "receipt")
	if err := haidaa.CheckReceiptOf(text(envelope, "event_id"), receipt); err != nil {
		return nil, invalid("%v", err)
	} else if text(receipt, "body", "namespace_id") != namespace {
		return nil, invalid("the receipt is for another namespace")
	}
	return receipt, nil
}

// Log returns a page of a namespace's private log.
func (c *Client) Log(ctx context.Context, namespace string, after, limit int) (rawjson.Value, error) {
	return c.do(ctx, fmt.Sprintf("/v0/namespaces/%s/events?after=%d&limit=%d", namespace, after, cmp.Or(limit, reader.DefaultLimit)), nil, c.bearer)
}

// AsMember gets a route under /v0/projects with a signed read.
func (c *Client) AsMember(ctx context.Context, author haidaa.Author, path string) (rawjson.Value, error) {
	return c.do(ctx, "/v0/projects"+path, nil, func(r *http.Request) { author.SignRead(r, c.origin) })
}

// Start starts a project.
func (c *Client) Start(ctx context.Context, author haidaa.Author, project string, action haidaa.Action) error {
	return c.command(ctx, author.Command(c.origin, project, haidaa.ZeroHash, action), c.bearer)
}

// Act sends a project the command that action makes of its entry. If another
// member's command gets in first, this one has not run, and is made afresh.
func (c *Client) Act(ctx context.Context, author haidaa.Author, project string, action func(entry rawjson.Value) haidaa.Action) error {
	for try := 0; ; try++ {
		entry, err := c.AsMember(ctx, author, "/"+project+"/entry")
		if err != nil {
			return err
		}
		head := Seek(entry, haidaa.IsHash, "head_hash", "expected_head", "head")
		if head == "" {
			return invalid("the project's entry names no head")
		}
		err = c.command(ctx, author.Command(c.origin, project, head, action(entry)))
		if !errors.Is(err, haidaa.ErrProjectRestart) || try == 4 {
			return err
		}
	}
}

func (c *Client) command(ctx context.Context, envelope rawjson.Value, credentials ...func(*http.Request)) error {
	_, err := haidaa.ParseCommand(envelope) // for a precise message, whatever the service would say
	if err == nil {
		_, err = c.do(ctx, "/v0/projects/commands", envelope, credentials...)
	}
	return err
}

// Audit returns a project's commands with their records, in order: at least limit of them, or all for 0.
func (c *Client) Audit(ctx context.Context, author haidaa.Author, project string, limit int) (rows []rawjson.Value, err error) {
	for len(rows) < cmp.Or(limit, haidaa.MaxProjectRecords+1) {
		page, err := c.AsMember(ctx, author, fmt.Sprintf("/%s/records?after=%d&limit=%d", project, len(rows), reader.MaxLimit))
		if err != nil {
			return nil, err
		}
		before := len(rows)
		if rows = slices.AppendSeq(rows, rawjson.Elements(rawjson.Get(page, "items"))); len(rows) == before {
			break
		}
	}
	return rows, nil
}
