package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/source/evidence"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

func evidenceVerifyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Verify a receipt, or a chain of them, offline",
		Long: "Run the seven checks on the receipt in FILE, or in stdin for -. Nothing passes without a trusted context:\n" +
			`{"server_key_id", "namespace_id"}, and "predecessor": {"sequence", "receipt_hash"} unless the receipt is the first.`,
		Example: "  sluice evidence verify receipt.json --context notebook.json\n  sluice evidence verify chain.jsonl --chain --context notebook.json",
		Args:    cobra.ExactArgs(1),
	}
	contextFile := cmd.Flags().String("context", "", "the trusted context, in a JSON `file` such as \"sluice evidence key\" prints")
	many := cmd.Flags().Bool("chain", false, "FILE has consecutive receipts, one a line")
	asJSON := cmd.Flags().Bool("json", false, "print each receipt's checks as a line of JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		chain, in := &haidaa.Chain{}, a.in
		if chain.Trusted, err = trustedContext(*contextFile); err != nil {
			return err
		}
		if args[0] != "-" {
			if in, err = os.Open(args[0]); err != nil {
				return err
			}
			defer in.Close() //nolint:errcheck // it was only read
		}
		out, count := bufio.NewWriter(a.out), 0
		var last *haidaa.Verification
		err = eachReceipt(in, *many, func(raw []byte) {
			sound := last == nil || last.Overall != haidaa.Fail
			count, last = count+1, chain.Next(raw)
			if *asJSON {
				fmt.Fprintf(out, "%s\n", rawjson.From(last))
			} else if last.Overall == haidaa.Fail {
				fmt.Fprintf(out, "receipt %d: fail: %s\n", count, strings.Join(last.Failures, ", "))
			}
			if last.Fault != nil && sound { // only the first failure's cause
				fmt.Fprintf(a.err, "sluice: receipt %d: %s\n", count, visible.Line(last.Fault.Error()))
				if !*many && bytes.Contains(raw, []byte("}\n{")) {
					fmt.Fprintln(a.err, "sluice: for several receipts, one a line, add --chain")
				}
			}
		})
		switch {
		case err != nil:
		case last == nil:
			err = errors.New("the chain is empty")
		case last.Overall == haidaa.Fail:
			err = errReported
		case last.Overall != haidaa.Pass:
			err = errors.New("incomplete: hash and signature match the receipt's own key, which proves nothing; give the key that you trust with --context")
		case !*asJSON:
			fmt.Fprintf(out, "pass: %d of %[1]d, up to sequence %s with hash %s\n", count, chain.Trusted.Predecessor.Sequence, *last.Recomputed)
		}
		return cmp.Or(out.Flush(), err)
	}
	return cmd
}

func trustedContext(path string) (*haidaa.Context, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path, haidaa.MaxReceipt)
	if err != nil {
		return nil, err
	}
	trusted := new(haidaa.Context)
	if err := json.Unmarshal(text, trusted, json.RejectUnknownMembers(true)); err != nil {
		return nil, usagef("invalid_checkpoint: %s is not a trusted context: %w", path, err)
	} else if err := trusted.Check(); err != nil {
		return nil, usageError{err}
	}
	return trusted, nil
}

// eachReceipt hands over raw bytes, as the protocol demands. Of a receipt that is too long, it keeps enough to show that.
func eachReceipt(in io.Reader, lines bool, f func([]byte)) error {
	if !lines {
		raw, err := io.ReadAll(io.LimitReader(in, haidaa.MaxReceipt+1))
		if err == nil {
			f(raw)
		}
		return err
	}
	for r, rest := bufio.NewReaderSize(in, 2*haidaa.MaxReceipt), false; ; {
		line, more, err := r.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !rest && (more || len(bytes.TrimSpace(line)) > 0) {
			f(line)
		}
		rest = more
	}
}

func evidenceProofCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "proof EVENT_ID",
		Short:   "Check the ledger proofs that a published record holds or cites, and print the calls they show",
		Example: "  sluice evidence proof sha256:a0e6… --key ledger.pub",
		Args:    cobra.ExactArgs(1),
	}
	keyArg := cmd.Flags().String("key", "", "the public `key` of the author's ledger, or a file that holds it (default: this home's)")
	cmd.RunE = withConnection(a, func(cmd *cobra.Command, c *evidence.Connection, args []string) error {
		if !haidaa.IsHash(args[0]) {
			return usagef("name the record by its event_id, sha256:…; `sluice evidence show SEQ` prints that")
		}
		key, err := publicKeyArg(*keyArg)
		if err != nil {
			return err
		}
		calls, err := reader.CitedCalls(cmd.Context(), c.Library, args[0], cmp.Or(strings.TrimSpace(key), a.state.Ledger.FirstKey()))
		if err != nil {
			return err
		}
		return printJSON(a, calls)
	})
	return cmd
}
