package policy

import (
	"fmt"
	"time"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// KindFlow marks the ledger's entries for destinations that were opened and closed.
const KindFlow ledger.Kind = "flow"

// Opening lifts the data-flow hold for one caller and one SOURCE or SOURCE/TOOL.
// The rules still apply there.
type Opening struct {
	Caller      string `json:"caller"`
	Destination string `json:"destination"`
}

// Open lifts the hold for FlowWindow. authority checks the person's say-so.
func (o Opening) Open(l *ledger.Ledger, person string, authority func(*store.Tx) (proof rawjson.Value, err error)) (until time.Time, err error) {
	now := time.Now()
	until = now.Add(FlowWindow)
	_, err = l.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		proof, err := authority(tx)
		if err != nil {
			return nil, err
		}
		err = tx.Exec(`DELETE FROM flow_openings WHERE expires <= $1 OR caller = $2 AND destination = $3`, now.UnixMilli(), o.Caller, o.Destination)
		if err != nil {
			return nil, err
		}
		data := rawjson.From(o)
		if !rawjson.IsNull(proof) {
			data = rawjson.Set(data, proof, "proof")
		}
		return []ledger.Entry{{Kind: KindFlow, Caller: person, Source: o.Destination, Status: "opened", Data: data}},
			tx.Exec(`INSERT INTO flow_openings (caller, destination, expires) VALUES ($1, $2, $3)`, o.Caller, o.Destination, until.UnixMilli())
	})
	return until, err
}

// Close ends an opening early.
func (o Opening) Close(l *ledger.Ledger, person string) error {
	_, err := l.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		n, err := tx.Count(`DELETE FROM flow_openings WHERE expires > $1 AND caller = $2 AND destination = $3`, time.Now().UnixMilli(), o.Caller, o.Destination)
		if err == nil && n == 0 {
			err = fmt.Errorf("%s is not open for %s; see `sluice flow list`", o.Destination, o.Caller)
		}
		return []ledger.Entry{{Kind: KindFlow, Caller: person, Source: o.Destination, Status: "closed", Data: rawjson.From(o)}}, err
	})
	return err
}

// FlowState is a read that is remembered, or a destination that is open.
type FlowState struct {
	Caller string `json:"caller"`
	// State is "private", "untrusted" or "open".
	State  string    `json:"state"`
	Source string    `json:"source"`
	Until  time.Time `json:"until"`
}

// States returns what the data-flow rule goes by now.
func (g *Guard) States() ([]FlowState, error) {
	return store.All(g.store, func(row store.Row) (s FlowState, err error) {
		var expires int64
		err = row.Scan(&s.Caller, &s.State, &s.Source, &expires)
		s.Until = time.UnixMilli(expires)
		return s, err
	}, `SELECT caller, label, origin, expires FROM flow_marks WHERE expires > $1
		UNION ALL SELECT caller, 'open', destination, expires FROM flow_openings WHERE expires > $1
		ORDER BY 1, 2, 3`, time.Now().UnixMilli())
}
