package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"sluice/internal/durable"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

// LedgerKey returns the public key that this home saved when it first used its ledger.
func (h Home) LedgerKey() (string, error) {
	key, err := os.ReadFile(h.PublicKey())
	return strings.TrimSpace(string(key)), err
}

func (h Home) saveLedgerKey(key string) error {
	if err := os.MkdirAll(h.StateDir, 0o700); err != nil {
		return err
	}
	if last, err := os.ReadFile(h.Checkpoint()); err == nil && !strings.HasPrefix(key, strings.SplitN(string(last), "\n", 2)[0]+"+") {
		_ = os.Remove(h.Checkpoint()) // that of another ledger; if it stays, Verify names it
	}
	return durable.WriteFile(h.PublicKey(), []byte(key+"\n"), 0o600)
}

// Verify is l.Verify with the home's public key by default. It also requires
// that the log has grown from the last one that verified here.
func (h Home) Verify(ctx context.Context, l *ledger.Ledger, o ledger.VerifyOptions) (report *ledger.Report, err error) {
	if o.Key == "" {
		if o.Key, err = h.LedgerKey(); err != nil {
			return nil, err
		}
	}
	last, err := os.ReadFile(h.Checkpoint())
	if err == nil {
		since := map[string][]byte{h.Checkpoint(): last}
		maps.Copy(since, o.Since)
		o.Since = since
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if report, err = l.Verify(ctx, o); err != nil {
		if strings.Contains(err.Error(), h.Checkpoint()) {
			err = fmt.Errorf("%w; if you restored a backup, move that file away", err)
		}
		return nil, err
	}
	if report.Checkpoint != string(last) {
		if err := durable.WriteFile(h.Checkpoint(), []byte(report.Checkpoint), 0o600); err != nil {
			slog.Warn("the checkpoint was not saved for the next check", "error", err)
		}
	}
	return report, nil
}

// Backup writes a verified copy of the store to a new file, while calls go on. It holds no keys.
func (s *State) Backup(ctx context.Context, path string, progress func(done, total int64)) (*ledger.Report, error) {
	if exists(path) {
		return nil, fmt.Errorf("%s exists; name a new file", path)
	}
	dir, err := os.MkdirTemp(filepath.Dir(path), ".sluice-backup-")
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), cmp.Or(errors.Unwrap(err), err))
	}
	defer os.RemoveAll(dir) //nolint:errcheck // the backup is made or has failed either way
	draft := filepath.Join(dir, "sluice.db")
	f, err := os.OpenFile(draft, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.Store.Backup(ctx, draft), f.Sync(), f.Close()); err != nil {
		return nil, err
	}
	db, err := store.Open(draft)
	if err != nil {
		return nil, err
	}
	report, err := ledger.Open(db, s.Keys).Verify(ctx, ledger.VerifyOptions{Progress: progress})
	if err := errors.Join(err, db.Close()); err != nil {
		return nil, fmt.Errorf("the copy does not verify, and was not kept: %w", err)
	}
	return report, durable.Rename(draft, path)
}
