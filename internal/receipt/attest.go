package receipt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/actionpass"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/pass"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/store"
	"sluice/internal/visible"
)

// Run is one live proof.
type Run struct {
	State *home.State
	// Gate must have Source mounted with passes switched on.
	Gate   *gate.Gate
	Source string
	Caller *policy.Caller
	// Tool is the one to call. The default is the first that is read-only, allowed, and takes Args.
	Tool string
	Args rawjson.Value
	// By names the person.
	By string
}

// Attest makes a receipt, and keeps it as the source's newest.
func (r Run) Attest(ctx context.Context) ([]byte, error) {
	peer := &gate.Peer{Caller: r.Caller, Sources: []string{r.Source}, Done: ctx.Done()}
	reports := r.Gate.Survey(ctx, peer)
	if len(reports) != 1 {
		return nil, fmt.Errorf("%s is not a source here", r.Source)
	} else if reports[0].Err != nil {
		return nil, reports[0].Err
	}
	s := Statement{Source: r.Source}
	for _, o := range reports[0].Tools {
		if o.State != pin.Pinned {
			return nil, fmt.Errorf("%s is held back, because %s; review it with `sluice pins diff`", pin.Label(r.Source, pin.Tool, o.Name), o.Reason)
		}
		s.Tools = append(s.Tools, Tool{o.Name, o.Hash})
	}
	tool, err := r.choose(reports[0].Tools)
	if err != nil {
		return nil, err
	}
	call, err := r.call(ctx, peer, tool.Name, &s.Pass)
	if err != nil {
		return nil, err
	}
	s.Call = Call{Tool{call.Tool, call.Definition}, call.Seq, call.Digest, call.Outcome.Digest}
	if s.Drift, err = rehearseDrift(ctx, tool.Tool, r.Args); err != nil {
		return nil, fmt.Errorf("the synthetic drift: %w", err)
	}
	return r.seal(s, call)
}

func (r Run) choose(tools []*gate.Offer) (*gate.Offer, error) {
	i := slices.IndexFunc(tools, func(o *gate.Offer) bool {
		if r.Tool != "" {
			return o.Name == r.Tool
		}
		return o.ReadOnly && o.CheckArgs(r.Args) == nil && r.Gate.Outlook(r.Caller, o) == "allow"
	})
	switch {
	case i < 0 && r.Tool == "":
		return nil, fmt.Errorf("%s has no allowed read-only tool that runs without arguments; name one, as in `sluice attest SOURCE/TOOL '{\"path\":\".\"}'`", r.Source)
	case i < 0:
		return nil, fmt.Errorf("%s has no tool named %q; see `sluice tools`", r.Source, r.Tool)
	case !tools[i].ReadOnly:
		return nil, fmt.Errorf("%s is not marked read-only, and a receipt must change nothing; name another tool", r.Tool)
	}
	return tools[i], nil
}

// call runs the tool through the gate, and checks its pass as a server would.
func (r Run) call(ctx context.Context, peer *gate.Peer, tool string, evidence *Pass) (*ledger.Row, error) {
	var seq int64
	var sent actionpass.Call
	c := gate.ToolCall(peer, r.Source, tool, r.Args)
	c.NoWait = true
	c.Passed = func(at int64, params rawjson.Value) { seq, sent = at, actionpass.NewCall(c.Method, params) }
	result, err := r.Gate.Call(ctx, c)
	if err != nil {
		return nil, err
	} else if mcp.Failed(result) {
		return nil, fmt.Errorf("%s answered with an error; see it with `sluice call`, or name another tool", tool)
	}
	verifier := &actionpass.Verifier{
		Audience: pass.Audience(r.Source, r.Gate.Config().Servers[r.Source]),
		Trust:    pass.NewIssuer(r.State.Store, r.State.Keys).Trust,
	}
	verified, err := verifier.Verify(sent)
	if err != nil {
		return nil, err
	}
	if _, err := verifier.Verify(sent); !errors.Is(err, actionpass.ErrReplayed) {
		return nil, errors.New("the call's pass was not refused when it was used again")
	}
	*evidence = Pass{verified.ID, actionpass.TokenHash(sent.Token), verified.Holder.Thumbprint}
	if err := r.State.Ledger.Flush(); err != nil {
		return nil, err
	}
	row, err := r.State.Ledger.Get(seq)
	if err == nil && row.Outcome == nil {
		err = errors.New("the call's outcome is not in the ledger")
	}
	return row, err
}

// seal attests s in the ledger, whose signed checkpoint then covers all three entries.
func (r Run) seal(s Statement, call *ledger.Row) ([]byte, error) {
	l, f := r.State.Ledger, file{Format: format, Statement: rawjson.From(s)}
	attestation := &ledger.Record{Entry: ledger.Entry{Kind: Kind, Caller: r.By, Source: s.Source, Status: "attested", Data: digest(f.Statement)}}
	if err := l.Append(attestation); err != nil {
		return nil, err
	}
	for seq, into := range map[int64]*string{attestation.Seq: &f.Proofs.Attestation, call.Seq: &f.Proofs.Call, call.Outcome.Seq: &f.Proofs.Outcome} {
		proof, err := l.Prove(seq, ledger.ProofOptions{})
		if err != nil {
			return nil, err
		}
		*into = string(proof)
	}
	receipt := []byte(visible.JSON(rawjson.From(f)) + "\n")
	if _, err := Verify(receipt, l.FirstKey(), StaleAfter); err != nil {
		return nil, err
	}
	return receipt, r.State.Store.Write(func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO receipts (source, receipt) VALUES ($1, $2)
			ON CONFLICT (source) DO UPDATE SET receipt = excluded.receipt`, s.Source, receipt)
	})
}
