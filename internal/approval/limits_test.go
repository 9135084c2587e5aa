package approval

import (
	"crypto/rsa"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"sluice/internal/sluicetest/limit"
	"sluice/internal/store"
)

func TestLimitOfOpenRequests(t *testing.T) {
	b := newBench(t)
	numbered := func(n int) *Ask { return ask(fmt.Sprintf(`{"n":%d}`, n)) }
	first := b.hold(numbered(1))
	for n := 2; n < 100; n++ {
		b.hold(numbered(n))
	}
	limit.Refuses(t, "Open approval requests of one caller", 100, "per_caller is 100", func(n int) error {
		_, err := b.Hold(b.cfg, numbered(n))
		return err
	})
	// A repeat and another caller still get in, and an answer makes room.
	b.hold(numbered(2))
	b.hold(ask(`{}`, otherActions["caller"]))
	must(b.Decide(first.ID, Decision{}, local))
	b.hold(numbered(101))
}

func TestLimitOfHeldBytes(t *testing.T) {
	limit.Refuses(t, "Bytes in the open approval requests of one caller", 256<<20, "over 256 MiB", func(n int) error {
		b, next := newBench(t), ask(`{"n":2}`)
		b.hold(ask(`{"n":1}`))
		wantErr(t, b.store.Write(func(tx *store.Tx) error {
			return tx.Exec(`UPDATE approval_calls SET bytes = $1`, n-len(b.sealCall("", next)))
		}), nil)
		_, err := b.Hold(b.cfg, next)
		return err
	})
}

func TestLimitsOfAnswers(t *testing.T) {
	b := newBench(t)
	holding := func(n int) *Request { return b.hold(ask(`{"text":"` + strings.Repeat("x", n) + `"}`)) }
	around := len(formIntro + holding(0).Text())
	limit.Refuses(t, "A call shown in a host's form", 8<<10, "does not count", func(n int) error {
		return b.Answer(holding(n-around).ID, []byte(ticked))
	})
	// Each of these takes six bytes in the ledger's entry.
	limit.Refuses(t, "The reason for an answer", 4000, "4000 characters", func(n int) error {
		_, err := b.Decide(holding(n).ID, Decision{Reason: strings.Repeat("\x01", n)}, local)
		return err
	})
	limit.Refuses(t, "Desktop notifications from one process", 6, "not shown", func(n int) error {
		d := newBench(t)
		for range n {
			if !d.popups.Allow("") {
				return errors.New("not shown")
			}
		}
		return nil
	})
}

func TestLimitsOfApprovers(t *testing.T) {
	limit.Refuses(t, "An approver's name", 128, "up to 128", func(n int) error {
		return newBench(t).Enrol(strings.Repeat("é", n), newHolder("").key(), unsigned)
	})
	limit.Holds(t, "An approver's RSA key", func() {
		for _, bits := range []int{2047, 2048} {
			modulus := new(big.Int).SetBit(big.NewInt(1), bits-1, 1)
			_, err := ParseKey(sshKey{must(ssh.NewPublicKey(&rsa.PublicKey{N: modulus, E: 65537}))}.String())
			if (err == nil) != (bits == 2048) || err != nil && !strings.Contains(err.Error(), "2048 bits") {
				t.Errorf("%d bits: %v", bits, err)
			}
		}
	})
}
