package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/adopt"
	"sluice/internal/config"
	"sluice/internal/hostconfig"
	"sluice/internal/visible"
)

func init() { register(removeCommand) }

func removeCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove one server",
		Long: "Take a server out of sluice.yaml, and delete the hosts' entries that lead to it. Its secrets, pins and\n" +
			"ledger entries stay. To use it without Sluice instead, run `sluice restore` first.",
		Example: "  sluice remove files",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			name := args[0]
			if err := a.load(); err != nil {
				return err
			}
			items, _, err := a.hostEntries() // doctor names the files that cannot be read
			if err != nil {
				return err
			}
			if a.config.Servers[name] == nil {
				return fmt.Errorf("no server is called %q in %s; %s", name, a.home.Config(), config.Suggest(name, slices.Sorted(maps.Keys(a.config.Servers))))
			}
			fmt.Fprintf(a.out, "%s in %s\n", name, a.home.Config())
			files := map[string][]hostconfig.Edit{}
			for _, item := range items {
				if link := hostconfig.ToSluice(item.Value); link != nil && link.Source == name && a.isHome(link) {
					fmt.Fprintln(a.out, visible.Line(item.Name+" in "+item.Path))
					files[item.Path] = append(files[item.Path], hostconfig.Edit{Path: item.Keys, Before: item.Value})
				}
			}
			if err := a.confirm(yes || !a.interactive() && len(files) == 0, "Remove?"); err != nil {
				return err
			}
			if err := adopt.RemoveServer(a.home.Config(), name); err != nil {
				return err
			}
			var failures error
			for path, edits := range files {
				change, err := hostconfig.Prepare(path, edits...)
				if err == nil {
					err = change.File.Write(change.Text)
				}
				failures = errors.Join(failures, err)
			}
			fmt.Fprintln(a.out, "Removed. Any secrets of its own are still in `sluice secret list`.")
			return failures
		},
	}
	yesFlag(cmd, &yes)
	return cmd
}

// hostEntries lists the entries in the files that import would find, and in those that it has changed.
func (a *app) hostEntries() (items []*adopt.Item, problems []error, err error) {
	imported, _ := a.importedFiles() // without the store, the usual files are still worth reading
	hosts, err := hostconfig.Hosts()
	if err != nil {
		return nil, nil, err
	}
	found, err := places(hosts, nil)
	for _, path := range imported {
		if filepath.Ext(path) != ".rules" {
			found = append(found, hostconfig.At(hosts, path))
		}
	}
	items, problems = adopt.Scan(hosts, found, false)
	return items, problems, err
}

// isHome reports whether a host's entry leads to this home, and not to another.
func (a *app) isHome(link *hostconfig.Link) bool {
	if link.Home == "" || strings.Contains(link.Home, "{") {
		return os.Getenv("SLUICE_HOME") == "" || link.Command == "sluice" || link.Home != ""
	}
	return sameFile(link.Home, a.home.ConfigDir)
}
