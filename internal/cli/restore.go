package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"sluice/internal/adopt"
	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

func init() { register(restoreCommand) }

func restoreCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "restore [FILE]...",
		Short: "Give hosts their own entries back",
		Long: "Undo `sluice import` in every host's file, or in those named. A file that nobody has touched comes back\n" +
			"byte for byte, and any other keeps the edits made since. sluice.yaml and the vault stay as they are.",
		Example: "  sluice restore\n  sluice restore ~/.codex/config.toml --yes",
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := a.importedFiles()
			if err == nil && len(args) > 0 {
				paths, err = chooseFiles(paths, args)
			}
			if err != nil {
				return err
			}
			if len(paths) == 0 {
				fmt.Fprintln(a.out, "There is nothing to restore.")
				return nil
			}
			backups := adopt.OpenBackups(a.state, person())
			paths, failures := a.showRestore(backups, paths, len(args) > 0)
			if len(paths) == 0 {
				return failures
			}
			if err := a.confirm(yes, "Their servers will be unguarded, with their secrets in the clear as before. Restore?"); err != nil {
				return err
			}
			for _, path := range paths {
				authorized, err := a.authorize(cmd.Context(), "restore", rawjson.Set(nil, rawjson.Quote(path), "file"))
				if err != nil {
					return err
				}
				r, err := backups.Plan(path) // again, since a host may have written meanwhile
				if err == nil {
					err = backups.Restore(r, authorized)
				}
				if failures = errors.Join(failures, err); err == nil {
					fmt.Fprintf(a.out, "Restored %s.\n", visible.Line(path))
				}
			}
			fmt.Fprintln(a.out, "Restart the hosts. The servers are still in sluice.yaml; `sluice remove NAME` takes one out.")
			return failures
		},
	}
	yesFlag(cmd, &yes)
	return cmd
}

// importedFiles lists those that import has changed. It makes no state where there is none.
func (a *app) importedFiles() ([]string, error) {
	if err := a.load(); err != nil || !a.used() {
		return nil, err
	}
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	return adopt.OpenBackups(state, person()).Paths()
}

func chooseFiles(imported, args []string) (paths []string, err error) {
	for _, arg := range args {
		path, err := filepath.Abs(config.ExpandHome(arg))
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(imported, func(known string) bool { return known == path || sameFile(known, path) })
		if i < 0 {
			return nil, fmt.Errorf("import has not changed %s; `sluice restore` alone lists the files that it has", path)
		}
		paths = append(paths, imported[i])
	}
	return paths, nil
}

// showRestore says what will become of each file, and returns those that can be restored.
func (a *app) showRestore(backups *adopt.Backups, paths []string, named bool) (ready []string, failures error) {
	for _, path := range paths {
		r, err := backups.Plan(path)
		if failures = errors.Join(failures, err); err != nil {
			continue
		}
		how := "keeping the edits made since"
		if r.Missing && !named {
			fmt.Fprintf(a.out, "%s: gone; name it to get it back\n", visible.Line(path))
			continue
		} else if r.Exact {
			how = "byte for byte"
		}
		fmt.Fprintf(a.out, "%s: %s\n", visible.Line(path), how)
		ready = append(ready, path)
	}
	return ready, failures
}
