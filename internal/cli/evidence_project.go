package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/rawjson"
	"sluice/internal/source/evidence"
)

// projects makes the commands that sign as one author.
type projects struct {
	app *app
	as  string

	// These are set while a command runs.
	connection *evidence.Connection
	author     haidaa.Author
}

func evidenceProjectCommand(a *app) *cobra.Command {
	p := &projects{app: a}
	cmd := group("project", "Work in a project with signed commands",
		p.start(), p.set(), p.invite(), p.join(), p.contribute(), p.review(), p.list(), p.log(), p.whoami())
	cmd.PersistentFlags().StringVar(&p.as, "as", "local", "sign with the key of the caller with this `name`, unless a key file is configured")
	return cmd
}

// command returns one that takes the arguments named in use.
func (p *projects) command(use, short, example string, run func(ctx context.Context, args []string) error) *cobra.Command {
	words := strings.Fields(use)
	return &cobra.Command{
		Use: use, Short: short, Example: strings.TrimRight("  sluice evidence project "+words[0]+" "+example, " "), Args: cobra.ExactArgs(len(words) - 1),
		RunE: withConnection(p.app, func(cmd *cobra.Command, c *evidence.Connection, args []string) (err error) {
			if slices.Contains(words, "PROJECT") && !haidaa.IsProject(args[0]) {
				return usagef("name the project by its lowercase UUID; `sluice evidence project list` shows them")
			}
			if p.author, err = c.Author(p.as); err != nil {
				return err
			}
			p.connection = c
			return run(cmd.Context(), args)
		}),
	}
}

func (p *projects) act(ctx context.Context, project string, action haidaa.Action) error {
	return p.connection.Act(ctx, p.author, project, func(rawjson.Value) haidaa.Action { return action })
}

// visibility holds the flags of a project's three settings.
type visibility struct{ listed, public, open bool }

func (v *visibility) flags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&v.listed, "listed", false, "show its title and objective in the directory")
	cmd.Flags().BoolVar(&v.public, "public", false, "let anyone read its contributions")
	cmd.Flags().BoolVar(&v.open, "open", false, "let any key join, and so read it")
}

// configure changes the settings whose flags were given, and keeps the others.
func (p *projects) configure(ctx context.Context, cmd *cobra.Command, project string, v *visibility) error {
	return p.connection.Act(ctx, p.author, project, func(entry rawjson.Value) haidaa.Action {
		setting := func(flag string, on bool, name, yes, no string) string {
			if !cmd.Flags().Changed(flag) {
				return cmp.Or(rawjson.Text(rawjson.Get(entry, "constitution", name)), no)
			}
			return map[bool]string{true: yes, false: no}[on]
		}
		return haidaa.Action{
			Operation:  "configure",
			Directory:  setting("listed", v.listed, "directory", haidaa.Listed, haidaa.Unlisted),
			Content:    setting("public", v.public, "content_visibility", haidaa.PublicContent, haidaa.MembersOnly),
			Membership: setting("open", v.open, "membership_mode", haidaa.OpenMembership, haidaa.InviteOnly),
		}
	})
}

func (p *projects) start() (cmd *cobra.Command) {
	var v visibility
	action := haidaa.Action{Operation: "start", Template: "research-v2", Membership: haidaa.InviteOnly}
	cmd = p.command("start TITLE", "Start a project, unlisted, private and by invitation unless flags say otherwise, and print its id",
		`"Flaky tests" --objective "Find why CI fails" --listed --public`, func(ctx context.Context, args []string) error {
			id := haidaa.NewUUID()
			if action.Title, action.Objective = args[0], cmp.Or(action.Objective, args[0]); v.open {
				action.Membership = haidaa.OpenMembership
			}
			if err := p.connection.Start(ctx, p.author, id, action); err != nil {
				return err
			}
			if fmt.Fprintln(p.app.out, id); !v.listed && !v.public {
				return nil
			}
			return p.configure(ctx, cmd, id, &v)
		})
	v.flags(cmd)
	cmd.Flags().StringVar(&action.Objective, "objective", "", "what the project is for (default: its title)")
	cmd.Flags().StringVar(&action.Preset, "preset", "open_with_review", "curated, open_with_review or open_experimental")
	return cmd
}

func (p *projects) set() (cmd *cobra.Command) {
	var v visibility
	cmd = p.command("set PROJECT", "Change who can find, read or join a project that you own", "PROJECT --public --listed=false",
		func(ctx context.Context, args []string) error { return p.configure(ctx, cmd, args[0], &v) })
	v.flags(cmd)
	cmd.MarkFlagsOneRequired("listed", "public", "open")
	return cmd
}

