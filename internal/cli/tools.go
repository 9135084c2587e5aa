package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

func init() { register(toolsCommand) }

type toolRow struct {
	Source     string         `json:"source"`
	Name       string         `json:"name"`
	MergedName string         `json:"merged_name"`
	State      pin.State      `json:"state"`
	Calls      string         `json:"calls"`
	Labels     []config.Label `json:"labels"`
	Definition rawjson.Value  `json:"definition"`
}

func toolsCommand(a *app) *cobra.Command {
	var who callerFlags
	var l listing
	cmd := &cobra.Command{
		Use:   "tools [SOURCE]...",
		Short: "List the tools behind the gate",
		Long: "Start the sources, and list each tool with its pin's state and what becomes of a call to it.\n" +
			"A source that fails is named on stderr, and the exit status is then 1.",
		Example: "  sluice tools\n  sluice tools files --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			caller, err := who.caller("cli")
			if err != nil {
				return err
			}
			only := append([]string(nil), args...)
			g, err := a.gate(cmd.Context(), only...)
			if err != nil {
				return err
			}
			var rows []toolRow
			var failure error
			reports := g.Survey(cmd.Context(), &gate.Peer{Caller: caller, Sources: only})
			for _, report := range reports {
				if report.Err != nil {
					fmt.Fprintln(a.err, "sluice:", visible.Line(report.Err.Error()))
					failure = errReported
				}
				for _, o := range report.Tools {
					rows = append(rows, toolRow{o.Source.Name, o.Name, o.MergedName, o.State, g.Outlook(caller, o), o.Labels, o.Shown()})
				}
			}
			if len(reports) == 0 {
				fmt.Fprintf(a.err, "sluice: no source is configured in %s; `sluice import` or `sluice add` adds some\n", a.home.Config())
			}
			if err := list(a, l, rows, []string{"TOOL", "PIN", "CALLS", "DESCRIPTION"}, func(r toolRow) []string {
				summary, _, _ := strings.Cut(strings.TrimSpace(rawjson.Text(rawjson.Get(r.Definition, "description"))), "\n")
				return []string{r.Source + "/" + r.Name, string(r.State), r.Calls, summary}
			}); err != nil {
				return err
			}
			return failure
		},
	}
	who.add(cmd)
	l.flags(cmd, 0)
	return cmd
}
