package home_test

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// use opens a home and closes it, and returns its ledger's key.
func use(h home.Home) (string, error) {
	s, err := h.Open(&config.Config{})
	if err != nil {
		return "", err
	}
	return s.Ledger.FirstKey(), s.Close()
}

func usedHome(t *testing.T) home.Home {
	h := home.At(t.TempDir())
	_, err := use(h)
	check(t, err)
	return h
}

func TestFirstUseAtOnceMakesOneLedger(t *testing.T) {
	h := home.At(t.TempDir())
	var keys [6]string
	var errs [6]error
	var wg sync.WaitGroup
	for i := range keys {
		wg.Go(func() { keys[i], errs[i] = use(h) })
	}
	wg.Wait()
	check(t, errors.Join(errs[:]...))
	for _, key := range keys {
		if key != keys[0] {
			t.Fatal(keys)
		}
	}
}

func TestALossIsNeverHidden(t *testing.T) {
	other := usedHome(t)
	for want, lose := range map[string]func(home.Home) error{
		"keys recover":      func(h home.Home) error { return os.Remove(h.Keys()) },
		"is missing: resto": func(h home.Home) error { return os.Remove(h.Store()) },
		"is an empty file":  func(h home.Home) error { return os.Truncate(h.Store(), 0) },
		"from a backup":     func(h home.Home) error { return os.WriteFile(h.Store(), []byte(strings.Repeat("junk", 4096)), 0o600) },
		"not for the ledger": func(h home.Home) error {
			return errors.Join(os.Rename(other.Keys(), h.Keys()), os.Rename(other.Store(), h.Store()))
		},
	} {
		h := usedHome(t)
		check(t, lose(h))
		for range 2 {
			if _, err := use(h); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestStartingAfreshAndFinishingAFirstUse(t *testing.T) {
	h := usedHome(t)
	check(t, os.Rename(h.Store(), h.Store()+".new")) // as if killed before the last step
	s, err := h.Open(&config.Config{})
	check(t, err)
	_, err = h.Verify(t.Context(), s.Ledger, ledger.VerifyOptions{})
	check(t, errors.Join(err, s.Close(), os.Remove(h.Keys()), os.Remove(h.Store())))
	_, err = h.Verify(t.Context(), sluicetest.Reopen(t, h).Ledger, ledger.VerifyOptions{})
	check(t, err)
}

func TestAShortProcessAppliesRetention(t *testing.T) {
	for yaml, want := range map[string]ledger.Kept{
		"ledger: {retention: 1ms}":     ledger.Erased,
		"ledger: {retention: forever}": ledger.Whole,
		"ledger: {retention: 0}":       ledger.Whole, // refused, and nothing is erased on a guess
		"":                             ledger.Whole,
	} {
		h := home.At(t.TempDir())
		s, err := h.Open(&config.Config{})
		check(t, err)
		s.Maintain()
		check(t, s.Ledger.Append(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindCall}, Payload: []byte(`{}`), Keep: []byte(`{}`)}))
		check(t, errors.Join(os.WriteFile(h.Config(), []byte(yaml), 0o600), os.Chtimes(h.Config(), time.Time{}, time.Now().Add(-time.Minute))))
		time.Sleep(5 * time.Millisecond)
		check(t, errors.Join(s.Close(), os.Remove(h.Config())))
		if r, err := sluicetest.Reopen(t, h).Ledger.Get(0); err != nil || r.Kept != want {
			t.Errorf("%q: %+v, %v", yaml, r, err)
		}
	}
}
