package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// listing holds the flags that every listing takes.
type listing struct {
	json  bool
	limit int
}

func (l *listing) flags(cmd *cobra.Command, limit int) {
	cmd.Flags().BoolVar(&l.json, "json", false, "print one JSON array")
	cmd.Flags().IntVar(&l.limit, "limit", limit, "the most rows to print; 0 for all")
}

// list prints rows as one JSON array, or as a table in which cells stay text.
// On a terminal, the last column is cut to fit.
func list[T any](a *app, l listing, rows []T, header []string, cells func(T) []string) error {
	if l.limit < 0 {
		return usagef("--limit cannot be negative; 0 prints all")
	}
	if l.limit > 0 && len(rows) > l.limit {
		rows = rows[:l.limit]
	}
	if l.json {
		_, err := fmt.Fprintln(a.out, visible.JSON(rawjson.From(rows)))
		return err
	}
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(header, "\t"))
	for _, row := range rows {
		line := cells(row)
		for i, cell := range line {
			line[i] = visible.Line(cell)
		}
		fmt.Fprintln(w, strings.Join(line, "\t"))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	head, _, _ := strings.Cut(table.String(), "\n")
	width := a.width()
	if width > 0 {
		width = max(width, len(head)+20)
	}
	out := bufio.NewWriter(a.out)
	for line := range strings.Lines(table.String()) {
		line = strings.TrimRight(line, " \n")
		if runes := []rune(line); width > 0 && len(runes) > width {
			line = string(runes[:width-1]) + "…"
		}
		fmt.Fprintln(out, line)
	}
	return out.Flush()
}

// width is that of the terminal on standard output, or 0 if there is none.
func (a *app) width() int {
	f, ok := a.out.(*os.File)
	if !ok {
		return 0
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return max(width, 0)
}

// colour reports whether standard output should be coloured.
func (a *app) colour() bool { return a.width() > 0 && os.Getenv("NO_COLOR") == "" }

// interactive reports whether a person is at standard input.
func (a *app) interactive() bool { return term.IsTerminal(int(a.in.Fd())) }

// ask prints a question and reads one line.
func (a *app) ask(question string) (string, error) {
	fmt.Fprint(a.err, question, " ")
	var line []byte
	for b := make([]byte, 1); ; line = append(line, b[0]) { // unbuffered, to leave the next answer unread
		if _, err := a.in.Read(b); err != nil || b[0] == '\n' {
			return strings.TrimSpace(string(line)), err
		}
	}
}

// confirm returns nil if the person says yes, or already has with --yes.
func (a *app) confirm(yes bool, question string) error {
	if yes {
		return nil
	}
	if !a.interactive() {
		return errors.New("there is no terminal to confirm on; add --yes")
	}
	answer, err := a.ask(question + " [y/N]")
	if err != nil || !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		return errors.New("nothing was changed")
	}
	return nil
}

// person names whoever runs this command, for the ledger.
func person() string {
	if u, err := user.Current(); err == nil {
		return "user:" + u.Username
	}
	return fmt.Sprintf("uid:%d", os.Getuid())
}
