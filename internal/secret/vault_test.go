package secret

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/home"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

var owner = AsOwner("user:test")

type fixture struct {
	*Vault
	t     *testing.T
	state *home.State
}

func openAt(t *testing.T, state *home.State) *fixture {
	return &fixture{Open(state.Store, state.Ledger, state.Keys), t, state}
}

func newFixture(t *testing.T) *fixture { return openAt(t, sluicetest.State(t)) }

// another opens the same store as a second process would.
func (f *fixture) another() *fixture { return openAt(f.t, sluicetest.Reopen(f.t, f.state.Home)) }

// is fails unless err is of a kind, which may be nil.
func (f *fixture) is(err, kind error) {
	f.t.Helper()
	if !errors.Is(err, kind) {
		f.t.Fatalf("got the error %v, want %v", err, kind)
	}
}

func second[T any](_ T, err error) error { return err }

func (f *fixture) put(ref, value string) *Key {
	f.t.Helper()
	vault, name := Split(ref)
	stored, err := f.Set(owner, Item{Vault: vault, Name: name, Value: value})
	f.is(err, nil)
	return stored[0]
}

func (f *fixture) holds(ref, want string) {
	f.t.Helper()
	if value, err := f.Value(ref); value != want {
		f.t.Fatalf("%s is %q (%v), want %q", ref, value, err, want)
	}
}

// sees checks the names of the keys that an identity can list.
func (f *fixture) sees(identity string, q Query, want string) {
	f.t.Helper()
	q.Limit = 100
	found, err := f.List(identity, q)
	if !errors.Is(err, ErrNotFound) {
		f.is(err, nil)
	}
	var names []string
	for _, k := range found {
		names = append(names, k.Name)
	}
	if got := strings.Join(names, " "); got != want {
		f.t.Fatalf("%s sees %q, want %q", identity, got, want)
	}
}

func (f *fixture) masks(text string) bool {
	f.t.Helper()
	f.is(f.store.Refresh(), nil)
	r, err := f.Redactor()
	f.is(err, nil)
	_, n := r.Text([]byte(text))
	return n > 0
}

func (f *fixture) tamper(statement string) {
	f.t.Helper()
	f.is(f.store.Write(func(tx *store.Tx) error { return tx.Exec(statement) }), nil)
}

