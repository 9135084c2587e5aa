package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/source/upstream"
	"sluice/internal/visible"
)

func init() { register(logsCommand) }

func logsCommand(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "logs SOURCE",
		Short:   "Show a server's stderr, and why it started or stopped",
		Example: "  sluice logs files --limit 20",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := a.load(); err != nil {
				return err
			}
			log, err := upstream.ReadLog(a.home, args[0])
			if errors.Is(err, fs.ErrNotExist) && a.config.Servers[args[0]] == nil {
				return fmt.Errorf("no source named %q is configured, or has logged anything", args[0])
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			lines := slices.DeleteFunc(strings.Split(string(log), "\n"), func(line string) bool { return line == "" })
			if l.limit > 0 {
				lines = lines[max(0, len(lines)-l.limit):]
			}
			if l.json {
				return printJSON(a, lines)
			}
			_, err = fmt.Fprint(a.out, visible.Text(strings.Join(append(lines, ""), "\n")))
			return err
		},
	}
	l.flags(cmd, 200)
	return cmd
}
