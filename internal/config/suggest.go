package config

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest says which known name was probably meant, or else lists them.
func Suggest(name string, known []string) string {
	best, least := "", len(name)/3+2
	lower := strings.ToLower(name)
	for _, k := range known {
		if len(name) > 256 {
			break
		}
		d := distance(lower, strings.ToLower(k))
		if len(k) > 2 && strings.Contains(lower, k) {
			d = min(d, 2) // mcpServers for servers
		}
		if d < least {
			best, least = k, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("did you mean %q?", best)
	case len(known) == 0:
		return "there are none"
	case len(known) > 30:
		return fmt.Sprintf("it is like none of the %d known", len(known))
	}
	return "the choices are " + strings.Join(known, ", ")
}

// oneOf checks that a value is among its choices.
func oneOf[S ~string](what string, value S, choices ...string) error {
	if slices.Contains(choices, string(value)) {
		return nil
	}
	return fmt.Errorf("unknown %s %q; %s", what, value, Suggest(string(value), choices))
}

// distance counts the single-character edits between a and b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
