package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
	"sluice/internal/source/code/host"
)

func TestLimits(t *testing.T) {
	r := newRig(t, config.NewHostRelay().Hosts)
	register := func(id, size int) error {
		r.descriptor.ID = fmt.Sprint(id)
		body := rawjson.From(message{Protocol: Protocol, Descriptor: &r.descriptor})
		if w := r.request(t.Context(), http.MethodPost, registerPath, append(body, strings.Repeat(" ", max(0, size-len(body)))...)); w.Code != http.StatusCreated {
			return fmt.Errorf("%d %s", w.Code, w.Body)
		}
		return nil
	}
	limit.Refuses(t, "A message to or from an execution host", 1_310_720, `413 {"accepted":false,"error":{"code":"body_too_large"`, func(n int) error { return register(0, n) })
	limit.Refuses(t, "Execution hosts on one relay", 64, "code.relay.hosts", func(n int) (err error) {
		for id := 0; id < n && err == nil; id++ {
			err = register(id, 0)
		}
		return err
	})

	// A run that is taken and at once cancelled has passed the checks.
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	runs := 0
	send := func(argument string) error {
		runs++
		r.descriptor.ID = "0"
		r.register("")
		_, err := r.links["0"].Run(cancelled, &host.Request{ID: fmt.Sprint(runs), Arguments: []rawjson.Value{[]byte(argument)}})
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	overhead := len(rawjson.From(host.Request{ID: "1", Arguments: []rawjson.Value{[]byte(`""`)}}))
	limit.Refuses(t, "A message to or from an execution host", 1_310_720-256, "the relay carries at most", func(n int) error {
		return send(`"` + strings.Repeat("x", n-overhead) + `"`)
	})
	// The list of arguments is the first level.
	limit.Refuses(t, "Nesting of arguments for a browser host", 32, "32 levels", func(n int) error {
		return send(strings.Repeat("[", n-1) + "0" + strings.Repeat("]", n-1))
	})
	limit.Refuses(t, "Entries of a collection for a browser host", 1024, "1,024 entries", func(n int) error { return send("[" + strings.Repeat("0,", n-1) + "0]") })
	limit.Refuses(t, "A key in arguments for a browser host", 256, "1 to 256 characters", func(n int) error { return send(`{"😀` + strings.Repeat("é", n-2) + `":0}`) })
	if send(`{"":1}`) == nil {
		t.Error("an empty key was sent")
	}
}
