package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/redact"
	"sluice/internal/secret"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

func init() { register(secretCommand) }

func secretCommand(a *app) *cobra.Command {
	return group("secret", "Keep secrets that agents use without seeing them",
		secretSetCommand(a), secretListCommand(a), secretShowCommand(a), secretRemoveCommand(a), secretImportCommand(a),
		secretShareCommand(a), secretRevokeCommand(a), secretSharesCommand(a), secretIdentitiesCommand(a),
		secretBindCommand(a), secretUnbindCommand(a), secretBindingsCommand(a))
}

// withVault is a RunE that is given the vault.
func (a *app) withVault(run func(ctx context.Context, v *secret.Vault, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		v, err := a.vault()
		if err != nil {
			return err
		}
		return run(cmd.Context(), v, args)
	}
}

// authorizedOwner is the owner, with their say-so for something that lets a secret out or destroys it.
func authorizedOwner[T any](ctx context.Context, a *app, what string, subject T) (by secret.Actor, err error) {
	by = secret.AsOwner(person())
	by.Authorize, err = a.authorize(ctx, what, rawjson.Set(nil, rawjson.From(subject), "target"))
	return by, err
}

// oneKey accepts VAULT/KEY alone, and never repeats an argument: it may be the secret.
func oneKey(_ *cobra.Command, args []string) error {
	if len(args) != 1 || !strings.Contains(args[0], "/") {
		return usagef("name one secret as VAULT/KEY; a value comes from a prompt or stdin, never the command line")
	}
	vault, key := secret.Split(args[0])
	if err := cmp.Or(secret.CheckName("vault", vault), secret.CheckName("key", key)); err != nil {
		return usageError{err}
	}
	return nil
}

// readInput reads standard input as text, of up to limit bytes without its last line break.
func (a *app) readInput(limit int) (string, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(a.in), int64(limit)+3))
	input := strings.TrimSuffix(strings.TrimSuffix(string(text), "\n"), "\r")
	if len(input) > limit {
		return "", fmt.Errorf("the input is over the limit of %s", visible.Size(int64(limit)))
	}
	return input, err
}

// readHidden prompts a person without showing what they type, or else reads standard input.
func (a *app) readHidden(question string) (string, error) {
	if a.interactive() {
		return keys.Prompt(question)
	}
	return a.readInput(secret.MaxValue)
}

func secretSetCommand(a *app) *cobra.Command {
	var (
		item     secret.Item
		rotation config.Duration
		notes    string
		revision int64
	)
	cmd := &cobra.Command{
		Use:     "set VAULT/KEY",
		Short:   "Store or rotate a secret, from a prompt or stdin",
		Example: "  sluice secret set work/tracker\n  sluice secret set work/deploy-key --rotate-every 30d < id_ed25519",
		Args:    oneKey,
	}
	flags := cmd.Flags()
	flags.StringVar(&notes, "notes", "", "keep this `text` encrypted beside the value")
	flags.Var(&rotation, "rotate-every", "warn when the value is this old; 0 for never (90d for a new key)")
	flags.Int64Var(&revision, "expected-revision", 0, "refuse unless the key is at this revision; 0 for a new key")
	flags.BoolVar(&item.Plain, "plain", false, "store a plain setting, which is not masked")
	cmd.RunE = a.withVault(func(ctx context.Context, v *secret.Vault, args []string) (err error) {
		if err := a.offerPassphrase(ctx, v); err != nil {
			return err
		}
		item.Vault, item.Name = secret.Split(args[0])
		if flags.Changed("notes") {
			item.Notes = &notes
		}
		if flags.Changed("rotate-every") {
			item.Rotation = cmp.Or(rotation.D(), secret.NoRotation)
		}
		if flags.Changed("expected-revision") {
			item.Revision = &revision
		}
		if item.Value, err = a.readHidden("Value of " + args[0] + ":"); err != nil {
			return err
		}
		stored, err := v.Set(secret.AsOwner(person()), item)
		if err != nil {
			return err
		}
		a.say("Stored %s at revision %d. Use it as ${secret:%[1]s}.", args[0], stored[0].Revision)
		if !item.Plain && !redact.Searchable(item.Value) {
			a.say("It is too short or too common to be masked in results.")
		}
		recoverable, err := keys.HasRecoveryKey(a.state.Store)
		if err == nil && !recoverable && a.interactive() {
			a.say("If Sluice's keys are lost, so is this. `sluice keys recovery-key` gives you a way back.")
		}
		return err
	})
	return cmd
}

