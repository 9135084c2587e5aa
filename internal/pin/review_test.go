package pin

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/signed"
)

func TestEdits(t *testing.T) {
	c := Change{
		Pinned:  Version{Definition: []byte(`{"description":"Adds numbers.","x":{"a.b":[1,2],"gone":null,"same":1.0,"list":[1]}}`)},
		Offered: Version{Definition: []byte(`{"x":{"list":[1,2],"same":1,"a.b":[1,3],"\u001b":true},"description":"Adds \u202enumbers."}`)},
	}
	var got []string
	for _, e := range c.Edits() {
		got = append(got, e.Path+" "+e.Old.String()+" > "+e.New.String())
	}
	want := []string{
		`description "Adds numbers." > "Adds \u202enumbers."`,
		`x["\u001b"]  > true`, `x["a.b"][1] 2 > 3`, `x.gone null > `, `x.list [1] > [1,2]`,
	}
	if !slices.Equal(got, want) || c.Edits()[0].New.Changed != `\u202e` {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestHints(t *testing.T) {
	p := start(t)
	p.expect(&Listing{Source: "mail", Items: []Item{tool("send_email", ""), tool("search", ""), tool("read_file", "")}}, Pinned, Pinned, Pinned)
	p.expect(listing("", tool("read_file", "")), Pinned)
	p.expect(listing("",
		tool("a", "Use `search` or read_file > x | y.\n\tFine: é 漢字"),
		tool("b", "Call send_email. Then mail__search\u200b\U000E0068\U000E0069"),
	), New, New)
	changes := p.changes("s")
	want := []string{`hidden characters (3): U+200B, tags that spell "hi"`, "names tools of another source: mail/search, mail/send_email"}
	if changes[0].Hints != nil || !slices.Equal(changes[1].Hints, want) {
		t.Errorf("got %q and %q", changes[0].Hints, changes[1].Hints)
	}
}

func TestSelectors(t *testing.T) {
	p := start(t)
	p.expect(listing("", tool("x/y", ""), tool("xz", ""), NewItem(Prompt, "xz", []byte(`{}`)), NewItem(Instructions, "", []byte(`"hi"`))),
		Pinned, Pinned, Pinned, Pinned)
	for selector, want := range map[string]int{"": 4, "s": 4, "s/x/y": 1, "s/x*": 2, "s/prompt:xz": 1, "s/instructions:": 1, "s/y": 0, "t": 0} {
		if got, err := p.List(selector); len(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%q names %d items, with the error %v", selector, len(got), err)
		}
	}
}

func TestLock(t *testing.T) {
	p := start(t)
	odd := NewItem(Tool, "odd", []byte(`{"name":"odd","description":"cut \ud83d \u200b <é>","n":9007199254740993}`))
	live := map[string][]Item{"": {odd, tool("a", "plain")}, "roots": {odd, tool("a", "rooted"), tool("r", "")}}
	p.expect(listing("", live[""]...), Pinned, Pinned)
	p.expect(listing("roots", live["roots"]...), Pinned, Drifted, New)
	p.accept("s")
	text, err := p.Export([]string{"s"}, func(rawjson.Value) bool { return false })
	if err != nil {
		t.Fatal(err)
	}
	read := func(text string) (*Lock, error) {
		path := filepath.Join(t.TempDir(), "lock")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadLock(path)
	}
	lock, err := read("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	check := func(want ...string) {
		t.Helper()
		changes, err := lock.Check("s", func(profile string) ([]Item, error) { return live[profile], nil })
		var got []string
		for _, c := range changes {
			got = append(got, c.Name+" "+string(c.State))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	check()
	live = map[string][]Item{"": {tool("a", "rooted"), tool("r", "")}, "roots": live["roots"][1:]}
	check("a drifted", "r new", "odd removed")

	for _, bad := range []string{"", "{}", "[]", strings.Replace(string(text), "plain", "edited", 1), string(text[:len(text)/2])} {
		if _, err := read(bad); err == nil {
			t.Errorf("read %.40q", bad)
		}
	}
}

// publisher signs tools into their _meta.
type publisher struct {
	key  signed.Key
	sign func(item, prior Item, version string, scopes ...string) Item
}

func newPublisher(t *testing.T, name string) publisher {
	private, public, err := signed.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	key, err := signed.PublisherKey(name, public)
	if err != nil {
		t.Fatal(err)
	}
	return publisher{key, func(item, prior Item, version string, scopes ...string) Item {
		signer, _ := signed.ParsePrivate(private)
		signature, err := signed.Sign(signer, signed.Claims{
			Server: "mcp://pay", Schema: "1", Tool: item.Name, Hash: item.Hash, Prior: prior.Hash, Semver: version, Scopes: scopes,
		})
		if err != nil {
			t.Fatal(err)
		}
		return NewItem(Tool, item.Name, rawjson.Set(item.Definition, rawjson.Quote(signature), "_meta", signed.MetaKey))
	}}
}

func (p *process) trust(by publisher) {
	if err := signed.Add(p.ledger, by.key, "me", anyone); err != nil {
		p.Fatal(err)
	}
}

func TestSignaturesAreNeverTrustedOnFirstUse(t *testing.T) {
	p, acme := start(t), newPublisher(t, "acme")
	a := acme.sign(tool("a", ""), Item{}, "1.0.0")
	altered := NewItem(Tool, "a", rawjson.Set(a.Definition, rawjson.Quote("other"), "description"))
	offer := func(items ...Item) *Listing {
		return &Listing{Source: "s", Items: items, Signing: &config.Signing{Publisher: "acme"}}
	}
	p.expect(offer(altered, tool("b", "")), Unverified, Unverified)
	if err := p.Accept(p.changes("s"), "me", anyone); err == nil {
		t.Fatal("an unverified definition was accepted")
	}
	running := offer(a)
	p.expect(running, Unverified)
	p.trust(acme)
	if got := p.expect(running, Pinned); rawjson.Text(rawjson.Get(got[0].Provenance, "publisher")) != "acme" {
		t.Errorf("the provenance is %s", got[0].Provenance)
	}
	asleep := offer(tool("a", "")) // as it is listed from the pins, whatever the registry now says
	asleep.Partial = true
	if got := p.expect(asleep, Pinned); got[0].Provenance == nil {
		t.Error("a tool listed from its pin lost its provenance")
	}
	p.expect(offer(altered, acme.sign(tool("late", ""), Item{}, "1.0.0")), Unverified, New)
	if err := signed.Remove(p.ledger, []signed.Key{acme.key}, "me"); err != nil {
		t.Fatal(err)
	}
	p.expect(running, Unverified)
}

func TestVersionChain(t *testing.T) {
	acme := newPublisher(t, "acme")
	v1, v2 := tool("a", "1"), tool("a", "2")
	for name, c := range map[string]struct {
		next       Item
		chain      signed.Chain
		autoUpdate State
	}{
		"continuous":            {acme.sign(v2, v1, "1.10.0", "read"), signed.Continuous, Pinned},
		"more scopes":           {acme.sign(v2, v1, "2.0.0", "read", "write"), signed.Continuous, Drifted},
		"more scopes alone":     {acme.sign(v1, Item{}, "2.0.0", "write"), signed.Continuous, Drifted},
		"skipped":               {acme.sign(v2, tool("a", "1.5"), "2.0.0"), signed.Broken, Drifted},
		"same version":          {acme.sign(v2, v1, "1.9.0+build"), signed.NotIncremented, Drifted},
		"pre-release":           {acme.sign(v2, v1, "1.9.0-rc.1"), signed.NotIncremented, Drifted},
		"old signature replays": {acme.sign(v1, Item{}, "1.0.0"), signed.NotIncremented, Drifted},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t)
			p.trust(acme)
			offer := func(item Item, auto bool) *Listing {
				return &Listing{Source: "s", Items: []Item{item}, Signing: &config.Signing{Publisher: "acme", AutoUpdate: auto}}
			}
			p.expect(offer(acme.sign(v1, Item{}, "1.9.0", "read"), false), Pinned)
			p.expect(offer(c.next, false), Drifted)
			if got := p.changes("s")[0]; got.Chain != c.chain {
				t.Errorf("the chain is %q", got.Chain)
			}
			p.expect(offer(c.next, true), c.autoUpdate)
			p.accept("s")
			p.expect(offer(c.next, false), Pinned)
		})
	}
}

func TestUpdatesAcrossProfiles(t *testing.T) {
	p, acme := start(t), newPublisher(t, "acme")
	p.trust(acme)
	v1 := acme.sign(tool("a", "1"), Item{}, "1.0.0")
	v2 := acme.sign(tool("a", "2"), v1, "2.0.0")
	v3 := acme.sign(tool("a", "3"), v2, "3.0.0")
	offer := func(profile string, item Item) *Listing {
		return &Listing{Source: "s", Profile: profile, Items: []Item{item}, Signing: &config.Signing{Publisher: "acme", AutoUpdate: true}}
	}
	for _, profile := range []string{"", "roots", "sampling"} {
		p.expect(offer(profile, v1), Pinned)
	}
	p.expect(offer("", v2), Pinned)
	p.expect(offer("roots", v3), Pinned) // this profile missed a version that another saw
	p.expect(offer("", v3), Pinned)
	p.expect(offer("sampling", v2), Drifted) // a profile left behind is no way back
}
