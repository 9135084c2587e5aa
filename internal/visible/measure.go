package visible

import (
	"fmt"
	"unicode/utf8"
)

// Clip cuts s to at most n bytes, between characters, and marks a cut with "…".
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for least := max(0, n-utf8.UTFMax+1); n > least && !utf8.RuneStart(s[n]); {
		n--
	}
	return s[:n] + "…"
}

// Size writes a number of bytes exactly, in the largest unit that divides it.
func Size(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if step := int64(1) << (30 - 10*i); bytes >= step && bytes%step == 0 {
			return fmt.Sprintf("%d %s", bytes/step, unit)
		}
	}
	return fmt.Sprintf("%d bytes", bytes)
}
