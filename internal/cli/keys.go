package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/durable"
	"sluice/internal/home"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/store"
)

func init() { register(keysCommand) }

func keysCommand(a *app) *cobra.Command {
	return group("keys", "Protect and recover the keys of the vault and the ledger", recoveryKeyCommand(a), keysRecoverCommand(a), keysProtectCommand(a))
}

// changeKeys runs f with the person's say-so, in the transaction that records it.
func (a *app) changeKeys(ctx context.Context, command, status string, f func(*store.Tx) error) error {
	check, err := a.authorize(ctx, "keys "+command, rawjson.Set(nil, rawjson.Quote(status), "change"))
	if err != nil {
		return err
	}
	_, err = a.state.Ledger.Change(func(tx *store.Tx) ([]ledger.Entry, error) {
		proof, err := check(tx)
		if err != nil {
			return nil, err
		}
		return []ledger.Entry{keysEntry(status, rawjson.Set(nil, proof, "proof"))}, f(tx)
	})
	return err
}

func keysEntry(status string, data rawjson.Value) ledger.Entry {
	return ledger.Entry{Kind: "keys", Caller: person(), Status: status, Data: data}
}

func recoveryKeyCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "recovery-key",
		Short:   "Print a new recovery key, once",
		Example: "  sluice keys recovery-key",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			replaces, err := keys.HasRecoveryKey(state.Store)
			if err == nil && replaces {
				err = a.confirm(yes, "The recovery key that you have will stop working. Make a new one?")
			}
			if err != nil {
				return err
			}
			var key string
			if err := a.changeKeys(cmd.Context(), cmd.Name(), "recovery_key_made", func(tx *store.Tx) (err error) {
				key, err = state.Keys.NewRecoveryKey(tx)
				return err
			}); err != nil {
				return err
			}
			a.say("Keep this away from this machine. With a copy of the store, it opens every secret.")
			_, err = fmt.Fprintln(a.out, key)
			return err
		},
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "replace an earlier one without asking")
	return cmd
}

func keysProtectCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:       "protect keyring|passphrase|file",
		Short:     "Change what protects the keys, or change the passphrase",
		Long:      "Change what protects the keys.\nA new passphrase comes from a prompt or stdin, and the present one from SLUICE_PASSPHRASE or a prompt.",
		Example:   "  sluice keys protect passphrase",
		ValidArgs: []string{string(keys.Keyring), string(keys.Passphrase), string(keys.File)},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.protectKeys(cmd.Context(), keys.Protection(args[0]))
		},
	}
}

func (a *app) protectKeys(ctx context.Context, to keys.Protection) error {
	state, err := a.open()
	if err != nil {
		return err
	}
	var passphrase string
	if to == keys.Passphrase {
		passphrase, err = a.newPassphrase()
	} else if a.config.Store != "" {
		err = errors.New("keys that replicas share can only be under a passphrase")
	}
	if err != nil {
		return err
	}
	if a.config.Store != "" {
		var wrapped []byte
		if wrapped, err = state.Keys.WrapWith(passphrase); err == nil {
			err = a.changeKeys(ctx, "protect", "protect_passphrase", func(tx *store.Tx) error { return home.SaveSharedKeys(tx, wrapped) })
		}
	} else if err = a.changeKeys(ctx, "protect", "protect_"+string(to), func(*store.Tx) error { return nil }); err == nil {
		// Outside the transaction, which would hold up every call while a keyring waits for its dialog.
		err = state.Keys.SaveAs(a.home.Keys(), to, passphrase)
	}
	if err == nil {
		a.say("The keys are now protected by %s.", to.Describe())
	}
	return err
}

// offerPassphrase asks a person at a terminal for one, before the first secret is stored under a bare key file.
func (a *app) offerPassphrase(ctx context.Context, v *secret.Vault) error {
	if !a.interactive() || a.state.Keys.Protection() != keys.File {
		return nil
	}
	if vaults, err := v.Vaults(secret.Owner); err != nil || len(vaults) > 0 {
		return err
	}
	a.say("No OS keyring protects the vault's key: any program that can read %s can open the vault.", a.home.Keys())
	if a.confirm(false, "Set a passphrase? Hosts will then need SLUICE_PASSPHRASE or SLUICE_PASSPHRASE_FILE to start Sluice.") == nil {
		return a.protectKeys(ctx, keys.Passphrase)
	}
	return nil
}

func (a *app) newPassphrase() (string, error) {
	passphrase, err := a.readHidden("New passphrase:")
	if err != nil {
		return "", err
	}
	if passphrase == "" {
		return "", errors.New("the new passphrase is empty; type it at the prompt, or give it on stdin")
	}
	if a.interactive() {
		if again, err := keys.Prompt("Once more:"); err != nil || again != passphrase {
			return "", errors.New("the two differ; nothing was changed")
		}
	}
	return passphrase, nil
}

func keysRecoverCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "recover",
		Short: "Get the keys back with the recovery key, from a prompt or stdin",
		Long: "Get the keys back with the recovery key, after losing the key file, the keyring or the passphrase.\n" +
			"They are saved under SLUICE_PASSPHRASE if that is set, and otherwise as on first use.",
		Example: "  sluice keys recover",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := a.load(); err != nil {
				return err
			}
			db, err := a.home.OpenStore(a.config)
			if err != nil {
				return fmt.Errorf("recovery needs the store, or a backup in its place: %w", err)
			}
			a.onClose(db.Close)
			key, err := a.readHidden("Recovery key:")
			if err != nil {
				return err
			}
			ring, err := keys.Recover(db, key)
			if err != nil {
				return err
			}
			return a.reinstate(db, ring)
		},
	}
}

// reinstate records the recovery first: the ledger takes an entry only under its own keys.
func (a *app) reinstate(db *store.Store, ring *keys.Ring) (err error) {
	var wrapped []byte
	if a.config.Store != "" {
		if wrapped, err = ring.Wrap(); err != nil {
			return err
		}
	}
	if _, err := ledger.Open(db, ring).Change(func(tx *store.Tx) (_ []ledger.Entry, err error) {
		if wrapped != nil {
			err = home.SaveSharedKeys(tx, wrapped)
		}
		return []ledger.Entry{keysEntry("recovered", nil)}, err
	}); err != nil {
		return err
	}
	protection := keys.Passphrase
	if wrapped == nil {
		// The file that is there may be another store's only key. A bare copy of ours would undo a later passphrase.
		aside := a.home.Keys() + time.Now().Format(".replaced-20060102-150405.000")
		if old, err := os.ReadFile(a.home.Keys()); err == nil && !ring.BareIn(old) {
			if err := durable.WriteFile(aside, old, 0o600); err != nil {
				return err
			}
			a.say("The old key file is kept as %s.", aside)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := ring.Save(a.home.Keys()); err != nil {
			return err
		}
		protection = ring.Protection()
	}
	a.say("The keys are recovered, and protected by %s. `sluice keys protect` changes that.", protection.Describe())
	return nil
}
