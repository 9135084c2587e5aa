package console

import (
	"crypto/ed25519"
	"fmt"
	"strings"
	"testing"

	"sluice/internal/approval"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitsOfPassages(t *testing.T) {
	const text = `"a\nb"`
	limit.Holds(t, "Texts of a call that the console sets out", func() {
		for more := range 2 {
			if c := readCall(rawjson.Value(`{"all":[` + strings.Repeat(text+",", 49+more) + text + `]}`)); len(c.Passages) != 50 || c.More != more {
				t.Errorf("%d texts, and %d more", len(c.Passages), c.More)
			}
		}
	})
	limit.Holds(t, "A call whose texts the console sets out", func() {
		for size, want := range map[int]int{2 << 20: 1, 2<<20 + 1: 0} {
			if c := readCall(rawjson.Value(`{"a":` + text + strings.Repeat(" ", size-len(`{"a":}`+text)) + `}`)); len(c.Passages) != want || len(c.Args) != size {
				t.Errorf("%d texts in %d bytes", len(c.Passages), size)
			}
		}
	})
	limit.Holds(t, "Depth of a text that the console sets out", func() {
		for depth, want := range map[int]int{6: 1, 7: 0} {
			if c := readCall(rawjson.Value(strings.Repeat(`{"a":`, depth) + text + strings.Repeat("}", depth))); len(c.Passages) != want {
				t.Errorf("%d texts at the depth %d", len(c.Passages), depth)
			}
		}
	})
	limit.Holds(t, "Lines that a diff aligns", func() {
		for lines, aligned := range map[int]bool{1024: true, 1025: false} {
			was, now := strings.Repeat("a\n", lines-2)+"kept\na\n", "b\nkept\n"+strings.Repeat("b\n", lines-2)
			if shown := diff(was, now); (len(shown) > 2) != aligned {
				t.Errorf("%d lines are in %d blocks", lines, len(shown))
			}
		}
	})
	long := strings.Repeat("n", 1<<19)
	if c := readCall(fmt.Appendf(nil, `{"path":%q,%[1]q:[%s]}`, long, text)); len(c.Passages[0].Path) > 1000 {
		t.Errorf("a caption has %d bytes", len(c.Passages[0].Path))
	}
}

func TestLimitsOfTheTally(t *testing.T) {
	limit.Holds(t, "Entries in the console's chart", func() {
		for left := range int64(2) {
			c, read := newConsole(t).tally.catchUp(1<<20 + left)
			if <-read; c.from != left {
				t.Errorf("it leaves out %d entries, want %d", c.from, left)
			}
		}
	})
	limit.Holds(t, "Pairs of caller and tool in the console's chart", func() {
		c := &counts{index: map[route]uint32{}}
		for i := range 1<<16 + 2 {
			if r := (route{"ann", "", "s", fmt.Sprint(i)}); (c.routes[c.intern(r)] == r) != (i < 1<<16) {
				t.Fatalf("pair %d is counted as %v", i, c.routes[c.intern(r)])
			}
		}
		if len(c.routes) != 1<<16+1 {
			t.Errorf("%d pairs are kept", len(c.routes))
		}
	})
}

func TestLimitOfTheSearchForAnApprover(t *testing.T) {
	limit.Refuses(t, "Approval entries searched for an entry's approver", 500, "not found", func(n int) error {
		c := newConsole(t)
		add := func(e ledger.Entry) { e.Source = "s"; c.ledger.Later(&ledger.Record{Entry: e}) }
		add(ledger.Entry{Kind: ledger.KindApproval, Approval: "ours", Data: rawjson.Set(nil, rawjson.From(approval.Proof{Statement: "{}"}), "proof")})
		for range n - 1 {
			add(ledger.Entry{Kind: ledger.KindApproval, Approval: "another"})
		}
		check(t, c.ledger.Flush())
		call := &ledger.Row{Seq: 1 << 20, Entry: ledger.Entry{Kind: ledger.KindCall, Source: "s", Status: ledger.Allowed, Approval: "ours"}}
		if found, err := (&visit{Console: c}).answers(call); len(found) != 1 {
			return fmt.Errorf("not found: %w", err)
		}
		return nil
	})
}

func TestLimitsOfAPasskey(t *testing.T) {
	a := newAuthenticator(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	limit.Refuses(t, "A passkey's id", 1023, "damaged", func(n int) error {
		_, err := parsePasskey("passkey:localhost:" + encode(make([]byte, n)) + ":" + a.public(t))
		return err
	})
	limit.Refuses(t, "A passkey's signature", 8<<10, "over 8 KiB", func(n int) error {
		signature := a.assert(t, "challenge")
		_, err := parseAssertion(signature + strings.Repeat("\n", n-len(signature))) // which base64 skips
		return err
	})
}
