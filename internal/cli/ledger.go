package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sluice/internal/config"
	"sluice/internal/durable"
	"sluice/internal/home"
	"sluice/internal/visible"
)

func init() { register(ledgerCommand) }

func ledgerCommand(a *app) *cobra.Command {
	return group("ledger", "Read and prove the record", ledgerListCommand(a), ledgerShowCommand(a), ledgerVerifyCommand(a),
		ledgerCheckpointCommand(a), ledgerProofCommand(a), ledgerExportCommand(a), ledgerKeyCommand(a), ledgerRotateCommand(a),
		ledgerEraseCommand(a))
}

// withState is the RunE of a command that needs the state open.
func withState(a *app, run func(*cobra.Command, *home.State, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		state, err := a.open()
		if err != nil {
			return err
		}
		return run(cmd, state, args)
	}
}

// entryArg accepts the one argument N, and stores it in seq.
func entryArg(seq *int64) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) (err error) {
		if *seq, err = strconv.ParseInt(strings.Join(args, " "), 10, 64); err != nil {
			return usagef("name one entry by its number, the SEQ in `sluice ledger list`")
		}
		return nil
	}
}

func ledgerShowCommand(a *app) *cobra.Command {
	var seq int64
	return &cobra.Command{
		Use:     "show N",
		Short:   "Print one entry as JSON, with its outcome and arguments",
		Example: "  sluice ledger show 42",
		Args:    entryArg(&seq),
		RunE: withState(a, func(_ *cobra.Command, state *home.State, _ []string) error {
			r, err := state.Ledger.Get(seq)
			if err == nil {
				_, err = fmt.Fprintln(a.out, visible.JSON(r.JSON()))
			}
			return err
		}),
	}
}

func ledgerEraseCommand(a *app) *cobra.Command {
	var yes bool
	var age config.Duration
	var seq int64
	cmd := &cobra.Command{
		Use:     "erase N | --older-than DURATION",
		Short:   "Erase kept arguments now; the entries and their proofs stay",
		Example: "  sluice ledger erase 42\n  sluice ledger erase --older-than 7d",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("older-than") {
				return cobra.NoArgs(cmd, args)
			}
			return entryArg(&seq)(cmd, args)
		},
		RunE: withState(a, func(cmd *cobra.Command, state *home.State, args []string) error {
			which, erase := fmt.Sprint("entry ", seq), func() error { return state.Ledger.Erase(person(), seq) }
			if len(args) == 0 {
				which = "every entry from before " + localTime(time.Now().Add(-age.D()))
				erase = func() error {
					return cmp.Or(state.Ledger.Expire(cmd.Context(), person(), age.D(), 0), cmd.Context().Err())
				}
			}
			if _, err := state.Ledger.Get(seq); err != nil && len(args) > 0 {
				return err
			}
			if err := a.confirm(yes, "Erase the arguments of "+which+", for good?"); err != nil {
				return err
			}
			if err := erase(); err != nil {
				return err
			}
			fmt.Fprintf(a.out, "Erased the arguments of %s.\n", which)
			return nil
		}),
	}
	cmd.Flags().Var(&age, "older-than", "erase those of every entry older than this, such as 7d")
	yesFlag(cmd, &yes)
	return cmd
}

// verifyProgress returns a function that draws a bar on a terminal, once the work has taken a moment.
func (a *app) verifyProgress() func(done, total int64) {
	if f, ok := a.err.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return nil
	}
	const width = 30
	last, drawn := time.Now(), false
	wipe := func() {
		if drawn {
			fmt.Fprint(a.err, "\r\x1b[K")
		}
		drawn = false
	}
	a.onClose(func() error { wipe(); return nil }) // before an error is printed
	return func(done, total int64) {
		if done == total {
			wipe()
		} else if time.Since(last) > 100*time.Millisecond {
			fmt.Fprintf(a.err, "\rverifying [%-*s] %d of %d", width, strings.Repeat("=", int(done*width/total)), done, total)
			last, drawn = time.Now(), true
		}
	}
}

// writeOut writes to the file at path, or to standard output if there is none.
func writeOut(stdout io.Writer, path string, data []byte) error {
	if path != "" {
		return durable.WriteFile(path, data, 0o600)
	}
	_, err := stdout.Write(data)
	return err
}
