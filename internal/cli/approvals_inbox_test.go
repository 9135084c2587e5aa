package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

func TestLiveInbox(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	state := sluicetest.State(t)
	desk := approval.Open(state.Store, state.Ledger, state.Keys)
	cfg, err := config.Load(state.Home.Config())
	check(err)
	hold := func(tool string, flow bool) string {
		r, err := desk.Hold(cfg.Approvals, &approval.Ask{
			Action: &policy.Action{
				Caller: &policy.Caller{Name: "agent"}, Method: "tools/call", Args: rawjson.Value(`{"path":"notes.txt"}`),
				Tool: &policy.Tool{Source: policy.Source{Name: "files"}, Name: tool},
			},
			Verdict: policy.Verdict{Effect: policy.Ask, Flow: flow, Firm: flow},
		})
		check(err)
		return r.ID
	}
	keys, keyboard, err := os.Pipe()
	check(err)
	defer func() { check(errors.Join(keyboard.Close(), keys.Close())) }()
	screen, out := io.Pipe()
	reader := bufio.NewReader(screen)
	answer := func(after, line string) {
		t.Helper()
		for seen := ""; !strings.HasSuffix(seen, after); {
			r, _, err := reader.ReadRune()
			if err != nil {
				t.Fatalf("%v before %q, after:\n%s", err, after, seen)
			}
			seen += string(r)
		}
		fmt.Fprint(keyboard, line)
	}

	denied := hold("write", false)
	fmt.Fprint(keyboard, "y\ny\n") // typed ahead, so it must not count
	go func() { out.CloseWithError((&app{in: keys, out: out, err: out, state: state}).inbox(t.Context(), "")) }()
	answer("notes.txt", "")
	answer("[q]uit:", "n\n")
	answer("told:", "wrong folder\n")
	answer("Waiting for calls", "")

	elsewhere, forAWhile := hold("move", false), hold("edit", false)
	answer("[q]uit:", "")
	_, err = desk.Decide(elsewhere, approval.Decision{}, word())
	check(err)
	answer("Press Enter", "y\n") // meant for the call that has gone
	answer("[q]uit:", "w\n")
	answer("[1h]", "10m\n")

	flow := hold("send", true)
	answer("[o]pen files to this caller for an hour, [n]o, [s]kip, [q]uit:", "a\n")
	answer("only once", "")
	answer("[q]uit:", "o\n")
	answer("Waiting for calls", "q\n")
	_, err = io.Copy(io.Discard, reader)
	check(err)

	for id, want := range map[string]string{denied: "denied wrong folder", forAWhile: "approved ", flow: "approved "} {
		r, err := desk.Status(id)
		if check(err); string(r.State)+" "+r.Denial != want {
			t.Errorf("%s is %s %s, want %s", r.Tool, r.State, r.Denial, want)
		}
	}
	if standing, err := desk.Standing(); err != nil || len(standing) != 1 || standing[0].Tool != "edit" || standing[0].Until.IsZero() {
		t.Errorf("standing = %+v, %v", standing, err)
	}
	if open, err := policy.OpenGuard(state.Store).States(); err != nil || len(open) != 1 || open[0].State != "open" {
		t.Errorf("flow = %+v, %v", open, err)
	}
}
