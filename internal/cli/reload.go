package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"sluice/internal/config"
)

// reloadInterval is short enough for an edit to be seen twice within 250 ms.
const reloadInterval = 100 * time.Millisecond

// watch applies each edit of sluice.yaml. After a bad one, the last good configuration stays.
func (s *sources) watch(ctx context.Context) {
	path := s.app.home.Config()
	var seen, tried os.FileInfo
	for tick, second := time.Tick(reloadInterval), time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-second:
			s.followManaged()
			continue
		case <-tick:
		}
		now, err := os.Stat(path)
		// An editor may be half way through, so the file has to hold still, and an empty one is not yet written.
		settled := unchanged(seen, now)
		if seen = now; err != nil || !settled || now.Size() == 0 || unchanged(tried, now) {
			continue
		}
		tried = now
		cfg, err := s.app.readConfig()
		if err == nil && cfg.Digest == s.gate.Config().Digest {
			continue
		}
		if err == nil {
			err = s.apply(cfg)
		}
		if err != nil {
			slog.Error("the edit of sluice.yaml was not applied; the last good configuration stays", "error", err)
			continue
		}
		if slog.Info("reloaded sluice.yaml"); cfg.Store != s.app.config.Store {
			slog.Warn("a change of store takes effect only after a restart")
		}
	}
}

// followManaged applies the administrator's files, whatever state sluice.yaml is
// in. While they cannot be applied, nothing is kept from before: all is denied.
func (s *sources) followManaged() {
	current := s.gate.Config()
	managed, err := config.LoadManaged()
	if err == nil && managed.Digest == current.Managed.Digest {
		return
	}
	if err == nil {
		if err = s.apply(current.Under(managed)); err == nil {
			slog.Info("reloaded the managed files in " + config.ManagedDir)
			return
		}
	}
	if closed := config.Closed(err); closed.Digest != current.Managed.Digest {
		slog.Error("every call is denied until the managed files can be applied", "error", errors.Join(err, s.apply(current.Under(closed))))
	}
}

func unchanged(a, b os.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
