package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

// A proof file has room for the largest payload, disclosed.
const maxProofFile, maxPayload = 256 << 20, 128 << 20

type ledgerVerify struct {
	*app
	key, since, proof, store string
	witnesses                []string
	json                     bool
}

func ledgerVerifyCommand(a *app) *cobra.Command {
	v := &ledgerVerify{app: a}
	cmd := &cobra.Command{
		Use:   "verify [PROOF]",
		Short: "Check the whole ledger, or one proof file, against the public key",
		Example: "  sluice ledger verify\n  sluice ledger verify --since monday.checkpoint\n" +
			"  sluice ledger verify 42.tlog-proof --key ledger.pub",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 {
				v.proof = args[0]
			}
			switch {
			case v.proof != "" && v.since+v.store != "":
				return usagef("a proof is checked alone, without --since or --store")
			case v.proof == "" && len(v.witnesses) > 0:
				return usagef("--witness is for checking a proof")
			}
			if v.key, err = publicKeyArg(v.key); err != nil {
				return err
			}
			if v.proof != "" {
				return v.checkProof()
			}
			return v.checkLog(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.StringVar(&v.key, "key", "", "the ledger's public `key`, or a file that holds it (default: this home's)")
	f.StringVar(&v.since, "since", "", "also prove that the log only grew since the checkpoint or proof in this `file`")
	f.StringVar(&v.store, "store", "", "check this SQLite `file`, such as a backup, instead of the store")
	f.StringArrayVar(&v.witnesses, "witness", nil, "require a cosignature on the proof by this `key`; may be repeated")
	f.BoolVar(&v.json, "json", false, "print the result as JSON")
	return cmd
}

// publicKeyArg returns the key that a flag spells out, or that is in the file it names.
func publicKeyArg(arg string) (string, error) {
	if arg == "" {
		return "", nil
	}
	text, err := textfile.Read(arg, 4<<10)
	if err != nil && strings.Count(arg, "+") >= 2 {
		return arg, nil
	} else if err == nil && len(text) == 0 {
		err = fmt.Errorf("%s is empty", arg)
	}
	return string(text), err
}

// needKey falls back on the home's public key, and opens nothing else.
func (v *ledgerVerify) needKey() (err error) {
	if v.key != "" {
		return nil
	}
	if err := v.load(); err != nil {
		return err
	}
	if v.key, err = v.home.LedgerKey(); errors.Is(err, fs.ErrNotExist) {
		return usagef("add --key with the ledger's public key, which its owner prints with `sluice ledger key`")
	}
	return err
}

func (v *ledgerVerify) checkProof() (err error) {
	for i, witness := range v.witnesses {
		if v.witnesses[i], err = publicKeyArg(witness); err != nil {
			return err
		}
	}
	file, err := textfile.Read(v.proof, maxProofFile)
	if err := cmp.Or(err, v.needKey()); err != nil {
		return err
	}
	p, err := ledger.CheckProof(file, v.key, v.witnesses...)
	if err != nil {
		return fmt.Errorf("%s: %w", v.proof, err)
	}
	if !v.json {
		fmt.Fprintf(v.out, "ok: entry %d is in the signed ledger of %d entries\n", p.Seq, p.Size)
	}
	_, err = fmt.Fprintln(v.out, visible.JSON(p.JSON()))
	return err
}

func (v *ledgerVerify) checkLog(ctx context.Context) error {
	o := ledger.VerifyOptions{Progress: v.verifyProgress()}
	if v.since != "" {
		earlier, err := textfile.Read(v.since, maxProofFile)
		if err != nil {
			return err
		}
		o.Since = map[string][]byte{v.since: earlier}
	}
	report, err := v.verify(ctx, o)
	if v.json {
		result := struct {
			Valid bool `json:"valid"`
			*ledger.Report
			Error string `json:"error,omitzero"`
			Bad   *int64 `json:"first_bad_entry,omitzero"`
		}{Valid: err == nil}
		if err == nil {
			result.Report = report
		} else {
			result.Error = err.Error()
		}
		if bad, ok := errors.AsType[*ledger.BadEntry](err); ok {
			result.Bad = &bad.Seq
		}
		err = cmp.Or(err, printJSON(v.app, result))
	}
	if err != nil || v.json {
		return err
	}
	fmt.Fprintf(v.out, "ok: %d entries verified, with the root %s\n", report.Entries, report.Root)
	if v.since != "" {
		fmt.Fprintf(v.out, "The log has only grown since %s.\n", v.since)
	}
	if !report.Arguments {
		fmt.Fprintln(v.out, "The encrypted arguments were not checked, which takes the private keys.")
	}
	return nil
}

func (v *ledgerVerify) verify(ctx context.Context, o ledger.VerifyOptions) (*ledger.Report, error) {
	if v.store != "" {
		if err := v.needKey(); err != nil {
			return nil, err
		}
		db, err := home.OpenFile(v.store)
		if err != nil {
			return nil, err
		}
		v.onClose(db.Close)
		o.Key = v.key
		return ledger.Open(db, nil).Verify(ctx, o)
	}
	o.Key = v.key
	state, locked := v.open()
	if locked == nil {
		return v.home.Verify(ctx, state.Ledger, o)
	}
	// An auditor has the store and the public key, but not the private ones.
	if v.config == nil || v.needKey() != nil {
		return nil, locked
	}
	db, err := v.home.OpenStore(v.config)
	if err != nil {
		return nil, locked
	}
	v.onClose(db.Close)
	fmt.Fprintln(v.err, "sluice: going on with the public key alone:", visible.Text(locked.Error()))
	return v.home.Verify(ctx, ledger.Open(db, nil), o)
}
