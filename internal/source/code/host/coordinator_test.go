package host

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// fake is a host whose answer a test decides.
type fake struct {
	Descriptor
	answer func(context.Context, *Result) error
}

func newFake(id string, change func(*fake)) *fake {
	f := &fake{Descriptor: Descriptor{
		ID: id, State: Ready, Build: "one", Profiles: []string{"p"}, Operations: []string{RuntimeGet, Eval},
		Limits: Maxima{16 << 20, 16 << 20, 300_000},
	}}
	if change != nil {
		change(f)
	}
	return f
}

func (f *fake) Describe() Descriptor { return f.Descriptor }

func (f *fake) Run(ctx context.Context, req *Request) (*Result, error) {
	result := f.Result(req, time.Now(), Completed, Output{})
	if f.answer != nil {
		return result, f.answer(ctx, result)
	}
	return result, nil
}

func answers(answer func(context.Context, *Result) error) func(*fake) {
	return func(f *fake) { f.answer = answer }
}

func edits(edit func(*Result)) func(*fake) {
	return answers(func(_ context.Context, r *Result) error { edit(r); return nil })
}

func TestCoordinator(t *testing.T) {
	busy := answers(func(context.Context, *Result) error { return Errorf(Busy, "taken") })
	hangs := answers(func(ctx context.Context, _ *Result) error { <-ctx.Done(); return ctx.Err() })
	for name, c := range map[string]struct {
		a, b    func(*fake)
		alone   bool
		req     Request
		abandon bool
		want    string // a host's id, or a code
	}{
		"first by id":        {want: "a"},
		"degraded":           {a: func(f *fake) { f.State = Degraded }, want: "B"},
		"other profile":      {a: func(f *fake) { f.Profiles = []string{"q"} }, want: "B"},
		"other operation":    {a: func(f *fake) { f.Operations = []string{Call} }, want: "B"},
		"none ready":         {a: func(f *fake) { f.State = Offline }, alone: true, want: Unavailable},
		"none able":          {a: func(f *fake) { f.Operations = []string{Call} }, alone: true, want: Incompatible},
		"twin stands in":     {a: busy, want: "B"},
		"stranger does not":  {a: busy, b: func(f *fake) { f.Build = "two" }, want: Busy},
		"default too long":   {a: func(f *fake) { f.Limits.WallMs = 4999 }, want: LimitExceeded},
		"within small host":  {a: func(f *fake) { f.Limits.WallMs = 4999 }, req: Request{Limits: Limits{WallMs: 4999}}, want: "a"},
		"default too large":  {a: func(f *fake) { f.Limits.Output = 1000 }, want: LimitExceeded},
		"source over host":   {a: func(f *fake) { f.Limits.Source = 3 }, req: Request{Source: "éé"}, want: LimitExceeded},
		"source over ours":   {req: Request{Source: strings.Repeat("x", MaxSource+1)}, want: LimitExceeded},
		"another request":    {a: edits(func(r *Result) { r.RequestID = "x" }), want: ResultInvalid},
		"another host":       {a: edits(func(r *Result) { r.Runtime.HostID = "B" }), want: ResultInvalid},
		"another generation": {a: edits(func(r *Result) { r.Runtime.Generation++ }), want: ResultInvalid},
		"another profile":    {a: edits(func(r *Result) { r.Evidence.Profile = "q" }), want: ResultInvalid},
		"another source":     {a: edits(func(r *Result) { r.Evidence.SourceDigest = Digest([]byte("x")) }), want: ResultInvalid},
		"deadline":           {a: hangs, want: Expired},
		"cancel":             {a: hangs, abandon: true, want: Aborted},
		"anything else":      {a: answers(func(context.Context, *Result) error { return errors.New("x") }), want: Internal},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var hosts Coordinator
				for _, h := range []*fake{newFake("B", c.b), newFake("a", c.a)} {
					if err := hosts.Add(h); err != nil {
						t.Fatal(err)
					}
				}
				if c.alone {
					hosts.Remove("B")
				}
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if c.abandon {
					time.AfterFunc(time.Second, cancel)
				}
				c.req.Profile, c.req.Operation = "p", Eval
				switch result, err := hosts.Run(ctx, c.req); {
				case err != nil && err.Code != c.want:
					t.Errorf("got %v, want %s", err, c.want)
				case err == nil && result.Runtime.HostID != c.want:
					t.Errorf("ran on %s, want %s", result.Runtime.HostID, c.want)
				}
			})
		})
	}
}

func TestLastHost(t *testing.T) {
	hosts := Coordinator{Last: newFake("a", nil)}
	if err := hosts.Add(newFake("z", nil)); err != nil {
		t.Fatal(err)
	}
	if d, err := hosts.Describe("p"); err != nil || d.ID != "z" {
		t.Errorf("got %v, %v", d, err)
	}
	for _, id := range []string{"a", "z"} {
		if err := hosts.Add(newFake(id, nil)); err == nil || err.Code != Collision {
			t.Errorf("adding %s again: %v", id, err)
		}
	}
}

func TestCollation(t *testing.T) {
	want := []string{"1", "a", "A", "a_b", "a-b", "a:b", "a.b", "a1", "ab", "aB", "Ab", "B"} // as Node's localeCompare has them
	got := slices.Sorted(slices.Values(want))
	if slices.SortFunc(got, collate); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestOutputSize(t *testing.T) {
	if size := new(Output).Size(); size != 55 {
		t.Errorf("an empty output has %d bytes", size)
	}
	if size := (&Output{Stdout: "<&\u2028"}).Size(); size != 55+5 {
		t.Errorf("JavaScript escapes none of these, and the size is %d", size)
	}
}
