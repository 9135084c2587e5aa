package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source/command"
	"sluice/internal/source/upstream"
	"sluice/internal/visible"
)

func init() { register(policyCommand) }

func policyCommand(a *app) *cobra.Command {
	return group("policy", "See what the rules do, without making a call",
		policyCheckCommand(a), policyExplainCommand(a), policyTestCommand(a), policyReplayCommand(a))
}

// trial is a policy and the tools to try it on.
type trial struct {
	draft, lock string

	config *config.Config
	policy *policy.Policy
	tools  *policy.Inventory
}

func (t *trial) flags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.draft, "policy", "", "use the policy section of this `file`, instead of sluice.yaml's")
	cmd.Flags().StringVar(&t.lock, "lock", "", "take the tools from this lock `file`, instead of the pins")
}

// prepare starts no server, and makes no state where there is none. draft is the
// argument that stands for --policy, where a command has one.
func (t *trial) prepare(ctx context.Context, a *app, draft ...string) (err error) {
	if len(draft) > 0 && t.draft != "" {
		return usagef("name the draft once: as the argument, or with --policy")
	} else if len(draft) > 0 {
		t.draft = draft[0]
	}
	if err := a.load(); err != nil && (t.draft == "" || a.home.ConfigDir == "") {
		return err
	}
	if t.config = a.config; t.draft != "" {
		if t.config, err = readDraft(t.draft, a.config); err != nil {
			return err
		}
		if a.config == nil { // sluice.yaml is broken, and the draft may be its repair
			a.config = t.config
		}
	}
	if t.policy, err = policy.Compile(t.config.Policy); err != nil {
		return err
	}
	t.tools = policy.NewInventory(t.config.Servers, t.source)
	if t.lock != "" {
		return t.addLocked()
	}
	if _, err := os.Stat(a.home.Keys()); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err := t.addPinned(ctx, a); err != nil {
		return err
	}
	return t.addApprovers(a)
}

func (t *trial) addApprovers(a *app) error {
	desk, err := a.desk()
	if err != nil {
		return err
	}
	approvers, err := desk.Approvers()
	t.tools.Approvers = []string{}
	for _, approver := range approvers {
		t.tools.Approvers = append(t.tools.Approvers, approver.Name)
	}
	t.tools.Approvers = slices.Compact(t.tools.Approvers) // a person may have several keys
	return err
}

// source is app.describe without the vault, which a trial may not have.
func (t *trial) source(name string) policy.Source {
	switch server := t.config.Servers[name]; {
	case server == nil:
		return policy.Source{Name: name, Builtin: slices.Contains(config.Builtins, name)}
	case len(server.Operations) > 0:
		return policy.Source{Name: name, Target: command.Target(server)}
	default:
		return policy.Source{Name: name, Target: upstream.Target(server, nil), Remote: server.URL != ""}
	}
}

// readDraft reads a file like sluice.yaml, which may leave out the servers. The
// administrator's policy holds for it, as it would once the draft is in use.
func readDraft(path string, current *config.Config) (*config.Config, error) {
	data, err := config.ReadFile(path)
	if err != nil {
		return nil, err
	}
	draft, err := config.Parse(path, data)
	if err != nil || current == nil {
		return draft, err
	}
	if draft.Servers == nil {
		draft.Servers = current.Servers
	}
	return draft.Under(current.Managed), nil
}

func (t *trial) addPinned(ctx context.Context, a *app) error {
	state, err := a.open()
	if err != nil {
		return err
	}
	pins, err := pin.Open(state.Store, state.Ledger).List("")
	if err != nil {
		return err
	}
	traits := map[string]map[string]gate.Traits{}
	for _, p := range pins {
		if p.Kind != pin.Tool || p.Hash == "" {
			continue
		}
		if b, ok := builtins[p.Source]; ok && !b.foreign && traits[p.Source] == nil {
			if traits[p.Source], err = b.traits(ctx, a); err != nil {
				return err
			}
		}
		tool, own := t.tools.Add(p.Source, p.Name, p.Hash, p.Definition), traits[p.Source][p.Name]
		if tool.Consent, tool.Labels = own.Consent, append(tool.Labels, own.Labels...); p.Provenance != nil {
			tool.Provenance = rawjson.From(p.Provenance)
		}
	}
	return nil
}

// traits returns, by tool, the labels and consent that a pin does not hold.
func (b builtin) traits(ctx context.Context, a *app) (map[string]gate.Traits, error) {
	source, err := b.open(a, a.config, false)
	if err != nil {
		return nil, err
	}
	a.onClose(source.Close)
	catalog, err := source.Catalog(ctx, &gate.Peer{Caller: &policy.Caller{}}, gate.ToPeek)
	if err != nil {
		return nil, err
	}
	traits := map[string]gate.Traits{}
	for _, tool := range catalog.Tools {
		traits[rawjson.Text(rawjson.Get(tool.Definition, "name"))] = tool.Traits
	}
	return traits, nil
}

func (t *trial) addLocked() error {
	lock, err := pin.ReadLock(t.lock)
	if err != nil {
		return err
	}
	for _, source := range slices.Sorted(maps.Keys(lock.Sources)) {
		for _, item := range lock.Sources[source].Items {
			if item.Kind == pin.Tool {
				t.tools.Add(source, item.Name, item.Hash, item.Definition)
			}
		}
	}
	return nil
}

func policyCheckCommand(a *app) *cobra.Command {
	var t trial
	var asJSON, strict bool
	cmd := &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Compile the rules, and warn of those that cannot do what they say",
		Example: "  sluice policy check\n  sluice policy check draft.yaml --strict",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := t.prepare(cmd.Context(), a, args...); err != nil {
				return err
			}
			warnings := t.policy.Lint(t.tools)
			if asJSON {
				if err := printJSON(a, warnings); err != nil {
					return err
				}
			} else {
				for _, w := range warnings {
					fmt.Fprintln(a.out, visible.Line(fmt.Sprintf("%s: warning: rule %q: %s", w.At, w.Rule, w.Message)))
				}
				fmt.Fprintf(a.out, "%s checked against %s: %s.\n",
					counted(len(t.config.Policy.Rules), "rule"), counted(t.tools.Size(), "pinned tool"), counted(len(warnings), "warning"))
			}
			if unlisted := t.tools.Unlisted("*"); unlisted != nil {
				fmt.Fprintf(a.err, "The tools of %s are not known yet; `sluice tools` lists and pins them.\n", strings.Join(unlisted, ", "))
			}
			if strict && warnings != nil {
				return errReported
			}
			return nil
		},
	}
	t.flags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the warnings as one JSON array")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail if there is a warning")
	return cmd
}
