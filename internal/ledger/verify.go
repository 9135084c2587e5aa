package ledger

import (
	"bytes"
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/store"
)

// VerifyOptions are all optional.
type VerifyOptions struct {
	// Progress is called now and then.
	Progress func(done, total int64)
}

// Report describes a log that verified.
type Report struct {
	Entries int64  `json:"entries"`
	Root    string `json:"root"`
	Key     string `json:"key"`
}

// BadEntry is the error for a log that was altered.
type BadEntry struct {
	Seq     int64
	Problem string
}

func (b *BadEntry) Error() string { return fmt.Sprintf("entry %d %s", b.Seq, b.Problem) }

// Verify checks every entry against the signed checkpoint.
func (l *Ledger) Verify(ctx context.Context, _ VerifyOptions) (*Report, error) {
	var checkpoint []byte
	if err := l.store.Row(`SELECT checkpoint FROM ledger_head`).Scan(&checkpoint); err != nil {
		return nil, err
	}
	signed, err := l.signer.open(checkpoint)
	if err != nil {
		return nil, err
	}
	var t tree
	err = l.store.Each(func(row store.Row) error {
		var seq int64
		var leaf, hashes []byte
		if err := row.Scan(&seq, &leaf, &hashes); err != nil {
			return err
		}
		if seq != t.size {
			return &BadEntry{t.size, "is missing"}
		}
		if !bytes.Equal(t.add(tlog.RecordHash(leaf)), hashes) {
			return &BadEntry{seq, "was altered"}
		}
		return ctx.Err()
	}, `SELECT seq, entry, hashes FROM ledger WHERE seq < $1 ORDER BY seq`, signed.N)
	if err != nil {
		return nil, err
	}
	if t.root() != signed.Hash {
		return nil, &BadEntry{t.size, "is missing, or those before it were rewritten"}
	}
	return &Report{Entries: t.size, Root: signed.Hash.String()}, nil
}

// Size is the number of entries.
func (l *Ledger) Size() (size int64, err error) {
	err = l.store.Row(`SELECT COALESCE(MAX(seq) + 1, 0) FROM ledger`).Scan(&size)
	return size, err
}
