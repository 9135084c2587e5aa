package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/adopt"
	"sluice/internal/conceal"
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/oauth"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/sandbox"
	"sluice/internal/visible"
)

func init() { register(doctorCommand) }

// finding is the outcome of one check.
type finding struct {
	// Status is ok, warning or fault.
	Status  string `json:"status"`
	Area    string `json:"area"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Mend    string `json:"mend,omitzero"`
}

type doctor struct {
	*app
	findings []finding
}

func (d *doctor) ok(area, subject, detail string) {
	d.findings = append(d.findings, finding{"ok", area, subject, detail, ""})
}

func (d *doctor) warn(area, subject, detail, mend string) {
	d.findings = append(d.findings, finding{"warning", area, subject, detail, mend})
}

func (d *doctor) fault(area, subject, detail, mend string) {
	d.findings = append(d.findings, finding{"fault", area, subject, detail, mend})
}

func doctorCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration, keys, sandbox, servers and hosts",
		Long: "Check the configuration, keys, ledger and sandbox, start each server, and read each host's file.\n" +
			"Each warning and fault comes with how to mend it. The exit status is 1 if there is a fault.",
		Example: "  sluice doctor\n  sluice doctor --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d := &doctor{app: a}
			d.examine(cmd.Context())
			if !asJSON {
				d.print()
			} else if err := printJSON(a, d.findings); err != nil {
				return err
			}
			if slices.ContainsFunc(d.findings, func(f finding) bool { return f.Status == "fault" }) {
				return errReported
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON array")
	return cmd
}

// print writes no table, which would cut the advice short.
func (d *doctor) print() {
	for _, f := range d.findings {
		fmt.Fprintf(d.out, "%-8s %-8s %s\n", f.Status, f.Area, visible.Line(f.Subject+": "+f.Detail))
		if f.Mend != "" {
			fmt.Fprintf(d.out, "%17s to mend: %s\n", "", visible.Line(f.Mend))
		}
	}
}

func (d *doctor) examine(ctx context.Context) {
	loaded := d.checkManaged() && d.checkConfig()
	if loaded {
		d.checkProvider()
	}
	opened := loaded && d.checkState(ctx)
	d.checkSandbox()
	items := d.checkHosts()
	if opened {
		d.checkServers(ctx, items)
	}
}

func (d *doctor) checkConfig() bool {
	err := d.load()
	if err == nil {
		_, err = policy.Compile(d.config.Policy)
	}
	if err != nil {
		d.fault("config", "sluice.yaml", err.Error(), "correct that line; nothing starts until then")
		return false
	}
	d.ok("config", d.home.Config(), fmt.Sprintf("servers: %d, rules: %d, default: %s", len(d.config.Servers), len(d.config.Policy.Rules), d.config.Policy.Default))
	for _, name := range slices.Sorted(maps.Keys(d.config.Servers)) {
		server := d.config.Servers[name]
		if inline := conceal.Names(server); len(inline) > 0 {
			d.warn("config", name, "a secret is in the clear, as "+strings.Join(inline, ", "), "store it with `sluice secret set VAULT/KEY`, and write ${secret:VAULT/KEY}")
		}
		if i, _ := adopt.Floating(server); i >= 0 {
			d.warn("config", name, server.Args[i]+" runs each new release unseen", "write a version in place of latest")
		}
	}
	return true
}

func (d *doctor) checkState(ctx context.Context) bool {
	state, err := d.open()
	if err != nil {
		d.fault("keys", d.home.StateDir, err.Error(), "do as that says; nothing starts until then")
		return false
	}
	protection := state.Keys.Protection()
	if info, err := os.Stat(d.home.Keys()); err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		d.fault("keys", d.home.Keys(), "other users may read it", "chmod 600 "+gate.ShellWord(d.home.Keys()))
	} else if protection == keys.File {
		d.warn("keys", "protection", protection.Describe(), "run `sluice keys protect keyring`, or `sluice keys protect passphrase`")
	} else {
		d.ok("keys", "protection", protection.Describe())
	}
	if has, err := keys.HasRecoveryKey(state.Store); err == nil && !has {
		d.warn("keys", "recovery", "if the keys are lost, so is the vault", "run `sluice keys recovery-key`, and keep what it prints")
	}
	if desk, err := d.desk(); err == nil {
		if approvers, err := desk.Approvers(); err == nil && len(approvers) == 0 {
			d.warn("keys", "approvers", "none is enrolled, so any program that runs as you can approve a call", "enrol a passkey in `sluice console`, or run `sluice approver add`")
		}
	}
	if report, err := d.home.Verify(ctx, state.Ledger, ledger.VerifyOptions{}); err != nil {
		d.fault("ledger", "record", err.Error(), "keep a copy of the store as it is, and put back the last `sluice store backup`")
	} else {
		d.ok("ledger", "record", fmt.Sprintf("verified; entries: %d", report.Entries))
	}
	return true
}

func (d *doctor) checkSandbox() {
	checks, err := sandbox.Inspect(d.home)
	if err != nil {
		d.fault("sandbox", "default", err.Error(), "see `sluice sandbox status`")
	}
	for i, c := range checks {
		switch {
		case c.Enforced && i == 0:
			d.ok("sandbox", c.Name, c.Detail)
		case c.Enforced:
		case i == 0 && !c.Accepted:
			d.fault("sandbox", c.Name, c.Detail, "no server starts until that is mended, or you run `sluice sandbox accept`")
		case i == 0:
			d.warn("sandbox", c.Name, c.Detail, "you accepted this; run only servers that you trust")
		default:
			d.warn("sandbox", c.Name, c.Detail, "leave this key out of `sandbox:`, or that server will not start")
		}
	}
}

func (d *doctor) checkHosts() []*adopt.Item {
	items, problems, err := d.hostEntries()
	if err != nil {
		problems = append(problems, err)
	}
	for _, problem := range problems {
		d.fault("hosts", "file", problem.Error(), "correct it; its servers could not be checked")
	}
	for _, item := range items {
		subject, link := item.Name+" ("+item.Where()+")", item.Link
		switch {
		case item.Off != "":
		case !item.Guarded && item.Left != "":
			d.warn("hosts", subject, "unguarded, and import skips it since "+item.Left, "change that and run `sluice import`, or remove it from "+item.Path)
		case !item.Guarded:
			d.warn("hosts", subject, "unguarded", "run `sluice import "+gate.ShellWord(item.Path)+"`")
		case link != nil && !runnable(link.Command):
			d.fault("hosts", subject, link.Command+" is gone", "put Sluice back there, or run `sluice restore` and then `sluice import`")
		case link != nil && link.Source != "" && d.isHome(link) && d.config != nil && !slices.Contains(sourceNames(d.config), link.Source):
			d.fault("hosts", subject, "it leads to "+link.Source+", which is not in sluice.yaml", "add that with `sluice add`, or run `sluice restore`")
		default:
			d.ok("hosts", subject, "guarded")
		}
	}
	changes, _ := shellRules(items) // a file of rules that cannot be read is the host's to report
	for _, change := range changes {
		d.warn("hosts", change.Path, "no rule keeps the agent's shell from Sluice's commands", "run `sluice import --host-rules`")
	}
	return items
}

func runnable(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

func (d *doctor) checkServers(ctx context.Context, items []*adopt.Item) {
	servers := config.Servers{}
	for name, server := range d.config.Servers {
		if !server.Disabled {
			servers[name] = adopt.InProject(server)
		}
	}
	if len(servers) == 0 {
		d.warn("servers", "sluice.yaml", "it has none", "run `sluice import` or `sluice add`")
		return
	}
	reports, err := d.survey(ctx, servers)
	if err != nil {
		d.fault("servers", "all", err.Error(), "correct that in sluice.yaml")
	}
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		report, word := reports[name], gate.ShellWord(name)
		hosted := slices.ContainsFunc(items, func(item *adopt.Item) bool { return item.Link != nil && item.Link.Source == name })
		switch {
		case report.Err != nil && hosted && strings.Contains(report.Err.Error(), " is not set"):
			d.warn("servers", name, "not tried: "+report.Err.Error(), "nothing, if its host sets that; to try it here, set it in this shell")
		case oauth.Wanted(report.Err):
			d.fault("servers", name, "it needs sign-in", "run `sluice login "+word+"`")
		case report.Err != nil:
			d.fault("servers", name, report.Err.Error(), fmt.Sprintf("see `sluice logs %s` and line %d of sluice.yaml, or run `sluice remove %[1]s`", word, servers[name].Line))
		case slices.ContainsFunc(report.Tools, func(o *gate.Offer) bool { return o.State != pin.Pinned }):
			d.warn("servers", name, "some tools are new or changed, and are held back", "review them with `sluice pins diff "+word+"`")
		default:
			d.ok("servers", name, fmt.Sprintf("started; tools: %d", len(report.Tools)))
		}
	}
}
