package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/home"
)

func init() { register(storeCommand) }

func storeCommand(a *app) *cobra.Command {
	return group("store", "Back up the store, or move it to PostgreSQL", storeBackupCommand(a), storeMigrateCommand(a))
}

func storeBackupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Write a verified copy of the SQLite store, while calls go on",
		Example: "  sluice store backup ~/backups/sluice-monday.db",
		Args:    cobra.ExactArgs(1),
		RunE: withState(a, func(cmd *cobra.Command, state *home.State, args []string) error {
			report, err := state.Backup(cmd.Context(), args[0], a.verifyProgress())
			if err != nil {
				return err
			}
			fmt.Fprintf(a.out, "Wrote %s, with %d entries verified.\nIt holds no keys: keep a copy of %s somewhere else.\n", args[0], report.Entries, a.home.Keys())
			return nil
		}),
	}
}

func storeMigrateCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "migrate [URL]",
		Short: "Move this home's SQLite store and keys to an empty PostgreSQL database",
		Long: "Move this home's SQLite store and keys to an empty PostgreSQL database: the one at URL, or else\n" +
			"the `store:` of sluice.yaml. SLUICE_PASSPHRASE or SLUICE_PASSPHRASE_FILE wraps the keys there.",
		Example: "  sluice store migrate postgres://sluice@db.example/sluice",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.load(); err != nil {
				return err
			}
			to := a.config.Store
			if len(args) == 1 {
				to = config.Store(args[0])
			} else if to == "" {
				return usagef("give the database's URL, or set `store:` in %s", a.home.Config())
			}
			confirm := func() error {
				return a.confirm(yes, "Move the store? Sluice processes that use the old one will refuse calls until they restart.")
			}
			report, err := a.home.Migrate(cmd.Context(), to, person(), confirm, a.verifyProgress())
			if err != nil {
				return err
			}
			fmt.Fprintf(a.out, "Moved the store, with %d entries verified.\n", report.Entries)
			if to != a.config.Store {
				fmt.Fprintf(a.out, "Now set `store:` in %s to that URL.\n", a.home.Config())
			}
			fmt.Fprintf(a.out, "%s and %s are no longer used; delete them once the new store is backed up.\n", a.home.Store(), a.home.Keys())
			return nil
		},
	}
	yesFlag(cmd, &yes)
	return cmd
}
