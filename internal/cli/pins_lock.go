package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/durable"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
	"sluice/internal/redact"
	"sluice/internal/visible"
)

// configured returns the MCP server that sluice.yaml holds under a name.
func (a *app) configured(name string) (*config.Server, error) {
	if err := a.load(); err != nil {
		return nil, err
	}
	if !slices.Contains(a.enabledServers(), name) {
		return nil, fmt.Errorf("%s has no enabled server named %q with a command or a url", a.home.Config(), name)
	}
	return a.config.Servers[name], nil
}

// enabledServers leaves out declared operations, whose definitions are in sluice.yaml itself.
func (a *app) enabledServers() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.config.Servers)), func(name string) bool {
		return a.config.Servers[name].Disabled || len(a.config.Servers[name].Operations) > 0
	})
}

func pinsExportCommand(a *app) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:     "export [SOURCE...]",
		Short:   "Write the configured servers' pins as a lock file to commit",
		Example: "  sluice pins export -o sluice.lock",
		RunE: func(cmd *cobra.Command, sources []string) error {
			pins, err := a.pins()
			if err != nil {
				return err
			}
			if len(sources) == 0 {
				if sources = a.enabledServers(); len(sources) == 0 {
					return fmt.Errorf("%s has no servers, and `pins check` can start only those that are configured", a.home.Config())
				}
			}
			for _, source := range sources {
				if err := a.refreshPins(cmd.Context(), pins, source); err != nil {
					return fmt.Errorf("%s: %w", source, err)
				}
			}
			redactor, err := a.serverRedactor(sources...)
			if err != nil {
				return err
			}
			lock, err := pins.Export(sources, func(definition rawjson.Value) bool {
				_, masks := redactor.JSON(definition)
				return masks > 0
			})
			if err != nil {
				return err
			}
			if output != "" {
				return durable.WriteFile(output, lock, 0o644)
			}
			_, err = a.out.Write(lock)
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "replace this `file` instead of printing")
	return cmd
}

// refreshPins lists a server as each client that it has had, since one that
// has not been back since an update still has the old pins.
func (a *app) refreshPins(ctx context.Context, pins *pin.Pins, source string) error {
	server, err := a.configured(source)
	if err != nil {
		return err
	}
	profiles, err := pins.Profiles(source)
	if err != nil {
		return err
	}
	if len(profiles) == 0 {
		profiles = []string{""}
	}
	for _, profile := range profiles {
		items, err := a.listLive(ctx, source, server, profile)
		if err == nil {
			_, err = pins.Reconcile(a.config.Pins, &pin.Listing{Source: source, Items: items, Signing: server.Signing, Profile: profile})
		}
		if err != nil {
			return err
		}
	}
	changes, err := pins.Changes(source)
	for _, c := range changes {
		fmt.Fprintf(a.err, "sluice: %s is %s; the lock file holds only what is pinned\n", visible.Line(c.Label()), c.State)
	}
	return err
}

// serverRedactor also knows the keys that these servers are given, which a definition may repeat.
// It learns their environment as they start, so list them first.
func (a *app) serverRedactor(sources ...string) (*redact.Redactor, error) {
	vault, err := a.vault()
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if _, err := a.describe(source, a.config.Servers[source]); err != nil {
			return nil, err
		}
	}
	return vault.Redactor()
}

// checkLocked returns how a live server differs from the lock, masked for a CI log.
func (a *app) checkLocked(ctx context.Context, lock *pin.Lock, source string) ([]pin.Change, error) {
	server, err := a.configured(source)
	if err != nil {
		return nil, err
	}
	return lock.Check(source, func(profile string) ([]pin.Item, error) {
		items, err := a.listLive(ctx, source, server, profile)
		if err != nil {
			return nil, err
		}
		redactor, err := a.serverRedactor(source)
		if err != nil {
			return nil, err
		}
		for i := range items {
			items[i].Definition, _ = redactor.JSON(items[i].Definition)
		}
		return items, nil
	})
}

func pinsCheckCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "check FILE",
		Short:   "List the live servers, and fail if they differ from a lock file",
		Example: "  sluice pins check sluice.lock",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			lock, err := pin.ReadLock(args[0])
			if err != nil {
				return err
			}
			var failures []error
			for _, source := range slices.Sorted(maps.Keys(lock.Sources)) {
				changes, err := a.checkLocked(cmd.Context(), lock, source)
				a.showChanges(changes)
				switch {
				case err != nil:
					failures = append(failures, fmt.Errorf("%s could not be checked: %w", source, err))
				case len(changes) > 0:
					failures = append(failures, fmt.Errorf("%s differs from %s; review it with `sluice pins accept`, then export again", source, args[0]))
				default:
					fmt.Fprintf(a.out, "%s matches.\n", visible.Line(source))
				}
			}
			if failures != nil {
				return errors.Join(failures...)
			}
			for _, name := range a.enabledServers() {
				if _, locked := lock.Sources[name]; !locked {
					fmt.Fprintf(a.err, "sluice: %s is not in %s, and was not checked\n", name, args[0])
				}
			}
			return nil
		},
	}
}
