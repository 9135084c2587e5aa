// Package cli is the command line. Each command has a file of its own, which
// registers it: flags in, one call, text out.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/visible"
)

var (
	commands []func(*app) *cobra.Command
	// workers are what Sluice runs itself as, by first argument. They start
	// before anything is parsed or opened, and return an exit status.
	workers = map[string]func(args []string) int{}
)

func register(command ...func(*app) *cobra.Command) { commands = append(commands, command...) }

// usageError is a mistake in the command line, which exits with status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported is a failure that the command has already shown.
var errReported = errors.New("failed")

// Main runs a command line, and returns 0 for done, 1 for failed or refused, and 2 for wrong usage.
func Main(args []string) int {
	if len(args) > 0 && workers[args[0]] != nil {
		return workers[args[0]](args[1:])
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	a := &app{in: os.Stdin, out: os.Stdout, err: os.Stderr}
	slog.SetDefault(slog.New(plainLog{out: a.err}))
	root, started := newRoot(a), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if closeErr := a.close(); err == nil {
		err = closeErr
	}
	if err == nil {
		return 0
	}
	if !started && strings.Contains(err.Error(), " arg(s), ") { // cobra only counts them
		err = errors.New("the arguments do not fit; write: " + strings.TrimSuffix(cmd.UseLine(), " [flags]"))
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(a.err, "sluice:", visible.Text(err.Error()))
	}
	if _, usage := errors.AsType[usageError](err); usage || !started {
		fmt.Fprintf(a.err, "sluice: see `%s --help`\n", cmd.CommandPath())
		return 2
	}
	return 1
}

func newRoot(a *app) *cobra.Command {
	root := group("sluice", "One gate between AI agents and their MCP tools")
	root.Example = "  sluice demo\n  sluice wrap -- npx -y @modelcontextprotocol/server-filesystem ~/src"
	root.SilenceErrors, root.SilenceUsage = true, true
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	for _, topic := range helpTopics {
		root.AddGroup(&cobra.Group{ID: topic.title, Title: topic.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(strings.Fields(topic.commands), cmd.Name()) {
				cmd.GroupID = topic.title
			}
		}
	}
	return root
}

// helpTopics order the help. A command in none of them comes last.
var helpTopics = []struct{ title, commands string }{
	{"Set up:", "demo import restore add remove login logins logout keys sandbox doctor"},
	{"Serve and call:", "wrap mcp serve token oidc tools call logs"},
	{"Decide:", "approvals console allow pins policy flow approver"},
	{"Prove:", "ledger attest receipts pass publisher trust"},
	{"Built-in sources:", "secret chat host node evidence"},
}

// group returns a command that only holds others, and borrows their examples.
func group(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			var names []string
			for _, child := range cmd.Commands() {
				if !child.Hidden {
					names = append(names, child.Name())
				}
			}
			return usagef("unknown command %q; %s", args[0], config.Suggest(args[0], names))
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	if len(children) > 0 {
		cmd.Example = children[0].Example
	}
	return cmd
}
