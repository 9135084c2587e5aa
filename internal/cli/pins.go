package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/pin"
	"sluice/internal/visible"
)

func init() { register(pinsCommand) }

func pinsCommand(a *app) *cobra.Command {
	return group("pins", "Review the definitions that servers offer",
		pinsListCommand(a), pinsDiffCommand(a), pinsAcceptCommand(a), pinsExportCommand(a), pinsCheckCommand(a))
}

func (a *app) pins() (*pin.Pins, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	return pin.Open(state.Store, state.Ledger), nil
}

func pinsListCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list [SOURCE[/TOOL]]",
		Short:   "List what is pinned and what waits for review",
		Example: "  sluice pins list\n  sluice pins list files --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			pins, err := a.pins()
			if err != nil {
				return err
			}
			rows, err := pins.List(strings.Join(args, ""))
			if err != nil {
				return err
			}
			return list(a, l, rows, []string{"ITEM", "STATE", "PIN", "NOTE"}, func(s pin.Summary) []string {
				return []string{pin.Label(s.Source, s.Kind, s.Name), string(s.State), shortHash(s.Hash), pinNote(s)}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func pinNote(s pin.Summary) string {
	switch {
	case s.Reason != "":
		return s.Reason
	case !s.Offered:
		return "no longer offered"
	case s.Provenance != nil:
		return fmt.Sprintf("%s, signed by %s", s.Provenance.Semver, s.Provenance.Publisher)
	case len(s.Variants) > 0:
		return fmt.Sprintf("%d versions, for different clients", 1+len(s.Variants))
	}
	return ""
}

func pinsDiffCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "diff [SOURCE[/TOOL]]",
		Short:   "Show what changed, with hidden characters made visible",
		Example: "  sluice pins diff\n  sluice pins diff files/write_file",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			pins, err := a.pins()
			if err != nil {
				return err
			}
			changes, err := pins.Changes(strings.Join(args, ""))
			if err == nil {
				changes, err = a.maskedChanges(changes)
			}
			if err != nil {
				return err
			}
			if l.json {
				return list(a, l, changes, nil, nil)
			}
			if len(changes) == 0 {
				fmt.Fprintln(a.err, "Nothing waits for review.")
			} else if l.limit > 0 {
				changes = changes[:min(l.limit, len(changes))]
			}
			a.showChanges(changes)
			return nil
		},
	}
	l.flags(cmd, 0)
	return cmd
}

// maskedChanges returns a copy to show, since a definition may repeat a secret. A host gets the same masks.
func (a *app) maskedChanges(changes []pin.Change) ([]pin.Change, error) {
	redactor, err := a.serverRedactor()
	if err != nil {
		return nil, err
	}
	changes = slices.Clone(changes)
	for i := range changes {
		c := &changes[i]
		c.Pinned.Definition, _ = redactor.JSON(c.Pinned.Definition)
		c.Offered.Definition, _ = redactor.JSON(c.Offered.Definition)
	}
	return changes, nil
}

func (a *app) showChanges(changes []pin.Change) {
	for _, c := range changes {
		fmt.Fprintf(a.out, "%s: %s, because %s\n", visible.Line(c.Label()), c.State, c.Reason)
		fmt.Fprintf(a.out, "  %s -> %s\n", shortHash(c.Pinned.Hash), shortHash(c.Offered.Hash))
		for _, e := range c.Edits() {
			if e.Path != "" {
				fmt.Fprintf(a.out, "  @ %s\n", e.Path)
			}
			a.showSide("-", "31", e.Old, e.New)
			a.showSide("+", "32", e.New, e.Old)
		}
		for _, note := range c.Notes() { // last, so that a long definition cannot push them off the screen
			fmt.Fprintf(a.out, "  %s\n", note)
		}
		fmt.Fprintln(a.out)
	}
}

