package cli

import (
	"context"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"sluice/internal/front"
	"sluice/internal/policy"
	"sluice/internal/process"
)

func init() { register(mcpCommand) }

// callerFlags say who is calling, where no credential does.
type callerFlags struct{ policy.Caller }

func (f *callerFlags) add(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.Name, "as", "local", "the caller's `name`, for policy, approvals and the ledger")
	f.addDetails(cmd)
}

func (f *callerFlags) addDetails(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.Owner, "owner", "", "the `person` that the agent acts for")
	flags.StringVar(&f.Runtime, "runtime", "", "the agent's runtime, such as claude-code")
	flags.StringVar(&f.Tenant, "tenant", "", "the agent's tenant")
}

func (f *callerFlags) caller(through string) (*policy.Caller, error) {
	if err := front.CheckCallerName(f.Name); err != nil {
		return nil, usageError{err}
	}
	caller := f.Caller
	caller.Front = through
	return &caller, nil
}

func mcpCommand(a *app) *cobra.Command {
	var who callerFlags
	cmd := &cobra.Command{
		Use:     "mcp [SOURCE]",
		Short:   "Serve all sources, or one, over stdio",
		Long:    "Serve a host over stdio: all sources with their tools named SOURCE__TOOL, or one source under its own names.",
		Example: "  sluice mcp\n  sluice mcp files --as editor",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.serveStdio(cmd.Context(), &who, args...) },
	}
	who.add(cmd)
	for _, name := range slices.Sorted(maps.Keys(builtins)) {
		b := builtins[name]
		alone := &cobra.Command{
			Use:     name,
			Short:   "Serve the built-in " + name + " source alone",
			Example: "  sluice mcp " + name,
			Args:    cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				if b.http != nil {
					if mode, err := b.http(a); err != nil {
						return err
					} else if mode != nil {
						return a.serveHTTP(cmd.Context(), mode, name)
					}
				}
				return a.serveStdio(cmd.Context(), &who, name)
			},
		}
		if b.flags != nil {
			b.flags(alone.Flags())
		}
		if b.args != nil {
			alone.Args = func(_ *cobra.Command, args []string) error { return b.args(args) }
		}
		cmd.AddCommand(alone)
	}
	return cmd
}

// serveStdio serves one named source, or all of them.
func (a *app) serveStdio(ctx context.Context, who *callerFlags, source ...string) error {
	caller, err := who.caller("stdio")
	if err != nil {
		return err
	}
	endpoint := ""
	if len(source) > 0 {
		endpoint = source[0]
	} else {
		source = nil
	}
	g, err := a.gate(ctx, source...)
	if err != nil {
		return err
	}
	// Left alone, a host that closes our stdout would end the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	in, restoreIn := process.Pollable(os.Stdin)
	defer restoreIn()
	out, restoreOut := process.Pollable(os.Stdout)
	defer restoreOut()
	defer process.Settle()()
	return front.ServeStdio(ctx, g, &front.Identity{Caller: caller}, endpoint, in, out)
}