func (p *projects) invite() *cobra.Command {
	return p.command("invite PROJECT KEY", "Let a key join a project that you own", "PROJECT ed25519:f7Id…", func(ctx context.Context, args []string) error {
		return p.act(ctx, args[0], haidaa.Action{Operation: "invite", Member: args[1]})
	})
}

func (p *projects) join() *cobra.Command {
	return p.command("join PROJECT", "Join a project that is open, or that has invited your key", "PROJECT", func(ctx context.Context, args []string) error {
		return p.act(ctx, args[0], haidaa.Action{Operation: "join"})
	})
}

func (p *projects) contribute() *cobra.Command {
	cmd := p.command("contribute PROJECT JSON", "Add a record, given as JSON or as - for stdin, and print its id",
		`PROJECT '{"type": "hypothesis", "title": "The clock", "summary": "Fails at midnight", "content": "All 9 failures ran across 00:00 UTC."}'`,
		func(ctx context.Context, args []string) error {
			text, err := p.app.callArguments(args[1:])
			if err != nil {
				return err
			}
			k := &haidaa.Contribution{ID: haidaa.NewUUID()}
			if err := json.Unmarshal(text, k, json.RejectUnknownMembers(true)); err != nil {
				return usagef("that is not a contribution: %w", err)
			}
			if err = p.act(ctx, args[0], haidaa.Action{Operation: "contribute", Contribution: k}); err == nil {
				fmt.Fprintln(p.app.out, k.ID)
			}
			return err
		})
	cmd.Long = "Add a record with type, title, summary and content, and optionally assumptions, evidence and\n" +
		"relationships [{target_id, relation}]. A dead_end also has a dead_end object. The types are:\n" + strings.Join(haidaa.ContributionTypes(), ", ") + "."
	return cmd
}

func (p *projects) review() *cobra.Command {
	return p.command("review PROJECT CONTRIBUTION support|challenge|quarantine REASON", "Review a contribution",
		`PROJECT CONTRIBUTION challenge "It also fails at noon"`, func(ctx context.Context, args []string) error {
			return p.act(ctx, args[0], haidaa.Action{Operation: "review", Target: args[1], Decision: args[2], Reason: args[3]})
		})
}

func textAt(v rawjson.Value, path ...string) string { return rawjson.Text(rawjson.Get(v, path...)) }

func (p *projects) list() *cobra.Command {
	var l listing
	cmd := p.command("list", "List the directory, and the projects that you are in or invited to", "", func(ctx context.Context, _ []string) error {
		directory, err := p.connection.AsMember(ctx, p.author, "")
		if err != nil {
			return err
		}
		rows := slices.Collect(rawjson.Elements(rawjson.Get(directory, "items")))
		return list(p.app, l, rows, []string{"PROJECT", "DIRECTORY", "CONTENT", "MEMBERSHIP", "TITLE"}, func(entry rawjson.Value) []string {
			c := rawjson.Get(entry, "constitution")
			return []string{textAt(entry, "project_id"), textAt(c, "directory"), textAt(c, "content_visibility"), textAt(c, "membership_mode"), textAt(c, "contributed", "title")}
		})
	})
	l.flags(cmd, 0)
	return cmd
}

func (p *projects) log() *cobra.Command {
	var l listing
	cmd := p.command("log PROJECT", "List the signed commands of a project that you are in", "PROJECT --json", func(ctx context.Context, args []string) error {
		rows, err := p.connection.Audit(ctx, p.author, args[0], l.limit)
		if err != nil {
			return err
		}
		return list(p.app, l, rows, []string{"SEQ", "OPERATION", "CONTRIBUTION", "TEXT"}, func(row rawjson.Value) []string {
			action := rawjson.Get(row, "command", "body", "action")
			return []string{
				string(rawjson.Get(row, "record", "body", "sequence")), cmp.Or(textAt(action, "decision"), textAt(action, "operation")),
				cmp.Or(textAt(action, "contribution", "contribution_id"), textAt(action, "contribution_id")),
				cmp.Or(textAt(action, "contribution", "title"), textAt(action, "title"), textAt(action, "reason"), textAt(action, "member_key")),
			}
		})
	})
	l.flags(cmd, 0)
	return cmd
}

func (p *projects) whoami() *cobra.Command {
	return p.command("whoami", "Print the public key that you sign with, for an owner to invite", "", func(context.Context, []string) error {
		_, err := fmt.Fprintln(p.app.out, haidaa.KeyID(p.author.Key))
		return err
	})
}
