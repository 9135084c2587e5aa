package policy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitOfNulls(t *testing.T) {
	limit.Refuses(t, "Null arguments that pass for missing ones", 256, "got null", func(n int) error {
		args := map[string]*int{}
		for i := range n {
			args[fmt.Sprint(i)] = nil
		}
		return withSchema(`{"additionalProperties":{"type":"string"}}`).CheckArgs(rawjson.From(args))
	})
}

func TestLimitsOfConditions(t *testing.T) {
	compiles := func(when string) error {
		_, err := load("ask", fmt.Sprintf(`{name: r, effect: allow, when: %q}`, when))
		return err
	}
	limit.Refuses(t, "The length of a condition", 100_000, "100000", func(n int) error {
		return compiles(`args.a == "` + strings.Repeat("x", n-len(`args.a == ""`)) + `"`)
	})
	limit.Refuses(t, "Nesting of a condition", 250, "250", func(n int) error {
		return compiles(strings.Repeat("(", n-1) + "true" + strings.Repeat(")", n-1))
	})

	dir, err := filepath.EvalSymlinks(t.TempDir())
	for i := range 41 {
		err = cmp.Or(err, os.Symlink(fmt.Sprint(i), filepath.Join(dir, fmt.Sprint(i+1))))
	}
	if err != nil {
		t.Fatal(err)
	}
	limit.Refuses(t, "A path in within", 4096, "4,096 bytes", func(n int) error {
		_, err := within(dir+strings.Repeat("/", n-len(dir)), dir)
		return err
	})
	limit.Refuses(t, "Links in a path in within", 40, "40 links", func(n int) error {
		_, err := within(filepath.Join(dir, fmt.Sprint(n)), dir)
		return err
	})
}

func TestLimitOfARate(t *testing.T) {
	p, _ := twoProcesses(t, compile(t, "deny", `{name: few, effect: allow, rate: 10/h}`))
	limit.Refuses(t, "Calls of one caller under a rule with a rate", 10, "allows 10 calls in 1h", func(n int) (err error) {
		a := call(tool("s/t"), `{}`)
		a.Caller.Name = fmt.Sprint(n)
		for i := 0; i < n && err == nil; i++ {
			_, err = p.admit(a)
		}
		return err
	})
}

func TestLimitOfRecordedGroups(t *testing.T) {
	limit.Holds(t, "Groups of a caller that a ledger entry keeps", func() {
		for n, member := range map[int]string{16: "groups", 17: "withheld"} {
			a := call(tool("s/t"), `{}`)
			a.Caller.Groups = make([]string, n)
			if facts := Facts(a); !rawjson.IsEmpty(rawjson.Delete(facts, member)) || facts == nil {
				t.Errorf("%d groups gave %s", n, facts)
			}
		}
	})
}
