package cli

import (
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
	"sluice/internal/store"
)

func init() { register(keysCommand) }

func keysCommand(a *app) *cobra.Command {
	return group("keys", "Protect and recover the keys of the vault and the ledger", recoveryKeyCommand(a), keysRecoverCommand(a), keysProtectCommand(a))
}

// changeKeys runs f with the person's say-so, in the transaction that records it.
func (a *app) changeKeys(cmd *cobra.Command, status string, f func(*store.Tx) error) error {
	check, err := a.authorize(cmd.Context(), "keys "+cmd.Name(), rawjson.Set(nil, rawjson.Quote(status), "change"))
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
			if err := a.changeKeys(cmd, "recovery_key_made", func(tx *store.Tx) (err error) {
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
			state, err := a.open()
			if err != nil {
				return err
			}
			to, passphrase := keys.Protection(args[0]), ""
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
					err = a.changeKeys(cmd, "protect_passphrase", func(tx *store.Tx) error { return home.SaveSharedKeys(tx, wrapped) })
				}
			} else if err = a.changeKeys(cmd, "protect_"+args[0], func(*store.Tx) error { return nil }); err == nil {
				// Outside the transaction, which would hold up every call while a keyring waits for its dialog.
				err = state.Keys.SaveAs(a.home.Keys(), to, passphrase)
			}
			if err == nil {
				a.say("The keys are now protected by %s.", to.Describe())
			}
			return err
		},
	}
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
		// The file that is there may be another store's only key.
		aside := a.home.Keys() + time.Now().Format(".replaced-20060102-150405.000")
		if old, err := os.ReadFile(a.home.Keys()); err == nil {
			if err := durable.WriteFile(aside, old, 0o600); err != nil {
				return err
			}
			a.say("The old key file is kept as %s.", aside)
		} else if !errors.Is(err, fs.ErrNotExist) {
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
