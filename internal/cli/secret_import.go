package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/secret"
)

const maxEnvFile = 16 << 20

func secretImportCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "import VAULT FILE",
		Short:   "Store the variables of a .env file, or of stdin for -",
		Example: "  sluice secret import work .env",
		Args:    cobra.ExactArgs(2),
		RunE: a.withVault(func(ctx context.Context, v *secret.Vault, args []string) error {
			vault, path := strings.TrimSuffix(args[0], "/"), args[1]
			items, err := a.readEnv(vault, path)
			if err != nil {
				return err
			}
			replaced, err := v.Prepare(items)
			if err != nil {
				return err
			}
			if len(replaced) > 0 {
				a.say("These have another value in %s: %s.", vault, strings.Join(replaced, ", "))
				if err := a.confirm(yes, "Replace them?"); err != nil {
					return err
				}
			}
			if !yes {
				if err := a.offerPassphrase(ctx, v); err != nil {
					return err
				}
			}
			if _, err := v.Set(secret.AsOwner(person()), items...); err != nil {
				return err
			}
			var plain []string
			for _, item := range items {
				if item.Plain {
					plain = append(plain, item.Name)
				}
				if strings.Contains(item.Value, "${") {
					a.say("%s has a ${…} in it, which is stored as it stands.", item.Name)
				}
			}
			a.say("Stored %d of the file's variables as secrets in %s. The file is unchanged.", len(items)-len(plain), vault)
			if len(plain) > 0 {
				a.say("Stored as plain settings, which are not masked: %s. To mask one, store it with `sluice secret set`.", strings.Join(plain, ", "))
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "replace values that differ without asking")
	return cmd
}

func (a *app) readEnv(vault, path string) (items []secret.Item, err error) {
	text, err := a.readText(path, maxEnvFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; give the vault, and then the file", err)
	} else if err != nil {
		return nil, err
	}
	if items, err = secret.ParseEnv(vault, string(text)); err == nil && len(items) == 0 {
		err = errors.New("it has no NAME=value lines")
	}
	if path == "-" {
		path = "stdin"
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; nothing was stored", path, err)
	}
	return items, nil
}
