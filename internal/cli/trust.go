package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/rawjson"
	"sluice/internal/signed"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

func init() { register(trustCommand) }

const maxKeyFile = 64 << 10

func trustCommand(a *app) *cobra.Command {
	return group("trust", "Manage the publishers' keys that may sign definitions",
		trustAddCommand(a), trustListCommand(a), trustRemoveCommand(a), trustAuditCommand(a))
}

func (a *app) trust() (signed.Trust, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	return signed.LoadTrust(state.Store)
}

func readPublisherKey(publisher, path string) (signed.Key, error) {
	if publisher == "" || len(publisher) > 100 || strings.ContainsFunc(publisher, visible.Hidden) {
		return signed.Key{}, usagef("a publisher's name is 1 to 100 bytes of visible text")
	}
	text, err := textfile.Read(path, maxKeyFile)
	if err != nil {
		return signed.Key{}, err
	}
	key, err := signed.PublisherKey(publisher, text)
	if err != nil {
		return key, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

func trustAddCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "add PUBLISHER FILE",
		Short:   "Trust a public key to sign for a publisher",
		Example: "  sluice trust add acme acme.key.pub",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := readPublisherKey(args[0], args[1])
			if err != nil {
				return err
			}
			if err := a.confirm(yes, fmt.Sprintf("Trust the key %s to sign for %s?", key.ID, key.Publisher)); err != nil {
				return err
			}
			authority, err := a.authorize(cmd.Context(), "trust add", rawjson.From(key))
			if err != nil {
				return err
			}
			if err := signed.Add(a.state.Ledger, key, person(), authority); err != nil {
				return err
			}
			fmt.Fprintf(a.out, "The key %s now signs for %s.\n", key.ID, key.Publisher)
			return nil
		},
	}
	yesFlag(cmd, &yes)
	return cmd
}

func trustListCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the trusted keys",
		Example: "  sluice trust list",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			trust, err := a.trust()
			if err != nil {
				return err
			}
			return list(a, l, trust, []string{"PUBLISHER", "KEY"}, func(k signed.Key) []string { return []string{k.Publisher, k.ID} })
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func trustRemoveCommand(a *app) *cobra.Command {
	var yes bool
	var id string
	cmd := &cobra.Command{
		Use:     "remove PUBLISHER",
		Short:   "Stop trusting a publisher's keys, which quarantines what they signed",
		Example: "  sluice trust remove acme",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			trust, err := a.trust()
			if err != nil {
				return err
			}
			keys := slices.DeleteFunc(trust, func(k signed.Key) bool {
				return k.Publisher != args[0] || cmd.Flags().Changed("id") && k.ID != id
			})
			if len(keys) == 0 {
				return fmt.Errorf("no such key is trusted for %q; see `sluice trust list`", args[0])
			}
			if err := a.confirm(yes, fmt.Sprintf("Remove %d of the keys of %s?", len(keys), args[0])); err != nil {
				return err
			}
			if err := signed.Remove(a.state.Ledger, keys, person()); err != nil {
				return err
			}
			for _, k := range keys {
				fmt.Fprintf(a.out, "The key %s no longer signs for %s.\n", k.ID, k.Publisher)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&id, "id", "", "remove only the `key` that trust list shows as this")
	yesFlag(cmd, &yes)
	return cmd
}

func trustAuditCommand(a *app) *cobra.Command {
	var keys []string
	cmd := &cobra.Command{
		Use:   "audit FILE",
		Short: "Check every signature in an exported ledger",
		Long: "Check that each entry's provenance is signed by its publisher, for that tool and definition.\n" +
			"With --key it needs no home: only the export and the publishers' public keys.",
		Example: "  sluice ledger export > ledger.jsonl\n  sluice trust audit ledger.jsonl --key acme=acme.key.pub",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			var trust signed.Trust
			for _, given := range keys {
				publisher, path, ok := strings.Cut(given, "=")
				if !ok {
					return usagef("--key takes PUBLISHER=FILE")
				}
				key, err := readPublisherKey(publisher, path)
				if err != nil {
					return err
				}
				trust = append(trust, key)
			}
			if trust == nil {
				if trust, err = a.trust(); err != nil {
					return err
				}
			}
			export, err := a.openText(args[0])
			if err != nil {
				return err
			}
			defer export.Close()
			found, err := trust.Audit(export)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			fmt.Fprintf(a.out, "Entries with valid provenance: %d. Calls that ran without any: %d.\n", found.Signed, found.UnsignedCalls)
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&keys, "key", nil, "use `PUBLISHER=FILE` in place of the trust store; may be repeated")
	return cmd
}
