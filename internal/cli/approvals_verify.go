package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"sluice/internal/approval"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

// openText is readText for what need not fit in memory.
func (a *app) openText(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(textfile.Decode(a.in)), nil
	}
	return textfile.Open(path)
}

func approvalsVerify(a *app) *cobra.Command {
	var signers []string
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check approvers' signatures in ledger entries, offline",
		Example: "  sluice ledger list --kind approval --limit 0 --json > approvals.json\n" +
			"  sluice approvals verify approvals.json --signer on-call.pub",
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			trusted, err := a.trustedSigners(signers)
			if err != nil {
				return err
			}
			entries, err := a.openText(args[0])
			if err != nil {
				return err
			}
			defer entries.Close()
			signed, unsigned, err := approval.VerifyEntries(entries, trusted)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if len(signed) == 0 {
				return errors.New("there is no approver's signature in " + args[0])
			}
			for _, v := range signed {
				fmt.Fprintln(a.out, visible.Line(fmt.Sprintf("%s signed %s", v.Approver.Name, v.Statement.Bytes())))
			}
			fmt.Fprintf(a.out, "Signatures that verify: %d. Answers and changes with none: %d.\n", len(signed), unsigned)
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&signers, "signer", nil, "trust this public `key` or key file, instead of the enrolled approvers; may be repeated")
	return cmd
}

func (a *app) trustedSigners(keys []string) (trusted []approval.Approver, err error) {
	if len(keys) == 0 {
		desk, err := a.desk()
		if err != nil {
			return nil, err
		}
		return desk.Approvers()
	}
	for _, text := range keys {
		key, err := readApproverKey(text)
		if err != nil {
			return nil, err
		}
		trusted = append(trusted, approval.Approver{Name: approval.Fingerprint(key.String()), Key: key.String()})
	}
	return trusted, nil
}
