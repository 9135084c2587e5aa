package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/notebook"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

func evidenceListCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the notebook's events, oldest first",
		Example: "  sluice evidence list --unpublished",
		Args:    cobra.NoArgs,
	}
	l.flags(cmd, 50)
	unpublished := cmd.Flags().Bool("unpublished", false, "only those that are not published")
	after := cmd.Flags().Int64("after", 0, "start after this `SEQ`")
	cmd.RunE = withNotebook(a, func(_ *cobra.Command, n *notebook.Notebook, _ []string) error {
		records, err := n.Log(*after, l.limit, *unpublished)
		if err != nil {
			return err
		}
		var rows []*reader.Summary
		for _, r := range records {
			rows = append(rows, reader.Summarize(r))
		}
		return list(a, l, rows, []string{"SEQ", "STATE", "KIND", "TITLE"}, func(s *reader.Summary) []string {
			kind := strings.ToLower(strings.TrimPrefix(s.NodeType, haidaa.NodePrefix) + s.RelationType)
			if s.Target != "" {
				kind = "retraction"
			}
			return []string{strconv.FormatInt(s.Provenance.Sequence, 10), s.Trust.Publication, kind, rawjson.Text(rawjson.Get(s.Contributed, "title"))}
		})
	})
	return cmd
}

func evidenceShowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "show EVENT",
		Short:   "Print one event of the notebook, by its SEQ or id, with its signature and receipt",
		Example: "  sluice evidence show 3",
		Args:    cobra.ExactArgs(1),
		RunE: withNotebook(a, func(_ *cobra.Command, n *notebook.Notebook, args []string) error {
			r, err := n.Lookup(args[0])
			if err != nil {
				return err
			}
			return printJSON(a, rawjson.Set(rawjson.Set(r.Envelope, r.Receipt, "receipt"), rawjson.From(r.Published), "published"))
		}),
	}
}

func evidenceReleaseCommand(a *app, suppress bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "publish EVENT...",
		Short:   "Review events, by SEQ or id, and let anyone read them and what they depend on",
		Example: "  sluice evidence publish 3 4",
		Args:    cobra.MinimumNArgs(1),
	}
	question := "Let anyone who reaches this notebook read the %d above?"
	if suppress {
		cmd.Use, cmd.Short, cmd.Example = "suppress EVENT...", "Stop serving published events, and those that depend on them", "  sluice evidence suppress 3"
		question = "Stop serving the %d above? They stay in the private log."
	}
	var yes bool
	yesFlag(cmd, &yes)
	cmd.RunE = withNotebook(a, func(cmd *cobra.Command, n *notebook.Notebook, args []string) error {
		release, err := n.Plan(args, suppress)
		if err != nil {
			return err
		} else if len(release.Records) == 0 {
			fmt.Fprintf(a.out, "There is nothing to %s.\n", release.Verb())
			return nil
		}
		for _, r := range release.Records {
			fmt.Fprintf(a.out, "%d  %s\nsigned by %s\n%s\n\n", r.Sequence, r.ID, r.Key, visible.JSON(r.Content))
		}
		if err := a.confirm(yes, fmt.Sprintf(question, len(release.Records))); err != nil {
			return err
		}
		proof, err := a.authorize(cmd.Context(), "evidence "+release.Verb(), release.Subject())
		if err != nil {
			return err
		}
		snapshot, err := n.Apply(release, person(), proof)
		if err == nil {
			fmt.Fprintf(a.out, "Done. The snapshot is now %s.\n", snapshot)
		}
		return err
	})
	return cmd
}
