package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/adopt"
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/hostconfig"
	"sluice/internal/visible"
)

func init() { register(importCommand) }

// importer is one run of `sluice import`.
type importer struct {
	*app
	cmd *cobra.Command

	yes, dryRun, freeze, rules, portable bool
	hosts, skip                          []string
}

func importCommand(a *app) *cobra.Command {
	im := &importer{app: a}
	cmd := &cobra.Command{
		Use:   "import [FILE | PROJECT]...",
		Short: "Put the servers of your hosts behind Sluice",
		Long: "Find your hosts' servers, and those of the project that you are in. After showing the plan, move each into\n" +
			"sluice.yaml and its secrets into the vault, try it, and point its entry at Sluice. `sluice restore` undoes it.\n" +
			"The exit status is 1 if a file cannot be read or a server fails; the others are imported all the same.",
		Example: "  sluice import\n  sluice import --dry-run\n  sluice import ~/.cursor/mcp.json --yes --freeze",
		RunE:    func(_ *cobra.Command, args []string) error { return im.run(args) },
	}
	im.cmd = cmd
	flags := cmd.Flags()
	flags.BoolVar(&im.yes, "yes", false, "ask nothing, and decline what is optional")
	flags.BoolVar(&im.dryRun, "dry-run", false, "show the plan, and stop")
	flags.BoolVar(&im.freeze, "freeze", false, "replace @latest with today's version")
	flags.BoolVar(&im.rules, "host-rules", false, "have hosts refuse their agents' shell commands that run Sluice")
	flags.BoolVar(&im.portable, "portable", false, "edit a file that git tracks, writing sluice without its path")
	flags.StringSliceVar(&im.hosts, "host", nil, "only this `host`, such as claude-code or codex")
	flags.StringArrayVar(&im.skip, "skip", nil, "leave the entries of this `name` alone")
	return cmd
}

// places returns the files that the arguments name, or all that can be found.
func places(hosts []*hostconfig.Host, args []string) (all []hostconfig.Place, err error) {
	if len(args) == 0 {
		dir, err := os.Getwd()
		return hostconfig.Find(hosts, dir), err
	}
	for _, arg := range args {
		path, err := filepath.Abs(config.ExpandHome(arg))
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); err != nil {
			return nil, err
		} else if info.IsDir() {
			all = append(all, hostconfig.InProject(hosts, path)...)
		} else {
			all = append(all, hostconfig.At(hosts, path))
		}
	}
	return all, nil
}

// scan returns the entries that the command line asks for.
func (im *importer) scan(args []string) (items []*adopt.Item, problems []error, err error) {
	hosts, err := hostconfig.Hosts()
	if err != nil {
		return nil, nil, err
	}
	for _, id := range im.hosts {
		if _, err := hostconfig.Named(hosts, id); err != nil {
			return nil, nil, usageError{err}
		}
	}
	found, err := places(hosts, args)
	if err != nil {
		return nil, nil, err
	}
	found = slices.DeleteFunc(found, func(p hostconfig.Place) bool {
		return im.hosts != nil && p.Host != nil && !slices.Contains(im.hosts, p.Host.ID)
	})
	items, problems = adopt.Scan(hosts, found, im.portable)
	for _, name := range im.skip {
		known := false
		for _, item := range items {
			if item.Name == name {
				known, item.Left = true, "--skip names it"
			}
		}
		if !known {
			return nil, nil, usagef("--skip: no entry is called %q", name)
		}
	}
	if len(items)+len(problems) == 0 && len(args) > 0 {
		err = fmt.Errorf("%s lists no server under mcpServers, servers, mcp, mcp_servers or context_servers", strings.Join(args, " or "))
	}
	return items, problems, err
}

