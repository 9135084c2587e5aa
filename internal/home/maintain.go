package home

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"sluice/internal/config"
	"sluice/internal/store"
)

const (
	firstUpkeep = 5 * time.Second // not to slow the start
	upkeepEvery = time.Minute
	// lastUpkeep is about as much as Close spends on a backlog, for processes too short-lived for the others.
	lastUpkeep = 50 * time.Millisecond
)

// Maintain applies retention and shows new checkpoints to the witnesses, in
// the background until Close. It reads the settings afresh each time.
func (s *State) Maintain() {
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		var witnessed int64
		for wait := firstUpkeep; ; wait = upkeepEvery {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
			witnesses := s.expire(ctx).Witnesses
			if size, err := s.Ledger.Size(); err != nil || size == witnessed || len(witnesses) == 0 {
				continue
			} else if _, err := s.Ledger.Cosign(ctx, witnesses); err == nil {
				witnessed = size
			} else if ctx.Err() == nil {
				slog.Error("the ledger was not cosigned", "error", err)
			}
		}
	}()
	s.stopMaintenance = func() {
		stop()
		<-stopped
		ctx, cancel := context.WithTimeout(context.Background(), lastUpkeep)
		defer cancel()
		s.expire(ctx)
	}
}

// expire applies the settings that it returns.
func (s *State) expire(ctx context.Context) config.Ledger {
	cfg, err := config.Load(s.Home.Config())
	// Nothing is erased on a guess, and an editor may be half-way through saving the file.
	if file, statErr := os.Stat(s.Home.Config()); err != nil || statErr != nil || time.Since(file.ModTime()).Abs() < time.Second {
		return config.Ledger{}
	}
	if keep := time.Duration(cfg.Ledger.Retention); cfg.Ledger.Retention != config.Forever {
		// The slack makes for one erasure an hour, rather than one for each entry.
		err = s.Ledger.Expire(ctx, "retention", keep, min(keep/10, time.Hour))
	}
	if err != nil && !errors.Is(err, store.ErrInUse) && !errors.Is(err, store.ErrMoved) {
		slog.Warn("old arguments were not erased", "error", err)
	}
	return cfg.Ledger
}
