package signed

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"sluice/internal/ledger"
	"sluice/internal/rawjson"
)

// Audited counts what an export holds.
type Audited struct{ Signed, UnsignedCalls int }

// Audit checks the provenance of every entry in an export of the ledger, and
// stops at the first that its signature does not bear out.
func (t Trust) Audit(export io.Reader) (found Audited, err error) {
	valid := map[[3]string]bool{} // one tool is called many times
	err = ledger.EachExported(export, func(e rawjson.Value) error {
		text := func(name string) string { return rawjson.Text(rawjson.Get(e, name)) }
		provenance := rawjson.Get(e, "provenance")
		if provenance == nil {
			if text("kind") == string(ledger.KindCall) && text("status") == ledger.Allowed {
				found.UnsignedCalls++
			}
			return nil
		}
		if claim := [3]string{string(provenance), text("tool"), text("definition")}; !valid[claim] {
			if err := t.Recheck(provenance, claim[1], claim[2]); err != nil {
				return fmt.Errorf("the definition of %s is refused, because %w", claim[1], err)
			}
			valid[claim] = true
		}
		found.Signed++
		return nil
	})
	if err == nil && found.Signed == 0 {
		err = errors.New("no entry has any provenance to check")
	}
	return found, err
}

// Recheck reports why a recorded provenance is not just what its signature says of a tool's definition.
func (t Trust) Recheck(provenance rawjson.Value, tool, hash string) error {
	text := func(name string) string { return rawjson.Text(rawjson.Get(provenance, name)) }
	verified, err := t.Verify(text("signature"), Want{Publisher: text("publisher"), Tool: tool, Hash: hash})
	if err == nil && !bytes.Equal(rawjson.Canonical(provenance), rawjson.Canonical(rawjson.From(verified))) {
		return errors.New("its recorded provenance says more, or less, than was signed")
	}
	return err
}
