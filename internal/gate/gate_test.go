package gate_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/seed"
	"sluice/internal/source"
)

func TestMain(m *testing.M) { seed.Main(m) }

// However a request is spelt, a server that reads it laxly runs only what policy
// allowed, and the ledger already holds those very arguments.
func TestWhatWasJudgedIsWhatIsSent(t *testing.T) {
	state := sluicetest.State(t)
	cfg, err := config.Parse("sluice.yaml", []byte("policy: {default: deny, rules: [{name: small, effect: allow, tools: [bank/pay], when: args.amount < 100}]}"))
	if err != nil {
		t.Fatal(err)
	}
	var sent rawjson.Value
	var recorded *ledger.Row
	run := func(_ context.Context, a *gate.Admitted) (_ rawjson.Value, err error) {
		sent = a.Params()
		recorded, err = state.Ledger.Get(a.Seq())
		return mcp.TextResult("done"), err
	}
	const schema = `{"type":"object","properties":{"amount":{"type":"integer"}}}`
	tools := source.NewSet("", []source.Tool{{Name: "pay", Input: schema, Run: run}, {Name: "close", Input: schema, Run: run}})
	g := gate.New(state, secret.Open(state.Store, state.Ledger, state.Keys))
	if err := g.Configure(cfg, []*gate.Mount{{Source: policy.Source{Name: "bank", Builtin: true}, Tools: tools}}); err != nil {
		t.Fatal(err)
	}
	peer := &gate.Peer{Caller: &policy.Caller{Name: "agent"}, Client: mcp.NewClient(false, nil)}

	spelt := func(t *rapid.T, name string) string {
		return rapid.SampledFrom([]string{name, name, fmt.Sprintf(`\u%04x`, name[0]) + name[1:], strings.ToUpper(name), strings.ReplaceAll(name, "s", "ſ")}).Draw(t, name)
	}
	object := func(t *rapid.T, members ...func() string) string {
		var parts []string
		for _, member := range slices.Concat(members, rapid.SliceOfN(rapid.SampledFrom(members), 0, 1).Draw(t, "again")) {
			parts = append(parts, member())
		}
		return "{" + strings.Join(rapid.Permutation(parts).Draw(t, "order"), " ,") + "}"
	}
	ran := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			amount := func() string {
				return `"` + spelt(t, "amount") + `":` + rapid.SampledFrom([]string{"5", "99", "0.99e2", "100", "1e3", "9007199254740993"}).Draw(t, "amount")
			}
			params := object(t,
				func() string {
					return `"` + spelt(t, "name") + `":"bank__` + rapid.SampledFrom([]string{"pay", `p\u0061y`, "close"}).Draw(t, "tool") + `"`
				},
				func() string { return `"` + spelt(t, "arguments") + `":` + object(t, amount) })
			m, err := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`))
			if sent = nil; err == nil && mcp.CheckParams(m.Params) == nil {
				_, _ = g.Serve(t.Context(), &gate.Call{Peer: peer, Method: m.Method, Params: m.Params}) // only what runs matters here
			}
			if sent == nil {
				continue
			}
			ran++
			var lax struct {
				Name      string
				Arguments struct{ Amount float64 }
			}
			if err := json.Unmarshal(sent, &lax); err != nil || lax.Name != "pay" || lax.Arguments.Amount >= 100 {
				t.Fatalf("%s ran as %+v (%v)", params, lax, err)
			}
			if recorded.Tool != "pay" || !bytes.Equal(recorded.Args, rawjson.Get(sent, "arguments")) {
				t.Fatalf("%s was recorded as %s %s", sent, recorded.Tool, recorded.Args)
			}
		}
	})
	if ran == 0 {
		t.Error("no drawn request was allowed, so nothing was checked")
	}
}
