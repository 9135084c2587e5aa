package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"sluice/internal/home"
	"sluice/internal/ledger"
	"sluice/internal/visible"
)

// witnessedCheckpoint returns the newest checkpoint, cosigned by the configured witnesses unless offline.
func witnessedCheckpoint(ctx context.Context, a *app, offline bool) ([]byte, error) {
	if offline {
		return a.state.Ledger.Checkpoint()
	}
	checkpoint, err := a.state.Ledger.Cosign(ctx, a.config.Ledger.Witnesses)
	if err != nil && checkpoint != nil {
		err = fmt.Errorf("%w; --offline does without witnesses", err)
	}
	return checkpoint, err
}

func signedOutputFlags(cmd *cobra.Command) (path *string, offline *bool) {
	return cmd.Flags().StringP("output", "o", "", "write to this `file` instead of standard output"),
		cmd.Flags().Bool("offline", false, "ask no witness to cosign")
}

func ledgerCheckpointCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "checkpoint",
		Short:   "Print the signed checkpoint; kept elsewhere, it shows any later rollback",
		Example: "  sluice ledger checkpoint > monday.checkpoint",
		Args:    cobra.NoArgs,
	}
	path, offline := signedOutputFlags(cmd)
	cmd.RunE = withState(a, func(cmd *cobra.Command, _ *home.State, _ []string) error {
		checkpoint, err := witnessedCheckpoint(cmd.Context(), a, *offline)
		if err != nil {
			return err
		}
		return writeOut(a.out, *path, checkpoint)
	})
	return cmd
}

func ledgerProofCommand(a *app) *cobra.Command {
	var seq int64
	var o ledger.ProofOptions
	cmd := &cobra.Command{
		Use:     "proof N",
		Short:   "Write one file that proves an entry to anyone with the public key",
		Example: "  sluice ledger proof 42 --disclose -o 42.tlog-proof",
		Args:    entryArg(&seq),
	}
	path, offline := signedOutputFlags(cmd)
	cmd.Flags().BoolVar(&o.Disclose, "disclose", false, "include the call's arguments, and the salt that ties them to the entry")
	payload := cmd.Flags().String("payload", "", "disclose the bytes in this `file`: a result, or arguments that were not kept whole")
	cmd.RunE = withState(a, func(cmd *cobra.Command, state *home.State, _ []string) (err error) {
		if *payload != "" {
			o.Disclose = true
			if o.Payload, err = readPayload(*payload); err != nil {
				return err
			}
		}
		if o.Checkpoint, err = witnessedCheckpoint(cmd.Context(), a, *offline); err != nil {
			return err
		}
		proof, err := state.Ledger.Prove(seq, o)
		if err != nil {
			return err
		}
		return writeOut(a.out, *path, proof)
	})
	return cmd
}

// readPayload reads bytes, not text: the digest is of exactly what was sent.
func readPayload(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read
	payload, err := io.ReadAll(io.LimitReader(f, maxPayload+1))
	if len(payload) > maxPayload {
		return nil, fmt.Errorf("%s is over the limit of %s", path, visible.Size(maxPayload))
	}
	return payload, err
}

func ledgerKeyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print the public key that signs the ledger",
		Example: "  sluice ledger key > ledger.pub",
		Args:    cobra.NoArgs,
		RunE: withState(a, func(_ *cobra.Command, state *home.State, _ []string) error {
			key, err := state.Ledger.PublicKey()
			if err == nil {
				_, err = fmt.Fprintln(a.out, key)
			}
			return err
		}),
	}
}

func ledgerRotateCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "rotate",
		Short:   "Sign with a new key from now on, and print it; earlier proofs stay valid",
		Example: "  sluice ledger rotate",
		Args:    cobra.NoArgs,
		RunE: withState(a, func(_ *cobra.Command, state *home.State, _ []string) error {
			if err := a.confirm(yes, "Sign with a new key? Witnesses will have to be given it."); err != nil {
				return err
			}
			key, err := state.Ledger.Rotate(person())
			if err == nil {
				_, err = fmt.Fprintln(a.out, key)
			}
			return err
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}
