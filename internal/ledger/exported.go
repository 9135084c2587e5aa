package ledger

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// maxExported bounds one entry with its arguments, which a held call keeps whole.
const maxExported = 128 << 20

// EachExported calls f for the entries that `ledger export` or `ledger list --json`
// printed, one at a time. An error says which entry it is about.
func EachExported(r io.Reader, f func(entry rawjson.Value) error) error {
	in := &io.LimitedReader{R: r}
	dec := jsontext.NewDecoder(in, jsontext.AllowInvalidUTF8(true))
	for n := 1; ; {
		in.N = maxExported + 1<<10 // with what stands between two entries
		var entry rawjson.Value
		var err error
		if kind := dec.PeekKind(); kind == ']' || kind == '[' && dec.StackDepth() == 0 {
			if _, err = dec.ReadToken(); err == nil {
				continue
			}
		} else {
			entry, err = dec.ReadValue()
		}
		switch _, syntax := errors.AsType[*jsontext.SyntacticError](err); {
		case len(entry) > maxExported || err != nil && in.N == 0:
			return fmt.Errorf("entry %d is over the limit of %s", n, visible.Size(maxExported))
		case syntax || err == nil && rawjson.Get(entry, "kind") == nil:
			return fmt.Errorf("item %d is not a ledger entry; give the output of `sluice ledger export` or `sluice ledger list --json`", n)
		case errors.Is(err, io.EOF):
			return nil
		}
		if err == nil {
			err = f(entry)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", n, err)
		}
		n++
	}
}
