package relay

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/keys"
	"sluice/internal/nostr"
	"sluice/internal/store"
)

// Record is an event and who may read it.
type Record struct {
	*nostr.Event
	// Readers are the keys that may, besides its author and those who read everything.
	Readers []string
	// Expires is when it may be erased, in Unix seconds, or 0 for never.
	Expires int64
}

// ErrDuplicate reports an event that is stored already.
var ErrDuplicate = nostr.Rejection("duplicate: this event is already here")

// Store keeps events. They are sealed, because they hold arguments and results.
type Store struct {
	db  *store.Store
	box keys.Box

	committing sync.Mutex
	mu         sync.Mutex
	queue      []*write
}

type write struct {
	f    func(*store.Tx) error
	done bool
	err  error
}

// Open returns the events in db.
func Open(db *store.Store, ring *keys.Ring) *Store {
	return &Store{db: db, box: ring.Box("nostr events")}
}

// Write is store.Write, except that writers who wait together share one sync.
func (s *Store) Write(f func(*store.Tx) error) error {
	mine := &write{f: f}
	s.mu.Lock()
	s.queue = append(s.queue, mine)
	s.mu.Unlock()

	s.committing.Lock()
	defer s.committing.Unlock()
	if mine.done {
		return mine.err
	}
	s.mu.Lock()
	batch := s.queue
	s.queue = nil
	s.mu.Unlock()
	err := s.db.Write(func(tx *store.Tx) error {
		if len(batch) == 1 {
			return f(tx)
		}
		for _, w := range batch {
			if w.err = tx.Try(w.f); errors.Is(w.err, store.ErrAborted) {
				return w.err
			}
		}
		return nil
	})
	for _, w := range batch {
		w.done, w.err = true, cmp.Or(err, w.err)
	}
	return mine.err
}

// Add stores r, or returns ErrDuplicate.
func (s *Store) Add(tx *store.Tx, r Record) error {
	added, err := tx.Count(`INSERT INTO nostr_events (id, kind, author, created, ref, readers, expires, event)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		r.ID, r.Kind, r.PubKey, r.CreatedAt, r.Tag("e"), strings.Join(r.Readers, " "), r.Expires, s.box.Seal(r.JSON(), []byte(r.ID)))
	if err == nil && added == 0 {
		return ErrDuplicate
	}
	return err
}

// Remove erases one event.
func (s *Store) Remove(tx *store.Tx, id string) error {
	return tx.Exec(`DELETE FROM nostr_events WHERE id = $1`, id)
}

// Keep moves the time at which an event may be erased.
func (s *Store) Keep(tx *store.Tx, id string, expires int64) error {
	return tx.Exec(`UPDATE nostr_events SET expires = $1 WHERE id = $2`, expires, id)
}

// Prune erases what has expired, except the events of open operations. It
// works in short transactions, so that calls go on meanwhile.
func (s *Store) Prune(now time.Time) error {
	for {
		ids, err := store.All(s.db, func(row store.Row) (id string, err error) {
			err = row.Scan(&id)
			return id, err
		},
			`SELECT id FROM nostr_events WHERE expires BETWEEN 1 AND $1
			AND id NOT IN (SELECT id FROM nostr_open) AND ref NOT IN (SELECT id FROM nostr_open) LIMIT 1000`, now.Unix())
		if err != nil || len(ids) == 0 {
			return err
		}
		err = s.Write(func(tx *store.Tx) (err error) {
			for _, id := range ids {
				err = cmp.Or(err, s.Remove(tx, id))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// Get returns one event, or store.ErrNoRows.
func (s *Store) Get(id string) (Record, error) {
	found, err := s.Query(&nostr.Filter{IDs: []string{id}}, nil)
	if len(found) == 0 {
		return Record{}, cmp.Or(err, store.ErrNoRows)
	}
	return found[0], err
}

const columns = `SELECT id, kind, author, readers, event FROM nostr_events `

var errEnough = errors.New("enough events")

// Query returns the newest events that f selects and visible lets through,
// newest first. visible sees only kind, author and readers, and may be nil.
func (s *Store) Query(f *nostr.Filter, visible func(Record) bool) ([]Record, error) {
	limit := maxLimit
	if f.Limit != nil {
		limit = max(0, min(limit, *f.Limit))
	}
	var found []Record
	size, ordered := 0, f.IDs == nil && f.Tags["#e"] == nil
	collect := func(row store.Row) error {
		if ordered && len(found) >= limit || size >= maxAnswer {
			return errEnough
		}
		r := Record{Event: new(nostr.Event)}
		var readers string
		var sealed []byte
		if err := row.Scan(&r.ID, &r.Kind, &r.PubKey, &readers, &sealed); err != nil {
			return err
		}
		if r.Readers = strings.Fields(readers); !f.Covers(r.Kind, r.PubKey) || visible != nil && !visible(r) {
			return nil
		}
		data, err := s.box.Open(sealed, []byte(r.ID))
		if err != nil {
			return err
		}
		if r.Event, err = nostr.ParseEvent(data); err == nil && f.Matches(r.Event) {
			found, size = append(found, r), size+len(data)
		}
		return err
	}

	var err error
	byKey := func(query string, values []string) {
		for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
			err = cmp.Or(err, s.db.Each(collect, query, value))
		}
	}
	switch {
	case f.IDs != nil:
		byKey(columns+`WHERE id = $1`, f.IDs)
	case !ordered:
		byKey(columns+`WHERE ref = $1 AND ref <> ''`, f.Tags["#e"])
	default:
		until := *cmp.Or(f.Until, new(int64(math.MaxInt64)))
		err = s.db.Each(collect, columns+`WHERE created BETWEEN $1 AND $2 ORDER BY created DESC`, f.Since, until)
	}
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	slices.SortFunc(found, func(a, b Record) int { return cmp.Or(cmp.Compare(b.CreatedAt, a.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return found[:min(limit, len(found))], nil
}
