package keys

import (
	"bytes"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/zalando/go-keyring"

	"sluice/internal/store"
)

func TestMain(m *testing.M) {
	keyring.MockInit()
	if err := errors.Join(os.Unsetenv("SLUICE_PASSPHRASE"), os.Unsetenv("SLUICE_PASSPHRASE_FILE")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// loads checks that path gives ring back, under a protection.
func loads(t *testing.T, path string, ring *Ring, p Protection) {
	t.Helper()
	loaded, err := Load(path)
	ok(t, err)
	if !bytes.Equal(loaded.root, ring.root) || loaded.Protection() != p {
		t.Fatalf("loaded other keys, or under %q", loaded.Protection())
	}
	if bare := bytes.Contains(must(os.ReadFile(path)), []byte(base64.StdEncoding.EncodeToString(ring.root))); bare != (p == File) {
		t.Fatalf("under %s, the root is bare: %t", p, bare)
	}
}

func TestAThrowawayHomeUsesAFile(t *testing.T) {
	path, ring := filepath.Join(t.TempDir(), "keys.json"), New()
	ok(t, ring.Save(path))
	loads(t, path, ring, File)
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %o", mode)
	}
	for _, damaged := range []string{"", "{}", `{"version":1,"protection":"file","root":"AAAA"}`, `{"version":1,"protection":"none"}`} {
		ok(t, os.WriteFile(path, []byte(damaged), 0o600))
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "is damaged") {
			t.Errorf("%s: %v", damaged, err)
		}
	}
}

func TestKeyring(t *testing.T) {
	path, ring := filepath.Join(t.TempDir(), "keys.json"), New()
	ok(t, ring.SaveAs(path, Keyring, ""))
	loads(t, path, ring, Keyring)

	before := must(os.ReadFile(path))
	keyring.MockInitWithError(errors.New("locked"))
	defer keyring.MockInit()
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "sluice keys recover") {
		t.Errorf("with the keyring locked: %v", err)
	}
	if err := ring.SaveAs(path, Keyring, ""); err == nil || !bytes.Equal(before, must(os.ReadFile(path))) {
		t.Errorf("a failed save changed the file: %v", err)
	}
}

func TestPassphrase(t *testing.T) {
	dir, ring := t.TempDir(), New()
	path, file := filepath.Join(dir, "keys.json"), filepath.Join(dir, "passphrase")
	t.Setenv("SLUICE_PASSPHRASE", "open sesame")
	ok(t, ring.Save(path))

	t.Setenv("SLUICE_PASSPHRASE", "open barley")
	if _, err := Load(path); !errors.Is(err, ErrWrongPassphrase) {
		t.Errorf("with another passphrase: %v", err)
	}
	t.Setenv("SLUICE_PASSPHRASE", "")
	t.Setenv("SLUICE_PASSPHRASE_FILE", file)
	ok(t, os.WriteFile(file, []byte("\ufeffopen sesame\r\n"), 0o600))
	loads(t, path, ring, Passphrase)
}

func TestGenerationsAndRecovery(t *testing.T) {
	db, ring := must(store.Open(filepath.Join(t.TempDir(), "db"))), New()
	defer func() { ok(t, db.Close()) }()
	var rotated Generation
	var replaced, key string
	ok(t, db.Write(func(tx *store.Tx) error {
		rotated, replaced, key = must(ring.Rotate(tx, "a")), must(ring.NewRecoveryKey(tx)), must(ring.NewRecoveryKey(tx))
		return nil
	}))
	for _, wrong := range []string{replaced, key[:len(key)-1], ""} {
		if _, err := Recover(db, wrong); err == nil || strings.Contains(err.Error(), key[16:30]) {
			t.Errorf("with a wrong key: %v", err)
		}
	}
	recovered, err := Recover(db, " "+strings.ToLower(key[:30])+"\n"+key[30:]+"\r\n")
	ok(t, err)
	all := must(recovered.Generations(db, "a"))
	if len(all) != 2 || !all[0].Ed25519("a").Equal(ring.Ed25519("a")) || !all[1].Ed25519("a").Equal(rotated.Ed25519("a")) || all[1].Ed25519("a").Equal(ring.Ed25519("a")) {
		t.Error("the recovered ring has other generations")
	}
	if n := len(must(ring.Generations(db, "b"))); n != 1 {
		t.Errorf("another purpose has %d generations", n)
	}
	if _, err := New().Generations(db, "a"); !errors.Is(err, ErrDamaged) {
		t.Errorf("under other keys: %v", err)
	}
}
