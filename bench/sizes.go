package main

import (
	"fmt"
	"os/exec"
	"time"
)

// scene is one run of a suite's cases, at the usual size or at ten times that.
type scene struct {
	*env
	scale   int
	names   []string
	figures []float64
	units   []string
	err     error
}

// atBothSizes reports how each figure of a scene grows.
func (e *env) atBothSizes(play func(*scene)) error {
	usual, large := &scene{env: e, scale: 1}, &scene{env: e, scale: 10}
	for _, s := range []*scene{usual, large} {
		if err := e.scoped(func() error { play(s); return s.err }); err != nil {
			return err
		}
	}
	for i, name := range large.names {
		ratio := large.figures[i] / usual.figures[i]
		report(name, fmt.Sprintf("%.1f %s", large.figures[i], large.units[i]), goal(ratio < 12, "%.1f times the %.1f at a tenth of the size", ratio, usual.figures[i]))
	}
	return nil
}

// ok keeps the scene's first error, and reports whether there is none.
func (s *scene) ok(err error) bool {
	if s.err == nil {
		s.err = err
	}
	return s.err == nil
}

func (s *scene) note(name string, figure float64, unit string) {
	s.names, s.figures, s.units = append(s.names, name), append(s.figures, figure), append(s.units, unit)
}

// time notes the median of five runs of f.
func (s *scene) time(name string, f func() error) {
	if s.err == nil {
		took, err := medianTime(5, f)
		s.note(name, float64(took)/float64(time.Millisecond), "ms")
		s.ok(err)
	}
}

func (s *scene) peak(name string, cmd *exec.Cmd) {
	_, peak, err := memory(cmd)
	s.note(name, peak, "MiB")
	s.ok(err)
}
