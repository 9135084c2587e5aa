package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/ledger"
)

func ledgerExportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Verify the ledger, then write it as JSON Lines, CSV or tlog-tiles, oldest first",
		Example: "  sluice ledger export --format csv --since 30d -o calls.csv\n  sluice ledger export --format tiles -o public/log",
		Args:    cobra.NoArgs,
	}
	format := cmd.Flags().String("format", "jsonl", "jsonl, csv or tiles")
	path := cmd.Flags().StringP("output", "o", "", "write to this new file, or for tiles this folder, instead of standard output")
	arguments := cmd.Flags().Bool("arguments", false, "include the kept arguments, decrypted")
	q := ledgerFilters(cmd)
	cmd.RunE = withState(a, func(cmd *cobra.Command, state *home.State, _ []string) error {
		write := map[string]func(io.Writer, ledgerRows) error{"jsonl": ledger.WriteLines, "csv": ledger.WriteCSV}[*format]
		switch {
		case *format == "tiles" && (*path == "" || *arguments || *q != ledger.Query{}):
			return usagef("tiles hold every entry and no arguments: give -o FOLDER, and no filter")
		case *format != "tiles" && write == nil:
			return usagef("unknown format %q; %s", *format, config.Suggest(*format, []string{"jsonl", "csv", "tiles"}))
		}
		if err := checkKind(state.Ledger, q.Kind); err != nil {
			return err
		}
		if _, err := os.Lstat(*path); err == nil && write != nil { // before the long part
			return fmt.Errorf("%s exists; name a new file", *path)
		}
		report, err := a.home.Verify(cmd.Context(), state.Ledger, ledger.VerifyOptions{Progress: a.verifyProgress()})
		if err != nil {
			return fmt.Errorf("nothing was exported: %w", err)
		}
		if write == nil {
			return state.Ledger.WriteTiles(cmd.Context(), *path, report)
		}
		if q.Oldest = true; q.Before == nil || *q.Before > report.Entries {
			q.Before = &report.Entries
		}
		from := state.Ledger
		if !*arguments {
			from = ledger.Open(state.Store, nil)
		}
		rows := untilDone(cmd.Context(), from.Rows(*q))
		if *path == "" {
			return write(a.out, rows)
		}
		f, err := os.OpenFile(*path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(write(f, rows), f.Close()); err != nil {
			return errors.Join(err, os.Remove(*path)) // half an export would pass for a whole one
		}
		return nil
	})
	return cmd
}