func secretListCommand(a *app) *cobra.Command {
	var l listing
	q := secret.Query{Limit: math.MaxInt32}
	cmd := &cobra.Command{
		Use:     "list [VAULT]",
		Short:   "List secrets and when they are due, without their values",
		Example: "  sluice secret list --needs-rotation",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.withVault(func(_ context.Context, v *secret.Vault, names []string) error {
			if len(names) == 0 {
				vaults, err := v.Vaults(secret.Owner)
				if err != nil {
					return err
				}
				for _, vault := range vaults {
					names = append(names, vault.Name)
				}
			}
			var all []*secret.Key
			for _, name := range names {
				q.Vault = strings.TrimSuffix(name, "/")
				found, err := v.List(secret.Owner, q)
				if err != nil {
					return err
				}
				all = append(all, found...)
			}
			return list(a, l, all, []string{"SECRET", "REVISION", "STORED", "ROTATED", "DUE", "NOTE"}, func(k *secret.Key) []string {
				note := map[string]string{"due_soon": "rotate soon", "overdue": "rotation overdue"}[k.Rotation]
				if k.Plain {
					note = "plain setting"
				}
				return []string{k.Ref(), strconv.FormatInt(k.Revision, 10), localTime(k.Stored), localTime(k.Rotated), localTime(k.Due), note}
			})
		}),
	}
	l.flags(cmd, 0)
	cmd.Flags().BoolVar(&q.NeedsRotation, "needs-rotation", false, "only those that are overdue or due within 7 days")
	return cmd
}

func secretShowCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show VAULT/KEY",
		Short:   "Print a secret's value, and record that it was shown",
		Example: "  sluice secret show work/tracker",
		Args:    oneKey,
		RunE: a.withVault(func(ctx context.Context, v *secret.Vault, args []string) error {
			by, err := authorizedOwner(ctx, a, "secret show", args[0])
			if err != nil {
				return err
			}
			key, content, err := v.Show(by, args[0])
			if err != nil {
				return err
			}
			text := content.Value
			if asJSON {
				text = visible.JSON(rawjson.From(struct {
					*secret.Key
					secret.Content
				}{key, content}))
			} else if a.width() > 0 {
				text = visible.Text(text)
			}
			_, err = fmt.Fprintln(a.out, text)
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the value, the notes and the dates as JSON")
	return cmd
}

func secretRemoveCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "rm VAULT[/KEY]",
		Short:   "Delete a secret, or a whole vault",
		Example: "  sluice secret rm work/tracker",
		Args:    cobra.ExactArgs(1),
		RunE: a.withVault(func(ctx context.Context, v *secret.Vault, args []string) error {
			if strings.HasSuffix(args[0], "/") { // as from an unset variable
				return usagef("the key's name is missing; leave out the / to delete the whole vault")
			}
			vault, name := secret.Split(args[0])
			_, key, err := v.Locate(secret.Owner, vault, name)
			if err != nil {
				return err
			}
			question := fmt.Sprintf("Delete the vault %s and every secret in it, for good?", vault)
			if key != nil {
				question = fmt.Sprintf("Delete %s for good?", args[0])
			}
			if err := a.confirm(yes, question); err != nil {
				return err
			}
			by, err := authorizedOwner(ctx, a, "secret rm", args[0])
			if err != nil {
				return err
			}
			if err := v.Remove(by, args[0]); err != nil {
				return err
			}
			a.say("Deleted %s.", args[0])
			if used, _ := config.Refers(a.home.Config(), args[0]); used { // load has just read the file
				a.say("%s still refers to it.", a.home.Config())
			}
			return nil
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}
