package evidence

import (
	"errors"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/sluicetest"
)

func TestDraftLastsTenMinutesAndIsItsCallers(t *testing.T) {
	state, now := sluicetest.State(t), time.Now()
	ds := drafts{state.Store, state.Keys.Box("test")}
	if err := ds.put("ana", &draft{ID: "d"}, now); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		caller string
		later  time.Duration
		want   error
	}{{"ana", 10*time.Minute - time.Second, nil}, {"ana", 10 * time.Minute, errNoDraft}, {"bob", 0, errNoDraft}} {
		if _, err := ds.get(c.caller, "d", now.Add(c.later)); !errors.Is(err, c.want) {
			t.Errorf("%s after %s: %v", c.caller, c.later, err)
		}
	}
}

func TestTokenStaysWithItsOrigin(t *testing.T) {
	t.Setenv("HAIDAA_API_ORIGIN", "https://other.invalid/")
	section := &config.Evidence{Origin: "https://team.invalid", Token: "secret"}
	same := func(s string) (string, error) { return s, nil }
	if s, err := Resolve(section, true, same); err != nil || s.Origin != "https://other.invalid" || s.Token != "" {
		t.Errorf("with the variable: %+v, %v", s, err)
	}
	if s, err := Resolve(section, false, same); err != nil || s != *section {
		t.Errorf("in the merged list: %+v, %v", s, err)
	}
}
