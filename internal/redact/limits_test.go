package redact

import (
	"errors"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitsOfHeldValues(t *testing.T) {
	found := func(value, text string) bool {
		_, masks := New([]string{value}).Text([]byte(text))
		return masks > 0
	}
	from := func(least int, finds func(n int) bool) func() {
		return func() {
			if finds(least-1) || !finds(least) {
				t.Errorf("found at %d: %t, and at %d: %t", least-1, finds(least-1), least, finds(least))
			}
		}
	}
	long := made(letters, 1000)
	limit.Holds(t, "The shortest held value that is masked", from(8, func(n int) bool { return found(long[:n], long) }))
	limit.Holds(t, "The start of a long held value that is masked alone", from(256, func(n int) bool { return found(long, long[:n]) }))
	limit.Holds(t, "The start of a filler that is refused in arguments", from(14, func(n int) bool {
		return errors.Is(New(nil).CheckArgs(rawjson.Quote(fill(fillers[0], long[:n], false))), ErrMask)
	}))
	limit.Refuses(t, "Levels of JSON escaping around a held value", 3, "not found", func(n int) error {
		const value = `one"two\three`
		text := value
		for range n {
			text = escaped(text)
		}
		if !found(value, text) {
			return errors.New("not found")
		}
		return nil
	})
}

func TestLimitOfAKeyInAStream(t *testing.T) {
	const begin = "-----BEGIN " + "PRIVATE KEY-----\n"
	limit.Refuses(t, "A private key in a server's log that is masked whole", 16<<10, "passed on", func(n int) error {
		if Whole([]byte(begin+strings.Repeat("A", n-len(begin)-1)+"\n")) > 0 {
			return errors.New("passed on")
		}
		return nil
	})
}
