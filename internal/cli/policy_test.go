package cli

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"sluice/internal/config"
)

func TestADraftIsTriedUnderTheManagedPolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "draft.yaml")
	current, err := config.Parse("sluice.yaml", nil)
	if err = errors.Join(err, os.WriteFile(path, []byte("policy: {default: allow}"), 0o600)); err != nil {
		t.Fatal(err)
	}
	managed := config.Managed{Policy: &config.Policy{Default: "deny"}}
	if draft, err := readDraft(path, current.Under(managed)); err != nil || draft.Policy.Default != "allow" || draft.Policy.Floor != managed.Policy {
		t.Errorf("got %+v, %v", draft, err)
	}
}