func (im *importer) run(args []string) error {
	items, problems, err := im.scan(args)
	if err != nil {
		return err
	}
	plan, err := im.newPlan()
	if err != nil {
		return err
	}
	plan.Import(items)
	im.show(plan)
	var failure error
	for _, problem := range problems {
		im.say("sluice: not imported: %v", problem)
		failure = errReported
	}
	switch {
	case len(items) == 0 && failure == nil:
		fmt.Fprintln(im.out, "No host's servers were found. Name a file with `sluice import FILE`, or use `sluice add`.")
	case len(plan.Sources) == 0:
		fmt.Fprintln(im.out, "There is nothing to import.")
		if im.rules && !im.dryRun {
			return errors.Join(im.offerRules(plan), failure)
		}
	case !im.dryRun:
		if err := im.apply(plan); err != nil {
			return err
		}
	}
	return failure
}

func (im *importer) show(plan *adopt.Plan) {
	line := func(format string, args ...any) { fmt.Fprintln(im.out, visible.Line(fmt.Sprintf(format, args...))) }
	var last hostconfig.Place
	for _, item := range plan.Items {
		if item.Path != last.Path || item.Project != last.Project {
			line("%s (%s)", item.Where(), item.Path)
		}
		last = item.Place
		switch s := item.Source; {
		case item.Guarded:
			line("  = %s: already behind Sluice", item.Name)
		case s == nil:
			line("  - %s: skipped, since %s", item.Name, item.Left)
		default:
			line("  + %s: %s", item.Name, commandOf(s.Server))
			for _, note := range slices.Concat(sourceNotes(item.Name, s), item.Notes) {
				line("      %s", note)
			}
		}
	}
}

func commandOf(s *config.Server) string {
	if s.URL != "" {
		return s.URL
	}
	return gate.ShellLine(s.Argv())
}

func sourceNotes(entry string, s *adopt.Source) (notes []string) {
	if !s.New {
		notes = append(notes, "sluice.yaml has it already, as "+s.Name)
	} else if s.Name != entry {
		notes = append(notes, "Sluice will call it "+s.Name)
	}
	for _, item := range s.Secrets {
		notes = append(notes, "secret to the vault: "+item.Vault+"/"+item.Name)
	}
	if script := s.Script(); script != "" {
		notes = append(notes, "its script: "+script)
	}
	if s.Server.SecretsInArgs {
		notes = append(notes, "it takes a secret on its command line, where other processes can see it")
	}
	return notes
}

func (im *importer) apply(plan *adopt.Plan) error {
	ctx := im.cmd.Context()
	if err := im.confirm(im.yes, fmt.Sprintf("Start the servers marked +, and move those that work to %s?", im.home.Config())); err != nil {
		return err
	}
	launcher, err := im.launcher()
	if err != nil {
		return err
	}
	im.offerFreeze(plan)
	reports, err := im.adoptSources(ctx, plan)
	if err != nil {
		return err
	}
	failure := plan.Switch(launcher, adopt.OpenBackups(im.state, person()).Write)
	if failure != nil || len(plan.Working()) < len(plan.Sources) {
		failure = errReported
	}
	if len(plan.Working()) > 0 {
		// A first approver ends unsigned approvals, so that comes before the checklists.
		for _, step := range []func() error{im.offerApprover, func() error { return im.checklists(plan, reports) }, func() error { return im.offerRules(plan) }} {
			if err := step(); err != nil {
				im.say("sluice: %v", err)
				failure = errReported
			}
		}
	}
	im.summarize(plan)
	return failure
}

func (im *importer) summarize(plan *adopt.Plan) {
	var hosts []string
	switched := 0
	fmt.Fprintln(im.out)
	for _, item := range plan.Items {
		if item.Guarded && item.Source != nil {
			switched, hosts = switched+1, append(hosts, item.Host.Name)
		} else if !item.Guarded && item.Off == "" {
			fmt.Fprintln(im.out, visible.Line(fmt.Sprintf("Unguarded: %s (%s) was left as it is: %s", item.Name, item.Where(), item.Left)))
		}
	}
	if switched == 0 {
		return
	}
	slices.Sort(hosts)
	fmt.Fprintf(im.out, "Imported %d of %d. Restart %s to use them.\n", switched, len(plan.Items), visible.Line(strings.Join(slices.Compact(hosts), ", ")))
	fmt.Fprintln(im.out, "A server no longer sees your whole environment: name any other variable that it needs in its pass_env.\n"+
		"`sluice console` shows and answers the calls. `sluice restore` undoes this.")
}
