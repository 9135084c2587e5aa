package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

func init() { register(flowCommand) }

func flowCommand(a *app) *cobra.Command {
	return group("flow", "See and lift the holds on sending data out", flowListCommand(a), flowOpenCommand(a), flowCloseCommand(a))
}

func flowListCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show what each caller has read in the last hour, and what is open to it",
		Example: "  sluice flow list",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			state, err := a.open()
			if err != nil {
				return err
			}
			rows, err := policy.OpenGuard(state.Store).States()
			if err != nil {
				return err
			}
			return list(a, l, rows, []string{"CALLER", "STATE", "SOURCE", "UNTIL"}, func(s policy.FlowState) []string {
				return []string{s.Caller, s.State, s.Source, s.Until.Format(time.TimeOnly)}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func flowOpenCommand(a *app) *cobra.Command {
	var o policy.Opening
	var yes bool
	cmd := &cobra.Command{
		Use:     "open SOURCE[/TOOL]",
		Short:   "Let a caller send to one destination for an hour, whatever it has read",
		Example: "  sluice flow open tracker\n  sluice flow open mail/send --caller ci",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Destination = args[0]; o.Caller == "" {
				return usagef("--caller cannot be empty")
			}
			state, err := a.open()
			if err != nil {
				return err
			}
			if err := checkDestination(pin.Open(state.Store, state.Ledger), o.Destination); err != nil {
				return err
			}
			question := visible.Line(fmt.Sprintf("Let %s send what it has read to %s for an hour?", o.Caller, o.Destination))
			if err := a.confirm(yes || !a.interactive(), question); err != nil {
				return err
			}
			authority, err := a.authorize(cmd.Context(), "flow open", rawjson.From(o))
			if err != nil {
				return err
			}
			until, err := o.Open(state.Ledger, person(), authority)
			if err != nil {
				return err
			}
			fmt.Fprintln(a.out, visible.Line(fmt.Sprintf("%s is open to %s until %s. The rules still apply.", o.Destination, o.Caller, until.Format(time.TimeOnly))))
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Caller, "caller", "local", "the caller to open it to")
	yesFlag(cmd, &yes)
	return cmd
}

// checkDestination refuses a misspelt name, which would open nothing.
func checkDestination(pins *pin.Pins, destination string) error {
	known, err := pins.Sources()
	if err != nil {
		return err
	}
	if source, _, isTool := strings.Cut(destination, "/"); isTool && slices.Contains(known, source) {
		items, err := pins.List(source)
		if err != nil {
			return err
		}
		known = nil
		for _, item := range items {
			known = append(known, source+"/"+item.Name)
		}
	}
	if !slices.Contains(known, destination) {
		return fmt.Errorf("unknown destination %q; %s", destination, config.Suggest(destination, known))
	}
	return nil
}

func flowCloseCommand(a *app) *cobra.Command {
	var o policy.Opening
	cmd := &cobra.Command{
		Use:     "close SOURCE[/TOOL]",
		Short:   "Close a destination before its hour is up",
		Example: "  sluice flow close tracker",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Destination = args[0]
			state, err := a.open()
			if err != nil {
				return err
			}
			if err := o.Close(state.Ledger, person()); err != nil {
				return err
			}
			fmt.Fprintln(a.out, "Closed.")
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Caller, "caller", "local", "the caller that it is open to")
	return cmd
}
