package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// desk opens the approval desk for a person's command.
func (a *app) desk() (*approval.Desk, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	desk := approval.Open(state.Store, state.Ledger, state.Keys)
	a.onClose(desk.Close)
	return desk, nil
}

func keyFlag(cmd *cobra.Command, key *string) {
	cmd.Flags().StringVar(key, "key", "", "sign with this SSH or Nostr key `file`, or bunker:// address, instead of ssh-agent (default $SLUICE_APPROVER_KEY)")
}

// word is the person's unsigned word.
func word() approval.Word { return approval.Word{By: person(), Via: "cli"} }

// keySigners sign with the kinds of key other than SSH. Each returns approval.ErrOtherKind for a --key that is not its own.
var keySigners []func(ctx context.Context, a *app, keyFile string, s *approval.Statement) (key, signature string, err error)

// sign signs s as one of the approvers, with the key in keyFile or else through ssh-agent.
func (a *app) sign(ctx context.Context, keyFile string, approvers []approval.Approver, s *approval.Statement) (w approval.Word, err error) {
	w = word()
	if keyFile = cmp.Or(keyFile, os.Getenv("SLUICE_APPROVER_KEY")); keyFile != "" {
		for _, signer := range keySigners {
			if w.Key, w.Signature, err = signer(ctx, a, keyFile, s); !errors.Is(err, approval.ErrOtherKind) {
				return w, err
			}
		}
		w.Key, w.Signature, err = approval.SignWithFile(ctx, config.ExpandHome(keyFile), s, a.err)
		return w, err
	}
	if w.Key, w.Signature, err = approval.SignWithAgent(ctx, approvers, s); errors.Is(err, approval.ErrNoSSHKey) {
		var names []string
		for _, approver := range approvers {
			names = append(names, approver.Name)
		}
		err = fmt.Errorf("this needs the signature of %s, and %w; load an SSH key with ssh-add, or name an SSH or Nostr key in SLUICE_APPROVER_KEY",
			strings.Join(slices.Compact(names), " or "), err)
	}
	return w, err
}

// signer gives the person's word for an administrative change: a signature, once an approver is enrolled.
func (a *app) signer(ctx context.Context, desk *approval.Desk, keyFile string) approval.Signer {
	return func(s *approval.Statement) (approval.Word, error) {
		approvers, err := desk.Approvers()
		if err != nil || len(approvers) == 0 {
			return word(), err
		}
		return a.sign(ctx, keyFile, approvers, s)
	}
}

// authorize gets a person's say-so for a change, such as "pins accept". subject
// describes it in names and digests. The returned check runs in the change's
// transaction, and its proof goes in the ledger entry's data as "proof".
func (a *app) authorize(ctx context.Context, what string, subject rawjson.Value) (func(*store.Tx) (proof rawjson.Value, err error), error) {
	desk, err := a.desk()
	if err != nil {
		return nil, err
	}
	return authorizeWith(desk, desk.Propose(what, subject), a.signer(ctx, desk, ""))
}

func authorizeWith(desk *approval.Desk, s *approval.Statement, sign approval.Signer) (func(*store.Tx) (rawjson.Value, error), error) {
	w, err := sign(s)
	if err != nil {
		return nil, err
	}
	return func(tx *store.Tx) (rawjson.Value, error) {
		proof, err := desk.Authorize(tx, s, w)
		return rawjson.From(proof), err
	}, nil
}
