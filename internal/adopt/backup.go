package adopt

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"sluice/internal/home"
	"sluice/internal/hostconfig"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// Backups keeps what import changed in hosts' files, encrypted, until it is undone.
type Backups struct {
	state  *home.State
	box    keys.Box
	person string
}

// OpenBackups returns those of a home. The ledger names person for each change.
func OpenBackups(state *home.State, person string) *Backups {
	return &Backups{state, state.Keys.Box("host backup"), person}
}

// backup is one change of one file.
type backup struct {
	Existed bool   `json:"existed"`
	Before  []byte `json:"before"`
	// After is the SHA-256 of what was written.
	After []byte            `json:"after"`
	Edits []hostconfig.Edit `json:"edits"`
}

func digest(text []byte) []byte {
	sum := sha256.Sum256(text)
	return sum[:]
}

func (b *Backups) record(status, path string, proof rawjson.Value) []ledger.Entry {
	data := rawjson.From(struct {
		File  string        `json:"file"`
		Proof rawjson.Value `json:"proof,omitzero"`
	}{path, proof})
	return []ledger.Entry{{Kind: ledger.KindConfig, Caller: b.person, Tool: "hosts", Status: status, Data: data}}
}

// Write backs a file up, and then changes it.
func (b *Backups) Write(c *hostconfig.Change) error {
	sealed := b.box.Seal(rawjson.From(backup{c.File.Raw != nil, c.File.Raw, digest(c.Text), c.Edits}), []byte(c.Path))
	var seq int64
	if _, err := b.state.Ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		err := tx.Row(`INSERT INTO imports (seq, path, sealed) VALUES ((SELECT COALESCE(MAX(seq), 0) + 1 FROM imports), $1, $2) RETURNING seq`, c.Path, sealed).Scan(&seq)
		return b.record("imported", c.Path, nil), err
	}); err != nil {
		return err
	}
	err := c.File.Write(c.Text)
	if err != nil {
		_, undoErr := b.state.Ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
			return b.record("failed", c.Path, nil), tx.Exec(`DELETE FROM imports WHERE seq = $1`, seq)
		})
		err = errors.Join(err, undoErr)
	}
	return err
}

// Paths lists the files that have a backup.
func (b *Backups) Paths() ([]string, error) {
	return store.All(b.state.Store, func(r store.Row) (path string, err error) { return path, r.Scan(&path) }, `SELECT DISTINCT path FROM imports ORDER BY path`)
}

// Restoration is a file as it will be once every import into it is undone.
type Restoration struct {
	Path string
	// Exact is set if nobody has edited it, so that it comes back byte for byte.
	Exact bool
	// Missing is set if the file is gone. It then comes back as it was before the last import.
	Missing bool

	file *hostconfig.File
	text []byte
	last int64
}

// Plan works out a file's restoration.
func (b *Backups) Plan(path string) (*Restoration, error) {
	f, err := hostconfig.Load(path)
	if err != nil {
		return nil, err
	}
	r := &Restoration{Path: path, Exact: true, Missing: f.Raw == nil, file: f, text: f.Raw}
	all, err := store.All(b.state.Store, func(row store.Row) (sealed []byte, err error) {
		var seq int64
		err = row.Scan(&seq, &sealed)
		r.last = max(r.last, seq)
		return sealed, err
	}, `SELECT seq, sealed FROM imports WHERE path = $1 ORDER BY seq DESC`, path)
	if err != nil {
		return nil, err
	}
	for _, sealed := range all {
		var saved backup
		plain, err := b.box.Open(sealed, []byte(path))
		if err == nil {
			err = json.Unmarshal(plain, &saved)
		}
		if err != nil {
			return nil, fmt.Errorf("the backup of %s: %w", path, err)
		}
		if r.text == nil || bytes.Equal(digest(r.text), saved.After) {
			if r.text = nil; saved.Existed {
				r.text = append([]byte{}, saved.Before...)
			}
		} else if r.text, err = f.Undone(r.text, saved.Edits); err != nil {
			return nil, err
		} else {
			r.Exact = false
		}
	}
	return r, nil
}

// Restore writes the file, once authorized has passed, and forgets its backups.
func (b *Backups) Restore(r *Restoration, authorized func(*store.Tx) (rawjson.Value, error)) error {
	if _, err := b.state.Ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		proof, err := authorized(tx)
		return b.record("restored", r.Path, proof), err
	}); err != nil {
		return err
	}
	if !bytes.Equal(r.text, r.file.Raw) || (r.text == nil) != r.Missing {
		if err := r.file.Write(r.text); err != nil {
			return err
		}
	}
	return b.state.Store.Write(func(tx *store.Tx) error {
		return tx.Exec(`DELETE FROM imports WHERE path = $1 AND seq <= $2`, r.Path, r.last)
	})
}
