package console

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// The chart is drawn in a box of this many units, which the stylesheet stretches.
const chartBars, barWidth, chartHeight = 60, 10, 100

type period struct {
	Name, Label string
	length      time.Duration
}

var periods = []period{{"1h", "1 hour", time.Hour}, {"24h", "24 hours", 24 * time.Hour}, {"7d", "7 days", tallySpan}}

type chart struct {
	Period period
	// Counting is set until the ledger has been read, and Cut if the period holds more than the tally.
	Counting *progress
	Cut      bool

	Total bar
	Bars  [chartBars]bar
	// Peak and Slowest are the tops of the two scales.
	Peak    int
	Slowest int64
	// Median and P95 are SVG paths.
	Median, P95 string
}

// bar is the calls of one stretch of time.
type bar struct {
	X       int
	From    time.Time
	Blocks  []block
	results [refused + 1]int
	times   histogram
}

// block is one colour of a bar.
type block struct {
	Class     string
	Y, Height float64
}

func (b *bar) Ran() int      { return b.results[unended] + b.results[succeeded] + b.Failed() }
func (b *bar) Failed() int   { return b.results[failed] }
func (b *bar) Held() int     { return b.results[held] }
func (b *bar) Refused() int  { return b.results[refused] }
func (b *bar) Timed() bool   { return b.results[succeeded]+b.Failed() > 0 }
func (b *bar) Median() int64 { return b.times.quantile(0.5) }
func (b *bar) P95() int64    { return b.times.quantile(0.95) }

func (b *bar) add(c *counted) {
	b.results[c.result]++
	if c.result == succeeded || c.result == failed {
		b.times.add(c.micros)
	}
}

// histogram counts microseconds in bins of a sixteenth of an octave: the top bits of a float.
type histogram [33 << 4]uint32

const binShift, firstBin = 23 - 4, 127 << 4

func (h *histogram) add(micros uint32) {
	h[math.Float32bits(float32(max(micros, 1)))>>binShift-firstBin]++
}

func (h *histogram) quantile(q float64) int64 {
	var total, seen uint32
	for _, n := range h {
		total += n
	}
	for bin, n := range h {
		if seen += n; n > 0 && float64(seen) >= q*float64(total) {
			return int64(math.Float32frombits(uint32(bin+firstBin)<<binShift | 1<<(binShift-1))) // its middle
		}
	}
	return 0
}

func (t *tally) chart(p period, now time.Time, want func(*route) bool) (c *chart, err error) {
	c = &chart{Period: p}
	step := p.length / chartBars
	start := now.Truncate(step).Add(step - p.length) // on a boundary, so that old bars stand still
	first, seconds := uint32(start.Unix()), uint32(step.Seconds())
	c.Counting, c.Cut, err = t.each(start, want, func(_ *route, call *counted) {
		c.Bars[min((call.time-first)/seconds, chartBars-1)].add(call)
		c.Total.add(call)
	})
	for i := range c.Bars {
		b := &c.Bars[i]
		b.X, b.From = i*barWidth, start.Add(time.Duration(i)*step)
		c.Peak, c.Slowest = max(c.Peak, b.Ran()+b.Held()+b.Refused()), max(c.Slowest, b.P95())
	}
	for i := range c.Bars {
		c.Bars[i].stack(c.Peak)
	}
	c.Median, c.P95 = c.path((*bar).Median), c.path((*bar).P95)
	return c, err
}

func (b *bar) stack(peak int) {
	y := float64(chartHeight)
	for i, n := range []int{b.Ran() - b.Failed(), b.Failed(), b.Held(), b.Refused()} {
		if n > 0 {
			height := max(math.Round(float64(n)*940/float64(peak))/10, 2) // one refusal among thousands still shows
			y -= height
			b.Blocks = append(b.Blocks, block{[]string{"ran", "failed", "held", "refused"}[i], y, height})
		}
	}
}

// path joins neighbouring bars that have a time. One that stands alone is a dash.
func (c *chart) path(value func(*bar) int64) string {
	var d strings.Builder
	for i := range c.Bars {
		if b := &c.Bars[i]; b.Timed() {
			step := "M%d %.1fh3"
			if i > 0 && c.Bars[i-1].Timed() {
				step = "L%d %.1f"
			}
			fmt.Fprintf(&d, step, b.X+barWidth/2, chartHeight-2-94*float64(value(b))/float64(c.Slowest))
		}
	}
	return d.String()
}
