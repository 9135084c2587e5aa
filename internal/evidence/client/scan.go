package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"sync"
	"time"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/index"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
)

// The limits of a scan. Reaching one is an error, never a shorter history.
const (
	// MaxPages counts every attempt, also those before a restart.
	MaxPages    = 20
	maxRestarts = 2
	maxRecords  = 1000
	maxCached   = 16 << 20
	cacheLife   = time.Minute
)

var snapshotSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^" + reader.SnapshotPattern + "$") })

// SnapshotIn returns the snapshot that a reply names, or "".
func SnapshotIn(reply rawjson.Value) string {
	return Seek(reply, snapshotSyntax().MatchString, "snapshot", "publication_revision")
}

// graph is one whole snapshot, in memory. It never changes once scanned.
type graph struct {
	index.Memory
	snapshot string
	records  []*haidaa.Record
	byID     map[string]*haidaa.Record
	scanned  time.Time
}

func (g *graph) Snapshot() string { return g.snapshot }

func (g *graph) Load(doc uint32) (*haidaa.Record, error) { return g.records[doc], nil }

func (g *graph) Find(id string) (*haidaa.Record, error) {
	if r := g.byID[id]; r != nil {
		return r, nil
	}
	return nil, haidaa.ErrNotFound
}

// View implements reader.Library.
func (c *Client) View(ctx context.Context, pages int, f func(reader.Graph) error) error {
	g, err := c.current(ctx, cmp.Or(pages, MaxPages))
	if err != nil {
		return err
	}
	return f(g)
}

func (c *Client) current(ctx context.Context, pages int) (g *graph, err error) {
	c.scanning.Lock()
	defer c.scanning.Unlock()
	if g = c.cache; g != nil && time.Since(g.scanned) < cacheLife {
		if probe, err := c.Public(ctx, "/public/graph?limit=1"); err != nil {
			return nil, err
		} else if SnapshotIn(probe) == g.snapshot {
			return g, nil
		}
	}
	c.cache = nil
	for restarts := 0; ; restarts++ {
		if g, err = c.scan(ctx, &pages); !errors.Is(err, haidaa.ErrRestart) {
			c.cache = g
			return g, err
		} else if restarts == maxRestarts {
			return nil, scanLimit("the published records changed %d times during the scan; try again later", maxRestarts+1)
		}
	}
}

func scanLimit(format string, args ...any) error {
	return haidaa.Errorf(502, "scan_limit", "no result, because it would be incomplete: "+format, args...)
}

// scan reads the graph from its start, and spends one of pages on each request.
func (c *Client) scan(ctx context.Context, pages *int) (*graph, error) {
	g, size := &graph{Memory: index.Memory{}, byID: map[string]*haidaa.Record{}, scanned: time.Now()}, 0
	for {
		if *pages--; *pages < 0 {
			return nil, scanLimit("the graph takes more pages than the budget, which is at most %d", MaxPages)
		}
		path := fmt.Sprintf("/public/graph?limit=%d&after=%d", reader.MaxLimit, len(g.records))
		if g.snapshot != "" {
			path += "&snapshot=" + g.snapshot
		}
		page, err := c.Public(ctx, path)
		if err != nil {
			return nil, err
		}
		total, counted := rawjson.Int(rawjson.Get(page, "total"))
		snapshot, before := SnapshotIn(page), len(g.records)
		switch g.snapshot, size = cmp.Or(g.snapshot, snapshot), size+len(page); {
		case snapshot == "" || !counted:
			return nil, invalid("a page of the graph lacks its snapshot or total")
		case snapshot != g.snapshot:
			return nil, haidaa.ErrRestart
		case total > maxRecords:
			return nil, scanLimit("the service has %d records, and at most %d are scanned; haidaa_get_event still works", total, maxRecords)
		case size > maxCached:
			return nil, scanLimit("the graph is over 16 MiB")
		}
		if err := g.add(rawjson.Get(page, "items")); err != nil {
			return nil, err
		}
		have := int64(len(g.records))
		switch next, given := rawjson.Int(rawjson.Get(page, "next_after")); {
		case have == total:
			for _, r := range g.records {
				r.Retracted = new(g.Memory[reader.Retracts(r.ID)] != nil)
			}
			return g, nil
		case have > total || !given || next != have || len(g.records) == before:
			return nil, invalid("the graph's cursor does not advance with its records")
		}
	}
}

func (g *graph) add(items rawjson.Value) error {
	for item := range rawjson.Elements(items) {
		r, err := haidaa.ParseItem(item)
		if err != nil {
			return invalid("%v", err)
		} else if g.byID[r.ID] != nil {
			return invalid("the graph lists %s twice", r.ID)
		}
		g.Add(uint32(len(g.records)), reader.Terms(r))
		r.Published, g.byID[r.ID], g.records = true, r, append(g.records, r)
	}
	return nil
}

// Get implements reader.Library. It needs no scan.
func (c *Client) Get(ctx context.Context, id string) (*haidaa.Record, string, error) {
	reply, err := c.Public(ctx, "/public/events/"+url.PathEscape(id))
	if err != nil {
		return nil, "", err
	}
	for item := range rawjson.Elements(rawjson.Get(reply, "items")) {
		if r, err := haidaa.ParseItem(item); err != nil {
			return nil, "", invalid("%v", err)
		} else if r.ID == id {
			r.Published = true
			return r, SnapshotIn(reply), nil
		}
	}
	return nil, "", invalid("the reply does not hold %s", id)
}

// Projects implements reader.Library. The service does this search itself.
func (c *Client) Projects(ctx context.Context, tool string, a reader.Args) (reader.Answer, error) {
	reply, err := c.Public(ctx, "/public/read/"+tool+"?input="+url.QueryEscape(string(rawjson.From(a))))
	if err != nil {
		return reader.Answer{}, err
	}
	answer := reader.Answer{Data: rawjson.Get(reply, "data"), Snapshot: SnapshotIn(rawjson.Delete(reply, "data"))}
	if answer.Data.Kind() != '{' {
		return answer, invalid("the reply has no data")
	} else if a.Snapshot != "" && answer.Snapshot != "" && answer.Snapshot != a.Snapshot {
		return answer, haidaa.ErrProjectRestart
	}
	return answer, nil
}
