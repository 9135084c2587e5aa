package cli

import (
	"fmt"
	"strings"
	"time"

	"sluice/internal/visible"
)

// say tells the person what was done.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.err, visible.Line(fmt.Sprintf(format, args...)))
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format(time.DateTime)
}

func shortHash(hash string) string {
	if hash == "" {
		return "none"
	}
	return fmt.Sprintf("%.12s", strings.TrimPrefix(hash, "sha256:"))
}
