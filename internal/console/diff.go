package console

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// Past maxLines, lines are shown in blocks.
	maxLines = 2000
	// Past maxCells, a stretch shows as all removed and all added, which is still true.
	maxCells = 1 << 20
)

// side is a line's class in the stylesheet.
type side string

const (
	same    side = ""
	removed side = "removed"
	added   side = "added"
)

// line is one line of a diff, or a block of them.
type line struct {
	Side  side
	Spans []span
}

type span struct {
	Text    string
	Changed bool
}

func plain(s side, text string) line { return line{s, []span{{Text: text}}} }

var words = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)[\pL\pN_]+|[ \t]+|.`) })

// diff compares two texts by lines, and the lines that differ by words. It leaves nothing out.
func diff(was, now string) (lines []line) {
	for _, h := range align(slices.Collect(strings.Lines(was)), slices.Collect(strings.Lines(now))) {
		switch {
		case h.was == h.now:
			lines = append(lines, plain(same, h.was))
		case h.was == "":
			lines = append(lines, plain(added, h.now))
		case h.now == "":
			lines = append(lines, plain(removed, h.was))
		case len(h.was)+len(h.now) > 64<<10:
			lines = append(lines, plain(removed, h.was), plain(added, h.now))
		default:
			lines = append(lines, diffWords(h.was, h.now)...)
		}
	}
	if strings.Count(was, "\n")+strings.Count(now, "\n") > maxLines {
		return lines
	}
	return breakUp(lines)
}

// breakUp gives each line of a block its own sign.
func breakUp(blocks []line) (lines []line) {
	for _, block := range blocks {
		ended := true
		for _, s := range block.Spans {
			for text := range strings.Lines(s.Text) {
				if ended {
					lines = append(lines, line{Side: block.Side})
				}
				lines[len(lines)-1].add(text, s.Changed)
				ended = strings.HasSuffix(text, "\n")
			}
		}
	}
	return lines
}

func diffWords(was, now string) []line {
	hunks := align(words().FindAllString(was, -1), words().FindAllString(now, -1))
	before, after := line{Side: removed}, line{Side: added}
	for i, h := range hunks {
		// A space between two changes reads better as part of them.
		changed := h.was != h.now || h.was == " " && i > 0 && i < len(hunks)-1
		before.add(h.was, changed)
		after.add(h.now, changed)
	}
	return []line{before, after}
}

func (l *line) add(text string, changed bool) {
	if n := len(l.Spans); n > 0 && l.Spans[n-1].Changed == changed {
		l.Spans[n-1].Text += text
	} else if text != "" {
		l.Spans = append(l.Spans, span{text, changed})
	}
}

// hunk is a stretch that two texts share, or in which they differ.
type hunk struct{ was, now string }

// align cuts two lists of pieces into hunks, along their longest common subsequence.
func align(a, b []string) (hunks []hunk) {
	// shared[i] is the place in b of a[i], or -1.
	shared := slices.Repeat([]int{-1}, len(a))
	start, endA, endB := 0, len(a), len(b)
	for ; start < min(endA, endB) && a[start] == b[start]; start++ {
		shared[start] = start
	}
	for ; start < min(endA, endB) && a[endA-1] == b[endB-1]; endA, endB = endA-1, endB-1 {
		shared[endA-1] = endB - 1
	}
	if n, m := endA-start, endB-start; n*m <= maxCells && max(n, m) <= maxCells {
		table := make([]uint16, (n+1)*(m+1))
		longest := func(i, j int) *uint16 { return &table[(i-start)*(m+1)+j-start] }
		for i := endA - 1; i >= start; i-- {
			for j := endB - 1; j >= start; j-- {
				if *longest(i, j) = max(*longest(i+1, j), *longest(i, j+1)); a[i] == b[j] {
					*longest(i, j) = *longest(i+1, j+1) + 1
				}
			}
		}
		for i, j := start, start; i < endA && j < endB; {
			switch {
			case a[i] == b[j]:
				shared[i], i, j = j, i+1, j+1
			case *longest(i+1, j) >= *longest(i, j+1):
				i++
			default:
				j++
			}
		}
	}

	for i, j := 0, 0; i < len(a) || j < len(b); {
		fromA, fromB := i, j
		for i < len(a) && shared[i] == j {
			i, j = i+1, j+1
		}
		if i == fromA {
			for i < len(a) && shared[i] < 0 {
				i++
			}
			if j = len(b); i < len(a) {
				j = shared[i]
			}
		}
		hunks = append(hunks, hunk{strings.Join(a[fromA:i], ""), strings.Join(b[fromB:j], "")})
	}
	return hunks
}