func (a *app) showSide(sign, colour string, s, other pin.Side) {
	text := s.String()
	if text == "" {
		return
	}
	if a.colour() {
		if other.String() != "" && !strings.Contains(s.Changed, "\n") {
			text = s.Before + "\x1b[7m" + s.Changed + "\x1b[27m" + s.After
		}
		fmt.Fprintf(a.out, "\x1b[%sm", colour)
		defer fmt.Fprint(a.out, "\x1b[0m")
	}
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintf(a.out, "  %s %s\n", sign, line)
	}
}

func pinsAcceptCommand(a *app) *cobra.Command {
	var yes, renew bool
	var hashes []string
	cmd := &cobra.Command{
		Use:     "accept SOURCE[/TOOL]",
		Short:   "Show what waits for review, and pin exactly that",
		Example: "  sluice pins accept files\n  sluice pins accept files/write_file --hash 3f9c2a7be01d --yes",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return usagef("name the source to accept")
			}
			pins, err := a.pins()
			if err != nil {
				return err
			}
			changes, err := pins.Changes(args[0])
			if err == nil && cmd.Flags().Changed("hash") {
				changes, err = withHashes(changes, hashes)
			}
			if err != nil {
				return err
			}
			if len(changes) == 0 {
				fmt.Fprintln(a.err, "Nothing waits for review.")
				return nil
			}
			shown, err := a.maskedChanges(changes)
			if err != nil {
				return err
			}
			a.showChanges(shown)
			waiting := len(changes)
			changes = slices.DeleteFunc(changes, func(c pin.Change) bool { return c.State == pin.Unverified })
			if len(changes) > 0 {
				if err := a.acceptChanges(cmd.Context(), pins, changes, yes, renew); err != nil {
					return err
				}
			}
			if len(changes) < waiting {
				return fmt.Errorf("%d unverified stayed held back: review cannot stand in for a signature; "+
					"see `sluice trust list`, and signing in sluice.yaml", waiting-len(changes))
			}
			return nil
		},
	}
	yesFlag(cmd, &yes)
	cmd.Flags().BoolVar(&renew, "renew", false, "carry standing approvals over to the new definitions")
	cmd.Flags().StringSliceVar(&hashes, "hash", nil, "accept only the definition with this `hash`, as pins diff showed it")
	return cmd
}

// withHashes keeps the changes that hashes name, and fails if one names none.
func withHashes(changes []pin.Change, hashes []string) ([]pin.Change, error) {
	if len(hashes) == 0 {
		return nil, usagef("--hash is empty")
	}
	named := map[string]bool{}
	for _, hash := range hashes {
		if hash = strings.TrimPrefix(hash, "sha256:"); len(hash) < 12 {
			return nil, usagef("--hash needs at least 12 digits")
		}
		i := slices.IndexFunc(changes, func(c pin.Change) bool { return strings.HasPrefix(c.Offered.Hash, "sha256:"+hash) })
		if i < 0 {
			return nil, fmt.Errorf("nothing with the hash %s waits for review; see `sluice pins diff`", hash)
		}
		named[changes[i].Offered.Hash] = true
	}
	return slices.DeleteFunc(changes, func(c pin.Change) bool { return !named[c.Offered.Hash] }), nil
}

func (a *app) acceptChanges(ctx context.Context, pins *pin.Pins, changes []pin.Change, yes, renew bool) error {
	question := fmt.Sprintf("Pin these %d definitions?", len(changes))
	if len(changes) == 1 {
		question = "Pin this definition?"
	}
	if err := a.confirm(yes, question); err != nil {
		return err
	}
	authority, err := a.authorize(ctx, "pins accept", pin.Subject(changes))
	if err != nil {
		return err
	}
	if err := pins.Accept(changes, person(), authority); err != nil {
		return err
	}
	for _, c := range changes {
		fmt.Fprintf(a.out, "Pinned %s at %s.\n", visible.Line(c.Label()), shortHash(c.Offered.Hash))
	}
	return a.renewStanding(ctx, changes, renew)
}
