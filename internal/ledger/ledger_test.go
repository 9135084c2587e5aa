package ledger_test

import (
	"testing"

	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
)

func TestSmoke(t *testing.T) {
	l := sluicetest.State(t).Ledger
	r := &ledger.Record{Entry: ledger.Entry{Kind: ledger.KindCall, Status: ledger.Allowed}, Payload: []byte(`{"a":1}`), Keep: []byte(`{"a":1}`)}
	if err := l.Append(r); err != nil {
		t.Fatal(err)
	}
	l.Later(&ledger.Record{Entry: ledger.Entry{Kind: ledger.KindOutcome, Status: ledger.OK, Call: &r.Seq}, Payload: []byte("x")})
	if err := l.Flush(); err != nil {
		t.Fatal(err)
	}
	rows, err := l.List(ledger.Query{})
	if err != nil || len(rows) != 1 || rows[0].Result() != ledger.OK {
		t.Fatal(rows, err)
	}
	t.Log(rows[0].JSON())
	if _, err := l.Verify(t.Context(), ledger.VerifyOptions{}); err != nil {
		t.Fatal(err)
	}
}
