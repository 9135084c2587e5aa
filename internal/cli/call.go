package cli

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

func init() { register(callCommand) }

func callCommand(a *app) *cobra.Command {
	var who callerFlags
	var asJSON, noWait bool
	cmd := &cobra.Command{
		Use:   "call SOURCE/TOOL [JSON | -]",
		Short: "Call a tool through the gate",
		Long: "Call a tool with a JSON object of arguments, or with - to read them from stdin.\n" +
			"The exit status is 1 if the call is refused or the tool reports an error.",
		Example: `  sluice call files/read_text_file '{"path": "README.md"}'`,
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, tool, _ := strings.Cut(args[0], "/")
			if source == "" || tool == "" {
				return usagef("name the tool as SOURCE/TOOL; `sluice tools` lists them")
			}
			caller, err := who.caller("cli")
			if err != nil {
				return err
			}
			arguments, err := a.callArguments(args[1:])
			if err != nil {
				return err
			}
			g, err := a.gate(cmd.Context(), source)
			if err != nil {
				return err
			}
			call := gate.ToolCall(&gate.Peer{Caller: caller, Endpoint: source}, source, tool, arguments)
			call.NoWait = noWait
			result, err := g.Serve(cmd.Context(), call)
			if err != nil {
				return err
			}
			if status := rawjson.Text(rawjson.Get(result, "_meta", gate.DecisionKey, "status")); status != "" && !asJSON {
				return fmt.Errorf("%s: %s", status, mcp.ResultText(result))
			}
			if a.printResult(result, asJSON); mcp.Failed(result) {
				return errReported
			}
			return nil
		},
	}
	who.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole result as JSON")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "do not wait for an approval")
	return cmd
}

func (a *app) callArguments(args []string) (rawjson.Value, error) {
	if err := a.load(); err != nil || len(args) == 0 {
		return mcp.Empty, err
	}
	text := []byte(args[0])
	if args[0] == "-" {
		input, err := a.readInput(int(a.config.Limits.Message))
		if text = []byte(input); err != nil {
			return nil, err
		}
	}
	if err := rawjson.Check(text); err != nil {
		return nil, usagef("the arguments are not acceptable JSON: %w", err)
	}
	if text = bytes.TrimSpace(text); text[0] != '{' {
		return nil, usagef(`the arguments must be a JSON object, such as '{"path": "a.txt"}'`)
	}
	return text, nil
}

// printResult prints a result's text, or all of it as JSON if text would leave something out.
func (a *app) printResult(result rawjson.Value, asJSON bool) {
	text := mcp.ResultText(result)
	for block := range rawjson.Elements(rawjson.Get(result, "content")) {
		asJSON = asJSON || rawjson.Text(rawjson.Get(block, "type")) != "text"
	}
	if asJSON || text == "" && rawjson.Get(result, "structuredContent") != nil {
		text = visible.JSON(result)
	}
	fmt.Fprintln(a.out, visible.Text(strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n")))
}
