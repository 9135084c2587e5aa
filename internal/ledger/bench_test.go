package ledger_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"sluice/internal/ledger"
	"sluice/internal/sluicetest"
)

// BenchmarkCall appends a decision and its outcome, as the gate does, with calls in flight.
func BenchmarkCall(b *testing.B) {
	args, digest := `{"text":"`+strings.Repeat("x", 100)+`"}`, "sha256:"+strings.Repeat("0", 64)
	for _, inFlight := range []int{1, 4, 16, 64} {
		b.Run(fmt.Sprint("c", inFlight), func(b *testing.B) {
			l := sluicetest.Reopen(b, sluicetest.NewHome(b)).Ledger
			b.ReportAllocs()
			b.ResetTimer()
			var wg sync.WaitGroup
			for range inFlight {
				wg.Go(func() {
					for range b.N/inFlight + 1 {
						r := call(args)
						r.Rule, r.Definition, r.Policy = "reads", digest, digest
						if err := l.Append(r); err != nil {
							b.Error(err)
						}
						l.Later(outcome(r.Seq, ledger.OK))
					}
				})
			}
			wg.Wait()
		})
	}
}
