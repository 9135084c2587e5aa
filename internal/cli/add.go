package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/hostconfig"
)

func init() { register(addCommand) }

func addCommand(a *app) *cobra.Command {
	var env, headers, hostIDs []string
	cmd := &cobra.Command{
		Use:   "add NAME (-- COMMAND [ARG]... | URL)",
		Short: "Add one server",
		Long: "Start a server and, if it lists its tools, add it to sluice.yaml. Its secrets go to the vault.\n" +
			"Values may hold ${VARIABLE} and ${secret:VAULT/KEY}.",
		Example: "  sluice add files --host claude-code -- npx -y @modelcontextprotocol/server-filesystem ~/src\n" +
			"  sluice add tracker https://tracker.example/mcp --header 'Authorization: Bearer ${secret:work/tracker}'",
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := config.CheckName(args[0]); err != nil {
				return usageError{err}
			}
			server, err := addedServer(args[1:], env, headers)
			if err != nil {
				return err
			}
			hosts, err := namedHosts(hostIDs)
			if err != nil {
				return err
			}
			plan, err := a.newPlan()
			if err != nil {
				return err
			}
			source, err := plan.Add(args[0], server, hosts)
			if err != nil {
				return err
			}
			var launcher hostconfig.Launcher
			if len(hosts) > 0 {
				if launcher, err = a.launcher(); err != nil {
					return err
				}
			}
			reports, err := a.adoptSources(cmd.Context(), plan)
			if err != nil {
				return err
			} else if source.Err != nil && !source.SignIn {
				return fmt.Errorf("nothing was added: %w", source.Err)
			}
			for _, note := range sourceNotes(source.Name, source) {
				a.say("%s", note)
			}
			if source.Err == nil {
				a.checklist(reports[source.Name])
			} else {
				a.say("It needs sign-in: run `sluice login %s`.", gate.ShellWord(source.Name))
				source.Err = nil
			}
			fmt.Fprintf(a.out, "\n%s is in %s. A host reaches it as `sluice mcp %[1]s`.\n", source.Name, a.home.Config())
			return plan.Switch(launcher, func(c *hostconfig.Change) error {
				a.say("Adding it to %s.", c.Path)
				return c.File.Write(c.Text)
			})
		},
	}
	cmd.Flags().StringArrayVarP(&env, "env", "e", nil, "a `variable` for the command, as NAME=value, or NAME to pass on the host's")
	cmd.Flags().StringArrayVar(&headers, "header", nil, "a `header` to send to the URL, as 'Name: value'")
	cmd.Flags().StringSliceVar(&hostIDs, "host", nil, "also give this `host` an entry for it, such as claude-code or codex")
	return cmd
}

func addedServer(args, env, headers []string) (*config.Server, error) {
	server, err := wrappedServer(args, headers...)
	if err != nil {
		return nil, err
	}
	if server.URL != "" && len(env) > 0 {
		return nil, usagef("--env is for a command")
	}
	server.Wrapped, server.Env = false, map[string]string{}
	for name, value := range server.Headers {
		server.Headers[name] = strings.TrimSpace(value)
	}
	for _, variable := range env {
		if name, value, given := strings.Cut(variable, "="); given {
			server.Env[name] = value
		} else {
			server.PassEnv = append(server.PassEnv, name)
		}
	}
	server.PassEnv = append(server.PassEnv, hostconfig.Inherited(server)...)
	return server, anchor(server)
}

// anchor keeps the paths in a command line right for a host that starts in another folder.
func anchor(server *config.Server) (err error) {
	relative := func(word string) bool {
		_, err := os.Stat(word)
		return err == nil && !filepath.IsAbs(word)
	}
	if slices.ContainsFunc(server.Args, relative) || relative(server.Command) && filepath.Base(server.Command) != server.Command {
		server.Cwd, err = os.Getwd()
	}
	return err
}

func namedHosts(ids []string) (named []*hostconfig.Host, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	hosts, err := hostconfig.Hosts()
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		host, err := hostconfig.Named(hosts, id)
		if err != nil {
			return nil, usageError{err}
		}
		named = append(named, host)
	}
	return named, err
}
