package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/chat"
	"sluice/internal/secret"
	"sluice/internal/visible"
)

func init() { register(chatCommand) }

// chatter is the person's side of the chats.
type chatter struct {
	*app
	by    secret.Actor
	chats *chat.Chats
}

func chatCommand(a *app) *cobra.Command {
	c := &chatter{app: a}
	cmd := group("chat", "Exchange signed, encrypted messages with agents", c.createCommand(), c.listCommand(), c.sendCommand(), c.readCommand(), c.removeCommand())
	cmd.PersistentFlags().StringVar(&c.by.Identity, "as", secret.Owner, "take part as this `identity`")
	return cmd
}

// with is a RunE that opens the chats first.
func (c *chatter) with(run func(args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		v, err := c.vault()
		if err != nil {
			return err
		}
		c.by.Person, c.chats = person(), chat.Open(c.state.Store, c.state.Ledger, v)
		return run(args)
	}
}

// in is with, for a command whose first argument names a chat.
func (c *chatter) in(run func(id string, args []string) error) func(*cobra.Command, []string) error {
	return c.with(func(args []string) error {
		id, err := c.chats.Find(c.by.Identity, args[0])
		if err != nil {
			return err
		}
		return run(id, args[1:])
	})
}

func (c *chatter) createCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "create IDENTITY...",
		Short:   "Start a direct chat or a group, and print its ID",
		Example: "  sluice chat create local\n  sluice chat create --name release builder reviewer",
		Args:    cobra.MinimumNArgs(1),
		RunE: c.with(func(members []string) error {
			v, err := c.vault()
			if err == nil {
				err = v.Introduce(c.by, append(members, c.by.Identity)...)
			}
			if err != nil {
				return err
			}
			created, err := c.chats.Create(c.by, "", name, members)
			if err == nil {
				_, err = fmt.Fprintln(c.out, created.ID)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "make a group of this name")
	return cmd
}

func (c *chatter) listCommand() *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List your chats",
		Example: "  sluice chat list",
		Args:    cobra.NoArgs,
		RunE: c.with(func([]string) error {
			all, err := c.chats.List(c.by.Identity)
			if err != nil {
				return err
			}
			return list(c.app, l, all, []string{"ID", "TYPE", "NAME", "MESSAGES", "MEMBERS"}, func(s chat.Summary) []string {
				return []string{s.ID, s.Kind, cmp.Or(s.Name, "-"), strconv.FormatInt(s.Messages, 10), cmp.Or(s.Problem, strings.Join(s.Members, ", "))}
			})
		}),
	}
	l.flags(cmd, 0)
	return cmd
}

func (c *chatter) sendCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "send CHAT [TEXT...]",
		Short:   "Send a message, from stdin if none is given",
		Long:    "Send a message, from stdin if none is given.\nCHAT is an ID, a group's name, or the other member of a direct chat.",
		Example: `  sluice chat send local "Rotate the staging keys today."`,
		Args:    cobra.MinimumNArgs(1),
		RunE: c.in(func(id string, words []string) (err error) {
			text := strings.Join(words, " ")
			switch {
			case len(words) > 0:
			case c.interactive():
				text, err = c.ask("Message:")
			default:
				text, err = c.readInput(chat.MaxText)
			}
			if err == nil {
				_, err = c.chats.Send(c.by.Identity, id, text)
			}
			return err
		}),
	}
}

func (c *chatter) readCommand() *cobra.Command {
	var l listing
	var cursor string
	cmd := &cobra.Command{
		Use:     "read CHAT",
		Short:   "Show the newest messages, each verified against its sender",
		Example: "  sluice chat read release",
		Args:    cobra.ExactArgs(1),
		RunE: c.in(func(id string, _ []string) error {
			page, err := c.chats.Read(c.by.Identity, id, cursor, l.limit)
			if err != nil {
				return err
			}
			if page.Next != "" {
				defer c.say("For older messages, add --cursor %s", page.Next)
			}
			if l.json {
				return list(c.app, listing{json: true}, page.Messages, nil, nil)
			}
			for _, m := range page.Messages {
				if !m.Verified {
					fmt.Fprintf(c.out, "#%d  NOT VERIFIED, %s\n", m.Seq, visible.Line(m.Problem))
					continue
				}
				// The indent keeps a message from passing for another's heading.
				fmt.Fprintf(c.out, "#%d  %s  %s\n    %s\n", m.Seq, localTime(m.Sent), visible.Line(m.Sender), strings.ReplaceAll(visible.Text(m.Text), "\n", "\n    "))
			}
			return nil
		}),
	}
	l.flags(cmd, 50)
	cmd.Flags().StringVar(&cursor, "cursor", "", "show the page before this")
	return cmd
}

func (c *chatter) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove CHAT IDENTITY",
		Short:   "End a member's access to a chat",
		Example: "  sluice chat remove release builder",
		Args:    cobra.ExactArgs(2),
		RunE:    c.in(func(id string, args []string) error { return c.chats.Remove(c.by, id, args[0]) }),
	}
}