func TestRevisions(t *testing.T) {
	f := newFixture(t)
	f.put("work/a", "first-value")
	if k := f.put("work/a", "first-value"); k.Revision != 1 || k.Due.Sub(k.Rotated) != DefaultRotation {
		t.Fatalf("the same value again gave %+v", k)
	}
	var wg sync.WaitGroup
	var won atomic.Int32
	for i, process := range []*fixture{f, f, f.another(), f.another()} {
		wg.Go(func() {
			if _, err := process.Set(owner, Item{Vault: "work", Name: "a", Value: fmt.Sprint("racer-", i), Revision: new(int64(1))}); err == nil {
				won.Add(1)
			} else if !errors.Is(err, ErrConflict) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if _, revision, _ := f.Get("work/a"); won.Load() != 1 || revision != 2 {
		t.Fatalf("%d writers won, and the revision is %d", won.Load(), revision)
	}
	// A batch is all or nothing.
	f.is(second(f.Set(owner, Item{Vault: "new", Name: "b", Value: "b-value"}, Item{Vault: "work", Name: "a", Value: "x", Revision: new(int64)})), ErrConflict)
	f.is(second(f.Value("new/b")), ErrNotFound)
	for _, item := range []Item{{Name: "a/b", Value: "x"}, {Name: "a"}, {Name: "a", Value: "\xff"}} {
		item.Vault = "work"
		f.is(second(f.Set(owner, item)), ErrInvalid)
	}
}

func TestRotationWarnings(t *testing.T) {
	f := newFixture(t)
	stored, err := f.Set(owner, Item{Vault: "v", Name: "fine", Value: "1"}, Item{Vault: "v", Name: "soon", Value: "2", Rotation: time.Hour},
		Item{Vault: "v", Name: "too-late", Value: "3", Rotation: 1}, Item{Vault: "v", Name: "never", Value: "4", Rotation: NoRotation})
	f.is(err, nil)
	f.sees(Owner, Query{Vault: "v", NeedsRotation: true}, "too-late soon")
	f.sees(Owner, Query{Vault: "v", NeedsRotation: true, After: stored[2].ID}, "soon")
	f.sees(Owner, Query{Vault: "v", After: stored[3].ID}, "soon too-late")
	if soon, never := f.put("v/soon", "5"), f.put("v/never", "6"); soon.Rotation != "due_soon" || !never.Due.IsZero() {
		t.Errorf("a rotation changed the interval: %+v, %+v", soon, never)
	}
}

func TestShares(t *testing.T) {
	f := newFixture(t)
	a, b := f.put("work/a", "value-of-a"), f.put("work/b", "value-of-b")
	work, agent := Query{Vault: a.vaultID}, Actor{Identity: "agent"}
	f.sees("agent", work, "")

	one, err := f.Share(owner, Share{Vault: "work", Key: "a", Holder: "agent"})
	f.is(err, nil)
	f.sees("agent", work, "a")
	_, _, err = f.Read("agent", a.vaultID, b.ID)
	f.is(err, ErrNotFound)
	f.is(second(f.unseal(one, b)), keys.ErrDamaged) // its key opens nothing else, whatever the checks say
	f.put("work/a", "rotated-a")
	if _, content, err := f.Read("agent", a.vaultID, a.ID); content.Value != "rotated-a" {
		t.Fatalf("the share did not follow a rotation: %v", err)
	}
	f.is(second(f.Set(agent, Item{Vault: a.vaultID, ID: a.ID, Value: "x"})), ErrForbidden)
	f.is(second(f.Set(agent, Item{Vault: a.vaultID, Name: "b", Value: "x"})), ErrForbidden)
	f.is(f.Introduce(owner, "maya"), nil)
	f.is(second(f.Share(agent, Share{Vault: a.vaultID, Holder: "maya"})), ErrForbidden)

	until := time.Now().Add(time.Hour)
	f.is(second(f.Share(owner, Share{Vault: "work", Holder: "agent", Writable: true, Expires: until})), nil)
	f.put("work/c", "value-of-c")
	f.sees("agent", work, "a b c")
	f.is(second(f.Share(agent, Share{Vault: a.vaultID, Key: b.ID, Holder: "stranger"})), ErrNotFound)
	onward, err := f.Share(agent, Share{Vault: a.vaultID, Key: b.ID, Holder: "maya", Writable: true})
	if f.is(err, nil); onward.Writable || onward.Expires.Unix() != until.Unix() {
		t.Errorf("the share went beyond the agent's own: %+v", onward)
	}
	f.sees("maya", work, "b")

	f.is(second(f.Revoke(owner, "work/a", "agent")), ErrConflict) // that would not end its access
	f.is(second(f.Revoke(owner, "work", "agent")), nil)
	f.sees("agent", work, "")
	f.sees("maya", work, "")
	f.is(second(f.Revoke(owner, "work", Owner)), ErrNotFound)

	f.is(second(f.Share(owner, Share{Vault: "work", Holder: "agent", Expires: time.Now()})), nil)
	f.sees("agent", work, "")
	f.tamper(`UPDATE vault_shares SET expires = 0`)
	_, _, err = f.Read("agent", a.vaultID, a.ID)
	f.is(err, keys.ErrDamaged)
}

func TestAShorterShareShortensWhatWasSharedOn(t *testing.T) {
	f := newFixture(t)
	k, end := f.put("work/key", "value"), time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	f.is(f.Introduce(owner, "bob"), nil)
	f.is(second(f.Share(owner, Share{Vault: "work", Holder: "ann"})), nil)
	f.is(second(f.Share(Actor{Identity: "ann"}, Share{Vault: k.vaultID, Key: k.ID, Holder: "bob"})), nil)
	f.is(second(f.Share(owner, Share{Vault: "work", Holder: "ann", Expires: end})), nil)
	shares, err := f.Shares()
	_, content, readErr := f.Read("bob", k.vaultID, k.ID)
	if f.is(errors.Join(err, readErr), nil); content.Value != "value" || !shares[1].Expires.Equal(end) {
		t.Errorf("bob reads %q until %s", content.Value, shares[1].Expires)
	}
}

func TestAnAgentCannotTakeTheOwnersName(t *testing.T) {
	f := newFixture(t)
	made, err := f.Create(Actor{Identity: "agent"}, "work")
	f.is(err, nil)
	f.is(second(f.Set(Actor{Identity: "agent"}, Item{Vault: made.ID, Name: "k", Value: "the-agents-value"})), nil)
	f.put("work/mine", "the-owners-value")
	f.sees("agent", Query{Vault: made.ID}, "k")
	f.holds("@agent:work/k", "the-agents-value")
}

func TestPinsAreChecked(t *testing.T) {
	f := newFixture(t)
	f.put("work/a", "value-of-a")
	f.is(f.Introduce(owner, "maya", "mallory"), nil)
	f.tamper(`UPDATE identities SET encryption = (SELECT encryption FROM identities WHERE name = 'mallory') WHERE name = 'maya'`)
	f.is(second(f.Share(owner, Share{Vault: "work", Holder: "maya"})), keys.ErrDamaged)
}

func TestDamageOverwritesNothing(t *testing.T) {
	f := newFixture(t)
	f.put("work/a", "value-of-a")
	f.put("work/b", "value-of-b")
	f.tamper(`UPDATE vault_keys SET sealed = (SELECT sealed FROM vault_keys WHERE name = 'b') WHERE name = 'a'`)
	f.is(second(f.Value("work/a")), keys.ErrDamaged)
	f.is(second(f.Set(owner, Item{Vault: "work", Name: "a", Value: "new-value"})), keys.ErrDamaged)
	f.is(second(f.Redactor()), keys.ErrDamaged)
	f.holds("work/b", "value-of-b")
	f.is(f.Remove(owner, "work/a"), nil)
	if !f.masks("value-of-b") {
		t.Error("the redactor did not come back")
	}
}

func TestTheRedactorFollowsTheVault(t *testing.T) {
	f := newFixture(t)
	other := f.another()
	f.Watch("API_TOKEN", "watched-value")
	f.Watch("NODE_ENV", "some-setting")
	other.put("work/a", "first-value")
	f.is(second(other.Set(owner, Item{Vault: "work", Name: "HOST", Value: "db.example.com", Plain: true})), nil)
	f.holds("work/a", "first-value")
	other.put("work/a", "second-value")
	other.put("work/b", "third-value")
	for text, want := range map[string]bool{"watched-value": true, "first-value": true, "second-value": true, "third-value": true, "some-setting": false, "db.example.com": false} {
		if f.masks(text) != want {
			t.Errorf("%s is masked: %t", text, !want)
		}
	}
	before, _ := f.Redactor()
	f.is(f.store.Write((*store.Tx).Touch), nil)
	if after, _ := f.Redactor(); after != before {
		t.Error("an epoch that left the vault alone rebuilt the redactor")
	}
	f.is(other.Remove(owner, "work/b"), nil)
	if f.masks("third-value") || !f.masks("watched-value") || !f.masks("second-value") {
		t.Error("a removal was missed, or took others with it")
	}
}

func TestFill(t *testing.T) {
	f := newFixture(t)
	f.put("work/a", `"a" ${secret:work/b}`)
	f.put("work/b", "value-of-b")
	f.put("work/c", "value-of-c")
	for _, b := range []Binding{{Ref: "work/a", Argument: "headers.auth"}, {Ref: "work/b", Argument: "headers.auth"}, {Ref: "work/c", Argument: "key"}} {
		b.Source, b.Tool = "http", "get"
		f.is(f.Bind(owner, b), nil)
	}
	const args = `{"n":9007199254740993,"url":"${secret:work/a}","headers":{"auth":"<${secret:work\/a}> ${secret:work/c}"},"key":["${secret:work/c}"]}`
	fills := func(tool, want string) {
		t.Helper()
		if got, err := f.Fill("http", tool, []byte(args)); string(got) != want {
			t.Fatalf("%s got %s, %v", tool, got, err)
		}
	}
	fills("get", strings.Replace(args, `${secret:work\/a}`, `\"a\" ${secret:work/b}`, 1))
	fills("post", args)

	f.tamper(`UPDATE vault_bindings SET tool = 'post' WHERE ref = 'work/a'`)
	f.is(second(f.another().Fill("http", "post", []byte(args))), keys.ErrDamaged)
	f.is(f.Remove(owner, "work/a"), nil)
	f.put("work/a", "another-secret")
	fills("post", args) // the binding went with the key
}

func TestNothingIsStoredInTheClear(t *testing.T) {
	f := newFixture(t)
	f.is(second(f.Set(owner, Item{Vault: "work", Name: "a", Value: "hidden-value", Notes: new("hidden-notes")})), nil)
	_, content, err := f.Show(owner, "work/a")
	if f.is(err, nil); content != (Content{"hidden-value", "hidden-notes"}) {
		t.Fatal(content)
	}
	if rows, _ := f.ledger.List(ledger.Query{Kind: Kind, Status: "shown"}); len(rows) != 1 || rows[0].Tool != "work/a" {
		t.Errorf("the ledger has %d entries for the showing", len(rows))
	}
	for _, suffix := range []string{"", "-wal"} {
		if data, _ := os.ReadFile(f.state.Home.Store() + suffix); strings.Contains(string(data), "hidden-") {
			t.Errorf("the store%s holds a secret", suffix)
		}
	}
}
