package cli

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/durable"
	"sluice/internal/receipt"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

func init() { register(attestCommand, receiptsCommand) }

func attestCommand(a *app) *cobra.Command {
	var who callerFlags
	var output string
	cmd := &cobra.Command{
		Use:   "attest SOURCE[/TOOL] [JSON | -]",
		Short: "Prove with a live call that the gate governs a server, and keep a receipt",
		Long: "Call one read-only tool through the gate with a pass, see a synthetic drift quarantined, and sign\n" +
			"what happened. With no TOOL, it calls the first that is read-only, allowed and needs no arguments.",
		Example: "  sluice attest files -o files.receipt.json\n  sluice attest files/list_directory '{\"path\": \".\"}'",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			run := receipt.Run{By: person()}
			if run.Source, run.Tool, _ = strings.Cut(args[0], "/"); run.Tool == "" && len(args) > 1 {
				return usagef("arguments need a tool, named as SOURCE/TOOL")
			}
			a.adjust = func(cfg *config.Config) {
				if server := cfg.Servers[run.Source]; server != nil && server.Pass == nil {
					server.Pass = &config.Pass{Lifetime: config.Duration(config.MaxPassLifetime)}
				}
			}
			if run.Caller, err = who.caller("cli"); err != nil {
				return err
			}
			if run.Args, err = a.callArguments(args[1:]); err != nil {
				return err
			}
			if _, err := a.configured(run.Source); err != nil {
				return err
			}
			// The gate would warn of the synthetic drift as if it were real.
			slog.SetDefault(slog.New(slog.NewTextHandler(a.err, &slog.HandlerOptions{Level: slog.LevelError})))
			if run.Gate, err = a.gate(cmd.Context(), run.Source); err != nil {
				return err
			}
			run.State = a.state
			file, err := run.Attest(cmd.Context())
			if err == nil && output != "" {
				err = durable.WriteFile(output, file, 0o644)
			}
			if err != nil {
				return err
			}
			_, err = a.showReceipt(file, a.state.Ledger.FirstKey(), receipt.StaleAfter)
			return err
		},
	}
	who.add(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "also write the receipt to this `file`")
	return cmd
}

func (a *app) showReceipt(file []byte, key string, maxAge time.Duration) (stale bool, err error) {
	v, err := receipt.Verify(file, key, maxAge)
	if err != nil {
		return false, err
	}
	for _, line := range []string{
		fmt.Sprintf("Source:  %s, with %d pinned tools", v.Source, len(v.Tools)),
		fmt.Sprintf("Call:    %s, ledger entry %d, result %s", v.Call.Tool.Name, v.Call.Seq, shortHash(v.Call.Result)),
		fmt.Sprintf("Pass:    %s, with a DPoP proof", v.Pass.ID),
		fmt.Sprintf("Drift:   synthetic, %s", v.Drift.Status),
		fmt.Sprintf("Signed:  verified, %s, as of %s", freshness(v), v.Time.Format(time.RFC3339)),
	} {
		fmt.Fprintln(a.out, visible.Line(line))
	}
	return v.Stale, nil
}

func freshness(v *receipt.Verified) string {
	if v.Stale {
		return "stale"
	}
	return "recent"
}

func receiptsCommand(a *app) *cobra.Command {
	return group("receipts", "Read and check the receipts that attest makes",
		receiptsListCommand(a), receiptsExportCommand(a), receiptsVerifyCommand(a))
}

func receiptsListCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List each source's newest receipt",
		Example: "  sluice receipts list",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			rows, err := receipt.List(state.Store, state.Ledger.FirstKey())
			if err != nil {
				return err
			}
			return list(a, l, rows, []string{"SOURCE", "ATTESTED", "STATE", "TOOLS", "CALL"}, func(v *receipt.Verified) []string {
				return []string{v.Source, localTime(v.Time), freshness(v), fmt.Sprint(len(v.Tools)), v.Call.Tool.Name}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func receiptsExportCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "export SOURCE",
		Short:   "Print a source's newest receipt",
		Example: "  sluice receipts export files > files.receipt.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			file, err := receipt.Kept(state.Store, args[0])
			if err == nil {
				_, err = a.out.Write(file)
			}
			return err
		},
	}
}

func receiptsVerifyCommand(a *app) *cobra.Command {
	v, maxAge := ledgerVerify{app: a}, config.Duration(receipt.StaleAfter)
	cmd := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Check a receipt offline, with the ledger's public key",
		Example: "  sluice receipts verify files.receipt.json --key ledger.pub --max-age 7d",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := textfile.Read(args[0], 16<<20)
			if err == nil {
				v.key, err = publicKeyArg(v.key)
			}
			if err == nil {
				err = v.needKey()
			}
			if err != nil {
				return err
			}
			stale, err := a.showReceipt(file, v.key, maxAge.D())
			if stale && cmd.Flags().Changed("max-age") {
				return fmt.Errorf("the receipt is older than %s; `sluice attest` makes a new one", maxAge)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&v.key, "key", "", "the ledger's public `key`, or a file that holds it (default: this home's)")
	cmd.Flags().Var(&maxAge, "max-age", "the age at which it is stale; if given, a stale receipt fails")
	return cmd
}
